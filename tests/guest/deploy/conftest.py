import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path
from urllib.parse import urlencode

import pytest
from harness.cgroups import BUSYBOX, MIB
from harness.dashboard import INCIDENT_ROWS, PANELS, SLURM_ROW
from harness.exporter import REPOSITORY
from harness.server import get
from harness.wait import eventually, until

ENDINGS = {"OOM kills", "Final CPU time", "Final peak memory"}
WORK = f"""while :; do
    {BUSYBOX} dd if=/dev/zero of=/disk/work bs=4k count=1 conv=fsync; {BUSYBOX} sleep 1
done"""


def query(port, promql):
    """The labels and value of each series."""
    reply = get(port, f"/api/v1/query?{urlencode({'query': promql})}")
    assert reply.status == 200, reply.body
    return [(s["metric"], float(s["value"][1])) for s in json.loads(reply.body)["data"]["result"]]


def check_panel(port, title, workload):
    panel = PANELS[title]
    results = [query(port, promql) for promql in panel.queries("2m")]
    assert all(results), f"a query of {title} is empty"
    if panel.json["type"] == "stat":
        [[(_, value)]] = results
        assert value == 0 if title == "Unnamed containers" else value > 0, title
    else:
        values = {labels["workload"]: value for labels, value in results[0]}
        assert values.get(workload, -1) >= 0, f"{title} lacks {workload}: {values}"
        assert title not in ENDINGS or values[workload] > 0, title
        parents = {"/", "system.slice", "kubepods", "burstable"}
        assert not parents & values.keys(), title


@pytest.fixture
def check_dashboard():
    """Runs the dashboard's queries on workloads, and looks for each under its proper name.

    `busy` has limits, and is made to work. `victim` loses a process to the OOM killer, and is then
    ended by `end`. Both are pairs of a name and a cgroup. `networked` names who has traffic.
    """

    def check(port, *, busy, victim, end, networked):
        (busy_name, busy_cgroup), (victim_name, victim_cgroup) = busy, victim
        worker = busy_cgroup.start(WORK)
        try:
            kills = f'container_oom_events_total{{id="{victim_cgroup.id}"}}'
            until("the victim to be scraped", lambda: query(port, f"{kills} == 0"))
            victim_cgroup.limit_memory(32 * MIB)
            victim_cgroup.run_out_of_memory()
            until("the kill to be scraped", lambda: query(port, f"{kills} == 1"))
            end()

            expected = dict.fromkeys(ENDINGS, victim_name)
            expected |= dict.fromkeys(("Received", "Sent"), networked)
            elsewhere = {*INCIDENT_ROWS, SLURM_ROW}
            titles = [title for title, panel in PANELS.items() if panel.row not in elsewhere]
            assert expected.keys() < set(titles)
            # Exits are kept for only five minutes, so they go first.
            for title in sorted(titles, key=lambda title: title not in ENDINGS):
                workload = expected.get(title, busy_name)
                eventually(lambda t=title, w=workload: check_panel(port, t, w))
        finally:
            worker.kill()
            worker.wait()

    return check


@pytest.fixture(scope="session")
def static_exporter():
    return REPOSITORY / "target/static/bin/cgstat-exporter"


@pytest.fixture(scope="session")
def docker_plugins():
    plugins = Path.home() / ".docker/cli-plugins"
    plugins.mkdir(parents=True)
    for plugin in ("docker-buildx", "docker-compose"):
        (plugins / plugin).symlink_to(shutil.which(plugin))


@pytest.fixture(scope="session")
def image_archive():
    """Makes an image of one layer, in the format of `docker save`."""

    def make(name, files, folders=(), **config):
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
            for inside, outside in files.items():
                tar.add(outside, inside)
            for folder in folders:
                entry = tarfile.TarInfo(folder)
                entry.type, entry.mode = tarfile.DIRTYPE, 0o777
                tar.addfile(entry)
        digest = hashlib.sha256(layer.getvalue()).hexdigest()
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
        described = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        members = {
            "manifest.json": json.dumps(manifest).encode(),
            "config.json": json.dumps(described).encode(),
            "layer.tar": layer.getvalue(),
        }
        archive = Path("/tmp", f"{digest}.tar")
        with tarfile.open(archive, "w") as tar:
            for member, content in members.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        return archive

    return make
