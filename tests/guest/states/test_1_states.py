"""Names, states, exits and restarts, against the runtime's own `inspect`."""

import os
import signal

import pytest
from harness.exporter import Exporter
from harness.runtimes import IMAGE, cli, inspect, start, unix_time
from harness.wait import eventually, until

STATE = "cgstat_container_state"
RESTARTS = "cgstat_container_auto_restarts_total"
CODE, TIME, REASON = (
    f"cgstat_container_last_exit_{it}" for it in ("code", "time_seconds", "reason")
)
# Podman has more words for these.
SYNONYMS = {"configured": "created", "initialized": "created", "stopped": "exited"}


def label_by_name(scrape, family, label):
    samples = scrape.samples(family)
    assert {sample.value for sample in samples} <= {1}
    assert len({sample.labels["name"] for sample in samples}) == len(samples)
    return {sample.labels["name"]: sample.labels[label] for sample in samples}


def test_each_container_has_the_state_that_the_runtime_gives(exporter):
    status = {name: report["State"]["Status"] for name, report in inspect().items()}
    expected = {name: SYNONYMS.get(word, word) for name, word in status.items()}
    assert set(expected.values()) == {"created", "running", "paused", "exited"}
    with Exporter() as latecomer:
        for scrape in (exporter.scrape(), latecomer.scrape()):
            assert label_by_name(scrape, STATE, "state") == expected
            assert label_by_name(scrape, STATE, "image") == dict.fromkeys(expected, IMAGE)
            assert scrape.by("name", "container_last_seen").keys() == {"web", "paused"}
            assert scrape.samples(STATE, name="web", container_label_team="pay")


def test_each_exit_has_its_code_time_and_reason(exporter):
    reasons = {"failed": "error", "completed": "completed", "killed": "signal", "oom": "oom_kill"}
    scrape = exporter.scrape()
    for name, report in inspect(*reasons).items():
        state = report["State"]
        assert scrape.value(CODE, name=name) == state["ExitCode"]
        assert scrape.value("cgstat_container_exit_code", name=name) == state["ExitCode"]
        assert scrape.value(TIME, name=name) == int(unix_time(state["FinishedAt"]))
        # Podman 4 learns of an OOM kill from a file that conmon may not write.
        is_oom = name == "oom" and state["OOMKilled"]
        if is_oom or name != "oom":
            assert label_by_name(scrape, REASON, "reason")[name] == reasons[name]
    for name in ("web", "paused", "never-started"):
        assert [scrape.samples(family, name=name) for family in (CODE, TIME, REASON)] == [[]] * 3


def test_only_the_state_changes_when_a_container_stops(exporter):
    def labels():
        [sample] = exporter.scrape().samples(STATE, name="cycled")
        return sample.labels

    cli("create", "--name=cycled", "--network=none", "--label=a=b", IMAGE, "sleep", "86400")
    first = labels()
    steps = {"start": "running", "pause": "paused", "unpause": "running", "kill": "exited"}
    for command, state in steps.items():
        cli(command, "cycled")
        until(f"the state {state}", lambda state=state: labels() == first | {"state": state})
    cli("rm", "cycled")
    assert exporter.scrape().samples(STATE, name="cycled") == []


def crash(name, times):
    """Ends the container's process, and waits until it runs again."""
    os.kill(inspect(name)[name]["State"]["Pid"], signal.SIGUSR1)
    until(
        "the restart",
        lambda: (it := inspect(name)[name])["RestartCount"] == times and it["State"]["Pid"],
    )


def test_the_last_exit_stays_through_a_crash_loop(exporter, prometheus):
    def wait_for_trap():
        until("the trap to be set", lambda: cli("logs", "looping").count("ready") > len(ends))

    ends = []
    start("looping", "trap 'exit 7' USR1; echo ready; sleep 86400 & wait", "--restart=on-failure")
    prometheus.wait_for(f'{RESTARTS}{{name="looping"}} == 0')
    # Nothing scrapes this one while the container is down.
    with Exporter() as unscraped:
        unscraped.scrape()
        for times in (1, 2):
            wait_for_trap()
            crash("looping", times)
            ends.append(int(unix_time(inspect("looping")["looping"]["State"]["FinishedAt"])))
            for scrape in (unscraped.scrape(), exporter.scrape()):
                values = [scrape.value(it, name="looping") for it in (RESTARTS, CODE, TIME)]
                assert values == [times, 7, ends[-1]]
                assert label_by_name(scrape, REASON, "reason")["looping"] == "error"

    prometheus.wait_for_scrapes("cgstat")
    history = f'count_over_time({RESTARTS}{{name="looping"}}[1h])'
    assert len(prometheus.query(history)) == 1


@pytest.mark.runtimes("docker")
def test_a_fast_crash_loop_leaves_no_gap(exporter):
    def has_looped():
        scrape = exporter.scrape("cgstat_container_")
        states.add(label_by_name(scrape, STATE, "state")["flapping"])
        counts.append(scrape.value(RESTARTS, name="flapping"))
        assert scrape.value(CODE, name="flapping") == 9
        return counts[-1] >= counts[0] + 2 and "restarting" in states

    states, counts = set(), []
    start("flapping", "exit 9", "--restart=always")
    try:
        until("an exit", lambda: exporter.scrape().value(CODE, name="flapping"))
        until("two more restarts", has_looped)
    finally:
        cli("rm", "--force", "flapping")
    assert counts == sorted(counts)
    assert states <= {"running", "restarting"}


@pytest.mark.runtimes("podman")
def test_a_store_that_only_the_command_line_names(exporter):
    options = ["--root=/disk/other", "--runroot=/run/other", "--tmpdir=/run/other-libpod"]
    options.append("--storage-driver=overlay")
    # Podman 4.3 has no transient store, which keeps the database in the run root.
    if "--transient-store" in cli("--help"):
        options.append("--transient-store")
    cli(*options, "import", "/disk/rootfs.tar", IMAGE)
    run = ["run", "--detach", "--name=apart", "--label=team=ops", "--network=none"]
    cli(*options, *run, IMAGE, "sleep", "86400")

    def check():
        scrape = exporter.scrape()
        for family in (STATE, "container_last_seen"):
            assert scrape.samples(family, name="apart", container_label_team="ops")

    try:
        eventually(check)
    finally:
        cli(*options, "rm", "--force", "--time=0", "apart")
