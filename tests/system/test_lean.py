"""Under the lean preset, a real Prometheus answers common queries as it does without it."""

import contextlib
import re

import pytest
from harness import dashboard, rules
from harness.exporter import FIXTURES, REPOSITORY, Exporter
from harness.prometheus import Prometheus, job

LEAN = "--metrics.preset=lean"
CAPTURES = ["docker-v2", "cri-v2", "v2-linux-6.12", "lxc"]
NAMED = '{name!=""}'
COMPOSE = [
    f"container_label_com_docker_compose_{key}"
    for key in ("project", "project_working_dir", "service")
]
# A capture stands still, so counters are compared in place of their rates.
QUERIES = [
    *(
        f"sum by (name, image, namespace, pod, container) (container_{family}{NAMED})"
        for family in (
            "cpu_usage_seconds_total",
            "cpu_user_seconds_total",
            "cpu_system_seconds_total",
            "memory_usage_bytes",
            "memory_rss",
            "memory_cache",
            "memory_swap",
            "fs_reads_bytes_total",
            "fs_writes_bytes_total",
            "network_receive_bytes_total",
            "network_transmit_bytes_total",
            "oom_events_total",
        )
    ),
    *(
        f'container_{family}{{id="/"}}'
        for family in (
            "cpu_system_seconds_total",
            "memory_rss",
            "network_receive_bytes_total",
            "network_transmit_bytes_total",
        )
    ),
    'sum by (namespace, pod) (container_network_transmit_bytes_total{pod!=""})',
    f"""sum by (id) (container_cpu_usage_seconds_total{NAMED})
        / sum by (id) (container_spec_cpu_quota / container_spec_cpu_period)""",
    f"container_cpu_cfs_throttled_periods_total{NAMED} / container_cpu_cfs_periods_total",
    f"container_memory_working_set_bytes{NAMED} / (container_spec_memory_limit_bytes > 0)",
    f"container_fs_reads_total{NAMED} + container_fs_writes_total",
    'sum(container_memory_usage_bytes{image!=""}) / sum(machine_memory_bytes)',
    'sum(container_cpu_user_seconds_total{image!=""}) / sum(machine_cpu_cores)',
    f"count by (image) (container_last_seen{NAMED})",
    f"max by (name, {', '.join(COMPOSE)}) (container_start_time_seconds{NAMED})",
    "count(process_cpu_seconds_total)",
]


@contextlib.contextmanager
def watching(*flags):
    """A Prometheus that scrapes each captured host."""
    with contextlib.ExitStack() as stack:
        targets = []
        for capture in CAPTURES:
            rootfs = FIXTURES / capture / "root"
            exporter = stack.enter_context(Exporter("--path.rootfs", rootfs, *flags))
            [target] = job("cgstat", exporter.port)["static_configs"]
            targets.append(target | {"labels": {"instance": capture}})
        yield stack.enter_context(Prometheus({"job_name": "cgstat", "static_configs": targets}))


@pytest.fixture(scope="module")
def servers():
    with watching() as full, watching(LEAN) as lean:
        for server in (full, lean):
            server.wait_for(f"count(sum_over_time(up[1m]) >= 2) == {len(CAPTURES)}")
        yield full, lean


def answer(server, query):
    """Leaves out the containers' own labels, but for those of Compose."""

    def key(labels):
        dropped = {it for it in labels if it.startswith("container_label_")} - set(COMPOSE)
        return frozenset(it for it in labels.items() if it[0] not in dropped)

    return {key(sample.labels): sample.value for sample in server.query(query)}


@pytest.mark.parametrize("query", QUERIES)
def test_the_answer_is_the_same(servers, query):
    full, lean = (answer(server, query) for server in servers)
    assert full
    assert lean == pytest.approx(full)


def documented(row):
    """The alerts and the panels in the row of docs/configuration.md that starts so."""
    page = (REPOSITORY / "docs/configuration.md").read_text()
    [(alerts, panels)] = re.findall(rf"(?m)^\| {row}[^|]*\| (.*) \| (.*) \|$", page)
    names = set(panels.split(", "))
    return set(re.findall(r"`(C\w+)`", alerts)), names


def test_the_docs_say_which_panels_have_lines(servers):
    _, lean = servers
    with_lines = {
        title
        for title, panel in dashboard.PANELS.items()
        if any(lean.query(query) for query in panel.queries("1m"))
    }
    # That panel has no line while no period passes.
    assert with_lines | {"CPU throttling"} == documented("Work")[1]


def test_the_docs_place_every_alert():
    rows = [documented(row)[0] for row in ("Work", "Have no data")]
    assert set().union(*rows) == rules.alerts().keys()
