"""Containers are renamed, killed and stopped while the exporter runs."""

import subprocess

import pytest
from harness.runtimes import IMAGE, RUNTIME, cli
from harness.wait import eventually

USAGE = "container_memory_usage_bytes"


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
def test_the_kill_of_a_removed_container_keeps_its_labels(deployments):
    run = [RUNTIME, "run", "--rm", "--name=doomed", "--label=team=shop", "--network=none"]
    hog = ["sh", "-c", "dd if=/dev/zero of=/dev/null bs=64M count=1; sleep 12; exit 7"]
    assert subprocess.run([*run, "--memory=32m", IMAGE, *hog], check=False).returncode == 7
    for deployment in deployments.values():
        scraped = deployment.scrape()
        labels = {"name": "doomed", "image": IMAGE, "container_label_team": "shop"}
        assert scraped.value("cgstat_exited_oom_kills", **labels) == 1
        assert scraped.samples(USAGE, name="doomed") == []


def test_alerts_fire_for_a_stopped_container(deployment, stopped):
    assert deployment.scrape().samples(USAGE, name=stopped.name) == []
    assert deployment.scrape().value("cgstat_exited_oom_kills", name=stopped.name) == 0
    deployment.prometheus.wait_for(f'absent({USAGE}{{name="{stopped.name}"}})')

    def only_it_has_vanished():
        vanished = deployment.prometheus.query('container_last_seen{name!=""} < time() - 60')
        names = {sample.labels["name"] for sample in vanished}
        assert names - {"drop-in", "renamed", "doomed"} == {stopped.name}

    eventually(only_it_has_vanished)
