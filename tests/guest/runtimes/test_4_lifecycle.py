"""Containers are renamed, killed and stopped while the exporter runs."""

import os
import signal
import subprocess

import pytest
from harness.exporter import Exporter
from harness.runtimes import IMAGE, RUNTIME, cli, running
from harness.wait import eventually, until

USAGE = "container_memory_usage_bytes"
KILLS = "container_oom_events_total"
SMALL = ("--network=none", "--memory=32m", "--memory-swap=32m")
HOG = "exec dd if=/dev/zero of=/dev/null bs=64M count=1"
RESTART_POLICIES = {"fatal": "no", "restarted": "always"}


@pytest.fixture(scope="module", autouse=True)
def stopped(deployments, containers):
    """Stopped before all else, because the alert takes a minute to fire."""
    for deployment in deployments.values():
        deployment.prometheus.wait_for_scrapes("cgstat", 1)
    cli("stop", "-t", "1", containers["client"].id)
    return containers["client"]


@pytest.mark.runtimes("docker", "podman")
def test_a_rename_shows_on_the_next_scrape(deployments, containers):
    cgroup = containers["hostnet"].cgroup.id
    for old, new in (("hostnet", "renamed"), ("renamed", "hostnet")):
        cli("rename", old, new)
        for deployment in deployments.values():
            scraped = deployment.scrape()
            assert scraped.samples(USAGE, id=cgroup, name=new)
            assert f'name="{old}"' not in scraped.text


@pytest.mark.runtimes("docker", "podman")
def test_only_the_watcher_catches_the_kill_of_a_removed_container(deployments):
    run = [RUNTIME, "run", "--rm", "--name=doomed", "--label=team=shop", *SMALL, IMAGE]
    labels = {"name": "doomed", "image": IMAGE, "container_label_team": "shop"}
    # Unlike the deployed exporters, these two are not scraped while the container lives.
    with Exporter() as watching, Exporter("--max-watches=0") as blind:
        for exporter in (watching, blind):
            exporter.scrape()
        assert subprocess.run([*run, "sh", "-c", f"sleep 1; {HOG}"], check=False).returncode == 137
        assert 'name="doomed"' not in blind.scrape().text
        scrapes = [exporter.scrape() for exporter in (watching, *deployments.values())]
    for scraped in scrapes:
        for family in (KILLS, "cgstat_exited_oom_kills", "cgstat_workload_info"):
            assert scraped.value(family, **labels) == 1
        assert scraped.samples(USAGE, name="doomed") == []


@pytest.fixture(scope="module")
def killed(deployments):
    """Containers that Prometheus has scraped, and whose PID 1 was then OOM-killed once."""
    script = f"trap 'kill $!; wait; {HOG}' USR1; sleep 86400 & wait"
    for name, policy in RESTART_POLICIES.items():
        cli("run", "-d", f"--name={name}", f"--restart={policy}", *SMALL, IMAGE, "sh", "-c", script)
    before = {name: found for name, found in running().items() if name in RESTART_POLICIES}
    for deployment in deployments.values():
        for name in before:
            deployment.prometheus.wait_for(f'{KILLS}{{name="{name}"}} == 0')
    for container in before.values():
        os.kill(container.pid, signal.SIGUSR1)
    assert cli("wait", "fatal") == "137"
    state = ["inspect", "--format={{.RestartCount}} {{.State.Running}}", "restarted"]
    until("the restart", lambda: cli(*state) == "1 true")
    for deployment in deployments.values():
        deployment.prometheus.wait_for_scrapes("cgstat", 1)
    yield before
    cli("kill", "restarted")
    cli("rm", "--force", *before)


@pytest.mark.runtimes("docker", "podman")
@pytest.mark.parametrize("name", RESTART_POLICIES)
def test_a_fatal_kill_fires_an_alert_that_was_written_for_cadvisor(name, killed, deployment):
    fired = deployment.prometheus.query(f"increase({KILLS}[5m]) > 0")
    assert [sample.labels.get("name") for sample in fired].count(name) == 1
    scraped = deployment.scrape()
    assert scraped.value(KILLS, name=name) == 1
    assert bool(scraped.samples(USAGE, name=name)) == (name == "restarted")


def test_alerts_fire_for_a_stopped_container(deployment, stopped):
    assert deployment.scrape().samples(USAGE, name=stopped.name) == []
    assert deployment.scrape().value("cgstat_exited_oom_kills", name=stopped.name) == 0
    deployment.prometheus.wait_for(f'absent({USAGE}{{name="{stopped.name}"}})')

    def only_it_has_vanished():
        vanished = deployment.prometheus.query('container_last_seen{name!=""} < time() - 60')
        names = {sample.labels["name"] for sample in vanished}
        assert names - {"drop-in", "renamed", "doomed", "fatal"} == {stopped.name}

    eventually(only_it_has_vanished)


@pytest.mark.runtimes("docker", "podman")
def test_the_shipped_alert_fires_once_for_each_killed_container(killed, deployments):
    """It comes last, so that the alerts have had the longest time to flap or to change labels."""
    prometheus = deployments["on-host"].prometheus
    alert = 'alertname="CgroupOomKilled"'
    for name in killed:
        prometheus.wait_for(f'ALERTS{{{alert},alertstate="firing",workload="{name}"}}')
    ever = prometheus.query(f"last_over_time(ALERTS{{{alert}}}[1h])")
    names = [sample.labels.get("workload") for sample in ever]
    # Other tests had kills in these two.
    assert sorted(name for name in names if name not in ("web", "doomed")) == sorted(killed)
    assert len(set(names)) == len(names)
    # This series holds the time at which an alert began, so it changes if one fires anew.
    assert prometheus.query(f"changes(ALERTS_FOR_STATE{{{alert}}}[1h]) > 0") == []
