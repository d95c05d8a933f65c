"""What was written for a release still works: queries, flags, deployments and web configurations.

tests/released has a record of each release. Today's exporter may differ from one only as the table
in docs/upgrading.md says. test_system_calls.py shows that the exporter stores nothing of its own.
"""

import re
import shlex
import shutil
import subprocess

import pytest
from harness.exporter import FIXTURES, REPOSITORY, binary, scrape
from harness.exposition import Scrape
from harness.released import routes, scrapes
from harness.released.corrections import Change, Difference, corrections
from harness.released.flags import refusal
from harness.released.record import records
from harness.released.web_configs import DOES_NOT_START, REFUSES_ALL, Certificates
from harness.server import LOOPBACK, Server, free_port
from harness.wait import PATIENCE

RECORDS = records()
each_release = pytest.mark.parametrize("release", RECORDS, ids=lambda it: it.commit[:7])

# The exporter gets its own network, because a deployment listens on every address, and its own
# processes, because the health check looks for it among them.
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
IN_IMAGE = """
    busybox ip link set lo up
    # For a binary that is not static.
    for folder in usr lib lib64; do
        if [ -d /$folder ]; then mkdir $folder; mount --rbind /$folder $folder; fi
    done
    mkdir proc
    mount --rbind /proc proc
    get() {{ curl -qsf --noproxy '*' http://127.0.0.1:{port}$1; }}
    busybox chroot . {command} &
    until get /metrics; do kill -0 $!; sleep 0.1; done
    for path in {probes}; do get $path >&2; done
"""


@pytest.fixture(scope="module")
def scrape_differences():
    """By commit, and then by the name of the scrape."""

    def compare(release, name):
        current = scrapes.take(**release.interface["scrapes"][name])
        return list(scrapes.compare(release.scrapes[name], current, release.interface["families"]))

    return {it.commit: {name: compare(it, name) for name in it.scrapes} for it in RECORDS}


@pytest.fixture(scope="module")
def web_config_differences(tmp_path_factory):
    """By commit."""
    certificates = Certificates(tmp_path_factory.mktemp("certificates"))

    def compare(release):
        for name, case in release.interface["web_configs"].items():
            before, after = case["outcome"], certificates.outcome(case["text"], case["authority"])
            if after != before:
                change = Change.OTHER_ANSWER
                if after == DOES_NOT_START:
                    change = Change.DOES_NOT_START
                elif after == REFUSES_ALL:
                    change = Change.REFUSES_CLIENTS
                yield Difference(case["about"], change, name, f"{before!r} became {after!r}")

    return {it.commit: list(compare(it)) for it in RECORDS}


def unlisted(differences):
    listed = corrections()
    return [str(it) for it in differences if not any(entry.allows(it) for entry in listed)]


def container_names(seen):
    return set(seen.by("name", "container_memory_working_set_bytes"))


def test_the_last_release_is_recorded():
    last = (REPOSITORY / ".ci/released-commit").read_text().split()[-1]
    assert last in [it.commit for it in RECORDS], f"run tests/released/record {last}"


@each_release
def test_series_keep_their_labels_types_and_values(release, scrape_differences):
    assert release.scrapes.keys() == release.interface["scrapes"].keys()
    found = scrape_differences[release.commit]
    faults = [f"{name}: {it}" for name in found for it in unlisted(found[name])]
    hint = f"If a fixture has changed, run tests/released/record {release.commit[:7]}"
    assert not faults, "\n".join([f"{len(faults)} differences. {hint}", *faults[:50]])


@each_release
def test_web_configurations_load_and_admit_the_same_clients(release, web_config_differences):
    assert release.interface["web_configs"]
    faults = unlisted(web_config_differences[release.commit])
    assert not faults, "\n".join(faults)


def test_every_listed_correction_is_seen(scrape_differences, web_config_differences):
    groups = [group for found in scrape_differences.values() for group in found.values()]
    seen = [it for group in [*groups, *web_config_differences.values()] for it in group]
    assert [(it.change, unused) for it in corrections() if (unused := it.unused(seen))] == []


@each_release
def test_flags_are_accepted(release):
    flags = release.interface["flags"]
    assert {"--collector.cpu", "--log.format json", "-docker_only"} <= set(flags)
    assert {flag: why for flag in flags if (why := refusal(flag))} == {}


@each_release
def test_routes_keep_their_status_and_content_type(release):
    released = release.interface["routes"]
    assert {it: routes.answers(it, requests) for it, requests in released.items()} == released


@each_release
def test_the_metrics_of_its_rules_and_dashboard_exist(release):
    # Some have no series in any fixture. A unit test keeps this list equal to what is declared.
    pinned = (REPOSITORY / "crates/cgstat-exporter/tests/released-metrics.txt").read_text()
    queried = set(release.interface["queried_metrics"])
    assert "container_oom_events_total" in queried
    assert queried - set(re.findall(r"(?m)^\w+", pinned)) == set()


@each_release
def test_its_unit_serves_on_the_socket_that_systemd_passes(release):
    port = free_port()
    # As a user would write it in /etc/default/cgstat-exporter.
    own = f"--collector.process -docker_only --path.rootfs={FIXTURES}/docker-v2/root"
    arguments = release.interface["unit_arguments"].replace("$ARGS", own).split()
    activate = ["systemd-socket-activate", f"--listen={LOOPBACK}:{port}"]
    with Server([*activate, binary(), *arguments], port):
        seen = scrape(port)
    assert container_names(seen) == container_names(Scrape(release.scrapes["docker-v2"].encode()))
    assert seen.value("container_processes", name="web") > 0


@each_release
@pytest.mark.parametrize("deployment", ["compose", "daemonset"])
def test_its_container_names_containers_with_the_mounts_that_it_had(release, deployment, tmp_path):
    """Runs the command as it stands, so the default port and the search for /rootfs count too."""
    probe = subprocess.run([*NAMESPACES, "true"], capture_output=True, text=True, check=False)
    if probe.returncode != 0:
        pytest.skip(f"cannot mount in a namespace: {probe.stderr.strip()}")
    container = release.interface["containers"][deployment]
    host = release.interface["scrapes"][deployment]["fixture"]
    scrapes.copy_mounts(host, container["mounts"], tmp_path / "rootfs")
    # The exporter knows a mounted host by its first process, which the fixtures leave out.
    (tmp_path / "rootfs/proc/1").mkdir()
    shutil.copy(binary(), tmp_path)
    script = IN_IMAGE.format(
        port=container["port"],
        command=shlex.join(container["command"]),
        probes=shlex.join(container["probes"]),
    )
    if container["healthcheck"]:
        script += f"busybox chroot . {shlex.join(container['healthcheck'])} >&2"
    result = subprocess.run(
        [*NAMESPACES, "sh", "-exc", script],
        cwd=tmp_path,
        capture_output=True,
        timeout=PATIENCE,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode()

    seen = Scrape(result.stdout)
    names = container_names(Scrape(release.scrapes[host].encode()))
    assert names and container_names(seen) == names
    # The release's rules alert on these.
    assert seen.value("cgstat_exporter_unnamed_containers") == 0
    assert seen.errors() == {}
