"""Docker itself confirms the incidents, so that a failure in another file is the exporter's."""

from harness.runtimes import health_of, inspect


def test_docker_saw_what_was_staged():
    reports = inspect()
    assert reports.pop("crashloop")["RestartCount"] > 2
    assert reports["spike-restart"]["RestartCount"] == 1
    assert health_of(reports["unhealthy"]) == "unhealthy"
    assert health_of(reports["quiet"]) == "healthy"
    states = {name: report["State"] for name, report in reports.items()}
    down = {
        name: (state["Status"], state["ExitCode"])
        for name, state in states.items()
        if state["Status"] != "running"
    }
    assert down == {
        "spike-die": ("exited", 137),
        "killed": ("exited", 137),
        "completed": ("exited", 0),
        "fill-stopped": ("exited", 0),
        "paused": ("paused", 0),
        "never-started": ("created", 0),
        "bad-cmd": ("created", 127),
    }
