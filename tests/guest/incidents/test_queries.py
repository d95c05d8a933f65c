"""The queries of docs/incidents.md and the shipped rules name each culprit, and nobody else."""

import re

import pytest
from harness import rules
from harness.cgroups import MIB
from harness.exporter import REPOSITORY
from harness.incidents import (
    FILLED,
    HELD,
    LIMIT,
    OOM_KILLED,
    PATIENCE,
    QUOTA,
    SPIKE,
    reason_of_kill,
)
from harness.wait import eventually

PAGE = (REPOSITORY / "docs/incidents.md").read_text()
QUERIES = dict(re.findall(r"```promql\n# (.*)\n([^`]*)```", PAGE))
CHECKS = {}


def answers(title):
    """Registers the check of a query, which is given each result by its container's name."""
    return lambda check: CHECKS.setdefault(title, check)


def by_name(samples):
    found = {it.labels.get("workload") or it.labels["name"]: it for it in samples}
    assert len(found) == len(samples), samples
    return found


def above(size, found):
    return {name: it.value for name, it in found.items() if it.value > size}


def sizes(*names):
    return {name: pytest.approx(FILLED[name], abs=MIB) for name in names}


@answers("How each container last ended, if badly")
def _(found):
    assert {name: (it.labels["reason"], it.value) for name, it in found.items()} == {
        "spike-die": (reason_of_kill("spike-die"), 137),
        "spike-restart": (reason_of_kill("spike-restart"), 137),
        "killed": ("signal", 137),
        "crashloop": ("error", 7),
        "bad-cmd": ("error", 127),
    }


@answers("Who lost a process to the OOM killer")
def _(found):
    assert found.keys() == set(OOM_KILLED)


@answers("How full its limit had been")
def _(found):
    assert above(0, found) == dict.fromkeys(OOM_KILLED, pytest.approx(1, abs=0.02))


@answers("Who came close to its limit")
def _(found):
    # A sample may or may not fall in the moment before a kill.
    assert found.keys() - OOM_KILLED == {"spike-near"}
    assert (HELD + SPIKE) / LIMIT <= found["spike-near"].value < 1


@answers("Not running, other than after a clean end")
def _(found):
    assert {name: it.labels["state"] for name, it in found.items()} == {
        "spike-die": "exited",
        "killed": "exited",
        "paused": "paused",
        "never-started": "created",
        "bad-cmd": "created",
        "crashloop": "restarting",
    }


@answers("In a crash loop")
def _(found):
    assert found.keys() == {"crashloop"}


@answers("Unhealthy")
def _(found):
    assert found.keys() == {"unhealthy"}


@answers("Writable layer and logs")
def _(found):
    assert above(MIB, found) == sizes("fill-layer", "fill-log", "fill-stopped")


@answers("Logs alone")
def _(found):
    assert above(MIB, found) == sizes("fill-log")


@answers("Volumes, with the containers that mount them")
def _(found):
    assert above(0, found) == sizes("fill-volume")
    assert found["fill-volume"].labels["volume"] == "data"


@answers("Throttled, as a share of its periods")
def _(found):
    assert found.keys() == {"throttled"}


@answers("Starved, as a share of the time")
def _(found):
    assert found.keys() == {"starved"}


@answers("Who holds the CPUs, in cores")
def _(found):
    assert above(0.25, found).keys() == {"hog"}


@answers("What the working set would advise")
def _(found):
    assert HELD < found["spike-near"].value < HELD + SPIKE


@answers("The memory limit to set")
def _(found):
    assert {"spike-near", "quiet", *OOM_KILLED} <= found.keys()
    assert {name for name, it in found.items() if it.labels["basis"] != "peak"} == set(OOM_KILLED)
    assert HELD + SPIKE < found["spike-near"].value < 1.5 * LIMIT
    for name in OOM_KILLED:
        assert found[name].value == pytest.approx(1.5 * LIMIT + 16 * MIB, rel=0.02), name
    assert found["quiet"].value < LIMIT / 2
    # All that it wrote is in its page cache.
    assert found["fill-volume"].value < FILLED["fill-volume"]


@answers("The CPU limit to set")
def _(found):
    assert {"throttled", "hog", "starved"} <= found.keys()
    assert found["hog"].value > 0.5
    assert found["hog"].labels["basis"] == found["starved"].labels["basis"] == "peak"


def test_every_documented_query_is_checked():
    assert QUERIES.keys() == CHECKS.keys()
    assert len(QUERIES) == PAGE.count("```promql")


@pytest.mark.parametrize("title", CHECKS)
def test_a_documented_query_names_the_culprits(prometheus, title):
    eventually(lambda: CHECKS[title](by_name(prometheus.query(QUERIES[title]))), PATIENCE)


def test_the_cpu_rule_notices_the_quota_that_hides_demand(prometheus):
    def check():
        capped = prometheus.query('workload:cgstat_cpu_demand_cores:max5m{basis="throttling"}')
        assert above(0, by_name(capped)) == {"throttled": QUOTA}

    eventually(check, PATIENCE)


@pytest.mark.parametrize(
    ("alert", "names"),
    [
        ("CgroupOomKilled", OOM_KILLED),
        ("ContainerRestarting", ["crashloop"]),
        ("ContainerDown", ["spike-die", "killed", "paused", "crashloop"]),
        ("ContainerUnhealthy", ["unhealthy"]),
        ("CgroupCpuThrottled", ["throttled"]),
    ],
)
def test_an_alert_has_begun_for_the_culprits(prometheus, alert, names):
    # A kill's alert may be over by now, and the others may still be pending.
    began = f'ALERTS{{alertname="{alert}"}}'
    if alert == "CgroupOomKilled":
        began = f"last_over_time({began}[1h])"

    def check():
        assert by_name(prometheus.query(f"max by (name) ({began})")).keys() == set(names)

    eventually(check, PATIENCE)


def test_the_alert_on_starving_passes_over_the_throttled_and_the_hog(prometheus):
    rule = rules.alerts()["CgroupCpuStarved"]

    def check():
        # Its own range would take minutes longer to fill.
        found = prometheus.query(rule["expr"].replace("[5m]", "[2m]"))
        assert by_name(found).keys() == {"starved"}

    eventually(check, PATIENCE)
