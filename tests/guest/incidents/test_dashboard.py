"""The dashboard's panels on incidents show the right containers, with the right values."""

import shutil
import time

import pytest
from harness.cgroups import MIB
from harness.dashboard import INCIDENT_ROWS, PANELS
from harness.incidents import FILLED, HELD, LIMIT, PATIENCE, QUOTA, SPIKE, reason_of_kill
from harness.wait import eventually

CHECKS = {}


def shows(title):
    """Registers the check of a panel, which is given its lines, or its rows by their first cell."""
    return lambda check: CHECKS.setdefault(title, check)


def large(lines):
    return {name: size for name, size in lines.items() if size > MIB}


def sizes(*names):
    return {name: pytest.approx(FILLED[name], abs=MIB) for name in names}


@shows("Peak memory")
def _(lines):
    assert HELD + SPIKE <= lines["spike-near"] < LIMIT
    assert lines["fill-volume"] < FILLED["fill-volume"] / 2


@shows("Peak memory against limit")
def _(lines):
    assert (HELD + SPIKE) / LIMIT <= lines["spike-near"] < 1
    assert lines["quiet"] < HELD / LIMIT
    assert "hog" not in lines


@shows("Containers by state")
def _(lines):
    assert lines == {"running": 11, "exited": 4, "created": 2, "paused": 1, "restarting": 1}


@shows("Not running")
def _(rows):
    assert {name: row["State"] for name, row in rows.items()} == {
        **dict.fromkeys(("spike-die", "killed", "completed", "fill-stopped"), "exited"),
        **dict.fromkeys(("never-started", "bad-cmd"), "created"),
        "paused": "paused",
        "crashloop": "restarting",
    }


@shows("Unhealthy")
def _(rows):
    assert rows.keys() == {"unhealthy"}


@shows("Restarts")
def _(lines):
    assert lines.keys() == {"crashloop", "spike-restart"}
    assert lines["crashloop"] > 2 >= lines["spike-restart"]


@shows("Last exits")
def _(rows):
    assert {name: (row["Reason"], row.get("Code")) for name, row in rows.items()} == {
        **{name: (reason_of_kill(name), 137) for name in ("spike-die", "spike-restart")},
        **dict.fromkeys(("completed", "fill-stopped"), ("completed", 0)),
        "killed": ("signal", 137),
        "crashloop": ("error", 7),
        "bad-cmd": ("error", 127),
    }
    ended = [rows[name]["Ended"] / 1000 for name in ("killed", "spike-die", "crashloop")]
    assert time.time() - 3600 < ended[0] < ended[1] < ended[2] < time.time()


@shows("Filesystems")
def _(lines):
    disk = shutil.disk_usage("/disk")
    assert lines["/dev/vda"] == pytest.approx(disk.used / disk.total, rel=0.1)


@shows("Layers and logs")
def _(lines):
    assert large(lines) == sizes("fill-layer", "fill-log", "fill-stopped")


@shows("Logs")
def _(lines):
    assert large(lines) == sizes("fill-log")


@shows("Volumes")
def _(lines):
    assert lines == {"data": sizes("fill-volume")["fill-volume"]}


@shows("Peak CPU")
def _(lines):
    # Any container may have had a peak as it started, so none has an upper bound.
    assert lines.keys() >= {"hog", "throttled", "paused"}
    assert lines["hog"] > 0.4
    assert lines["throttled"] > QUOTA / 2
    assert "never-started" not in lines


@shows("Suggested CPU limits")
def _(rows):
    assert "hog" in rows
    assert rows["hog"]["Limit"] > 0.5
    assert rows["hog"]["Basis"] == "peak"


@shows("Suggested memory limits")
def _(rows):
    assert {"spike-near", "spike-die"} <= rows.keys()
    assert HELD + SPIKE < rows["spike-near"]["Limit"] < LIMIT * 1.5 < rows["spike-die"]["Limit"]
    assert (rows["spike-near"]["Basis"], rows["spike-die"]["Basis"]) == ("peak", "oom_kill")


def test_every_panel_on_incidents_is_checked():
    rows = {*INCIDENT_ROWS, "Peaks"}
    assert CHECKS.keys() == {title for title, panel in PANELS.items() if panel.row in rows}


@pytest.mark.parametrize("title", CHECKS)
def test_a_panel_shows_the_culprits(prometheus, title):
    panel = PANELS[title]

    def check():
        if panel.json["type"] == "table":
            rows = panel.rows(prometheus)
            found = [(row.get("Container") or row["Workload"], row) for row in rows]
        else:
            # As on a graph of several days, one step covers the spike however long ago it was.
            found = panel.lines(prometheus, "1h")
        assert len(dict(found)) == len(found), found
        CHECKS[title](dict(found))

    eventually(check, PATIENCE)
