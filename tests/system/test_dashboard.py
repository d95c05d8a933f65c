"""The dashboard's queries, evaluated by promtool on the layouts that could count a thing twice."""

import json
import re
import subprocess

import pytest
from harness.dashboard import FILE, PANELS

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
    "cgstat_exited_memory_limit_bytes": {ENDED: "100x9", SCOPE: "100x9"},
    "cgstat_memory_unreclaimable_peak_bytes": dict.fromkeys(
        [SCOPE, QUADLET, BEFORE, AFTER, ENDED], "10x6 90 10x1"
    ),
    "cgstat_cpu_peak_cores": dict.fromkeys([SCOPE, QUADLET, BEFORE, AFTER], "1x6 3 1x1"),
    "cgstat_container_state": {
        'id="a",name="web",state="running"': "1x9",
        'id="b",name="web",state="exited",uid="1000",user="ann"': "1x9",
    },
    "cgstat_container_log_bytes": {'id="a",name="web"': "5x9", 'id="b",name="web"': "6x9"},
    "cgstat_container_auto_restarts_total": {
        'id="a",name="web"': "4x9",
        'id="b",name="web"': "0x4 2x4",
    },
}

# Job 7 runs on two nodes, of which only one knows its user. Job 8 has just ended.
FIRST, SECOND = 'instance="a",id="/job_7"', 'instance="b",id="/job_7"'
OVER = 'instance="a",id="/job_8"'
JOBS = {
    "cgstat_workload_info": {
        f'{FIRST},kind="slurm_job",workload="7",uid="1000",user="ann"': "1x9",
        f'{SECOND},kind="slurm_job",workload="7"': "1x9",
        f'{OVER},kind="slurm_job",workload="8",uid="1001"': "1x9",
    },
    "cgstat_cpuset_cpus": {FIRST: "2x9", SECOND: "2x9"},
    "container_start_time_seconds": {FIRST: "0x9", SECOND: "0x9"},
    "container_cpu_usage_seconds_total": {FIRST: "0+120x9", SECOND: "0x9"},
    "container_memory_max_usage_bytes": {FIRST: "40x9", SECOND: "10x9"},
    "cgstat_memory_effective_limit_bytes": {FIRST: "100x9", SECOND: "100x9"},
    "cgstat_exited_cpuset_cpus": {OVER: "4x9"},
    "cgstat_exited_start_time_seconds": {OVER: "100x9"},
    "cgstat_exited_time_seconds": {OVER: "200x9"},
    "cgstat_exited_cpu_usage_seconds": {OVER: "300x9"},
    "cgstat_exited_memory_peak_bytes": {OVER: "50x9"},
    "cgstat_exited_memory_limit_bytes": {OVER: "50x9"},
}

WEBS = ["web", "web of ann"]
LINES = {
    "CPU": dict.fromkeys(WEBS, 0.5),
    "Memory": dict.fromkeys([*WEBS, "web of 1001", "renamed"], 50),
    "Memory against limit": dict.fromkeys(WEBS, 0.25),
    "Received": dict.fromkeys([*WEBS, "shop/front"], 2),
    "OOM kills": dict.fromkeys([*WEBS, "renamed", "ended", "/batch/plain"], 2),
    "Final CPU time": {"ended": 7, "/batch/plain": 3},
    "Peak CPU": dict.fromkeys([*WEBS, "renamed"], 3),
    "Peak memory": dict.fromkeys([*WEBS, "renamed", "ended"], 90),
    "Peak memory against limit": {**dict.fromkeys(WEBS, 0.45), "ended": 0.9},
    "Logs": {"web": 5, "web of ann": 6},
    "Restarts": {"web of ann": 2},
}
JOB_LINES = {
    "Running jobs": {"ann": 1},
    "CPUs held": {"ann": 4},
    "CPU efficiency": {"7 of ann": 0.5, "8 of 1001": 0.75},
    "Memory efficiency": {"7 of ann": 0.25, "8 of 1001": 1},
}


def check(tmp_path, expression, expected, families=SERIES):
    def target(labels):
        return 'job="cgstat"' if "instance=" in labels else 'job="cgstat",instance="host"'

    series = [
        {"series": f"{family}{{{target(labels)},{labels}}}", "values": values}
        for family, members in families.items()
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


def check_lines(tmp_path, title, expected, families):
    panel = PANELS[title]
    legend = panel.json["targets"][0]["legendFormat"].removesuffix(" on {{instance}}")
    labels = ", ".join(map(json.dumps, re.findall(r"{{(\w+)}}", legend)))
    lines = f'sum by (line) (label_join({panel.queries("5m")[0]}, "line", "", {labels}))'
    samples = {f'{{line="{line}"}}': value for line, value in expected.items()}
    check(tmp_path, lines, samples, families)


@pytest.mark.parametrize("title", LINES)
def test_each_workload_has_one_line(tmp_path, title):
    check_lines(tmp_path, title, LINES[title], SERIES)


@pytest.mark.parametrize("title", JOB_LINES)
def test_a_job_is_summed_over_its_nodes(tmp_path, title):
    check_lines(tmp_path, title, JOB_LINES[title], JOBS)


def test_only_running_workloads_are_counted(tmp_path):
    check(tmp_path, PANELS["Workloads"].queries("5m")[0], {"{}": 4})


def test_no_two_panels_share_an_id_a_title_or_a_place():
    outer = json.loads(FILE.read_text())["panels"]
    items = [*outer, *(inner for item in outer for inner in item.get("panels", []))]
    assert len({item["id"] for item in items}) == len(items)
    assert len(PANELS) == sum(item["type"] != "row" for item in items)
    cells = [
        (x, y)
        for place in (item["gridPos"] for item in items)
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(cells)[0] < 24
