"""The dashboard's queries, evaluated by promtool on the layouts that could count a thing twice."""

import json
import string
import subprocess

import pytest
from harness.exporter import REPOSITORY

DASHBOARD = json.loads((REPOSITORY / "deploy/grafana/dashboards/cgstat.json").read_text())
VARIABLES = {"job": "cgstat", "instance": ".+", "top": "100", "__rate_interval": "5m"}

SCOPE = 'id="/machine.slice/libpod-a.scope",name="web"'
INNER = 'id="/machine.slice/libpod-a.scope/container"'
MANAGER = 'id="/user@1000.service"'
SERVICE = 'id="/user@1000.service/web.service"'
QUADLET = 'id="/user@1000.service/web.service/libpod-payload-b",name="web"'
NAMELESS = 'id="/user@1001.service/libpod-c.scope",name="web"'
BEFORE, AFTER = 'id="/docker/d",name="old"', 'id="/docker/d",name="new"'
ENDED = 'id="/docker/e",name="ended"'
POD = 'id="/kubepods/pod1",namespace="shop",pod="front"'
PLAIN = 'id="/batch/plain"'

RUNNING = [SCOPE, INNER, MANAGER, SERVICE, QUADLET, NAMELESS, BEFORE, AFTER, POD, PLAIN]
SERIES = {
    "cgstat_workload_info": {
        f'{SCOPE},workload="web"': "1x9",
        f'{QUADLET},workload="web",uid="1000",user="ann"': "1x9",
        f'{NAMELESS},workload="web",uid="1001"': "1x9",
        # Either name may be shown while both are current, so they are given the same here.
        f'{BEFORE},workload="renamed"': "1x9",
        f'{AFTER},workload="renamed"': "1x9",
        f'{ENDED},workload="ended"': "1x9",
    },
    "container_start_time_seconds": dict.fromkeys(RUNNING, "0x9"),
    "container_memory_working_set_bytes": dict.fromkeys(RUNNING, "50x9"),
    "cgstat_memory_effective_limit_bytes": dict.fromkeys([SCOPE, INNER, SERVICE, QUADLET], "200x9"),
    "container_cpu_usage_seconds_total": dict.fromkeys([SCOPE, INNER, SERVICE, QUADLET], "0+30x9"),
    "container_network_receive_bytes_total": {
        f'{cgroup},interface="{interface}"': "0+60x9"
        for cgroup in (SCOPE, QUADLET, POD)
        for interface in ("eth0", "eth1")
    },
    "container_oom_events_total": {
        **dict.fromkeys([SCOPE, QUADLET, BEFORE, AFTER, ENDED, PLAIN], "2x9"),
        **dict.fromkeys([INNER, SERVICE], "0x9"),
    },
    "cgstat_exited_oom_kills": {ENDED: "2x9", PLAIN: "2x9", SCOPE: "1x9"},
    "cgstat_exited_cpu_usage_seconds": {ENDED: "7x9", PLAIN: "3x9"},
}

WEBS = ["web", "web of ann"]
LINES = {
    "CPU": dict.fromkeys(WEBS, 0.5),
    "Memory": dict.fromkeys([*WEBS, "web of 1001", "renamed"], 50),
    "Memory against limit": dict.fromkeys(WEBS, 0.25),
    "Received": dict.fromkeys([*WEBS, "shop/front"], 2),
    "OOM kills": dict.fromkeys([*WEBS, "renamed", "ended", "/batch/plain"], 2),
    "Final CPU time": {"ended": 7, "/batch/plain": 3},
}


def first_query(title):
    [query] = [
        p["targets"][0] for p in DASHBOARD["panels"] if p["title"] == title and "targets" in p
    ]
    return query | {"expr": string.Template(query["expr"]).safe_substitute(VARIABLES)}


def check(tmp_path, expression, expected):
    series = [
        {"series": f'{family}{{job="cgstat",instance="host",{labels}}}', "values": values}
        for family, members in SERIES.items()
        for labels, values in members.items()
    ]
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    query = {"expr": expression, "eval_time": "9m", "exp_samples": samples}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    path = tmp_path / "case.yml"
    path.write_text(json.dumps({"tests": [case]}))
    result = subprocess.run(
        ["promtool", "test", "rules", path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("title", LINES)
def test_each_workload_has_one_line(tmp_path, title):
    query = first_query(title)
    assert query["legendFormat"].startswith("{{workload}}{{owner}} ")
    legends = f'sum by (line) (label_join({query["expr"]}, "line", "", "workload", "owner"))'
    check(tmp_path, legends, {f'{{line="{line}"}}': value for line, value in LINES[title].items()})


def test_only_running_workloads_are_counted(tmp_path):
    check(tmp_path, first_query("Workloads")["expr"], {"{}": 4})
