"""The alerts on kills and refused forks, for each story of a cgroup on each troubled host."""

import json
import os
import re
import subprocess
from dataclasses import replace

import pytest
from harness.exporter import FIXTURES, Exporter
from harness.rules import alerts
from harness.server import get
from harness.timelines import LONG_AGO, Host, Path, Run, Span, input_series, shorten

ALERTS = ("CgroupOomKilled", "CgroupForksRefused")
# It divides no interval, so scrapes and evaluations meet in several phases.
EVALUATION = 55
# The stories turn at about this time.
TURN = 660
END = 1980
# An alert may outlast its cause by this much, not counting a gap in the scrapes.
LONGEST = 720
# The hosts for each interval and phase. Each host gets two minutes and one shorter interval, unless
# CGSTAT_WHOLE_MATRIX is set.
SAMPLES = {
    (5, 2): slice(0, None, 3),
    (15, 7): slice(1, None, 3),
    (60, 50): slice(2, None, 3),
    (120, 5): slice(0, None, 3),
    (120, 50): slice(1, None, 3),
    (120, 110): slice(2, None, 3),
}

OLD = Run(LONG_AGO, hits=[LONG_AGO])
CLEAN = Run(LONG_AGO)


def stories(t):
    def brief(at):
        return Run(at, [at + 1], end=at + 1)

    stopped = replace(OLD, end=t - 1)
    return {
        "old": [OLD],
        "old, stopped": [stopped],
        "old, emptied": [replace(stopped, stays=400)],
        "old, restarted": [stopped, Run(t)],
        "old, restarted twice": [stopped, Run(t, end=t + 130), Run(t + 131)],
        "old, started later": [stopped, Run(t + 200)],
        "old, of earlier runs": [replace(OLD, end=-900), replace(OLD, start=-899, hits=[-800])],
        "hit": [replace(CLEAN, hits=[t])],
        "hit again": [replace(OLD, hits=[LONG_AGO, t])],
        "hit, stopped later": [replace(CLEAN, hits=[t], end=t + 780)],
        "fatal": [replace(CLEAN, hits=[t], end=t)],
        "fatal, restarted": [replace(CLEAN, hits=[t], end=t), Run(t + 1)],
        "newborn": [Run(t, [t + 1])],
        "never scraped": [brief(t)],
        "never scraped, restarted": [brief(t), Run(t + 2)],
        "reused at once": [stopped, Run(t, [t + 1])],
        "reused at once, never scraped": [stopped, brief(t)],
        "reused when long empty": [replace(OLD, end=-900, stays=t + 899), Run(t, [t + 1])],
        "reused after 3 minutes": [brief(t - 180), brief(t)],
        "reused as it is forgotten": [brief(t - 303), brief(t)],
        "reused as it is forgotten, later": [brief(t - 345), brief(t)],
        "reused after 9 minutes": [brief(t - 540), Run(t, [t + 1])],
    }


def hosts(t, interval):
    """Each with a pattern for the stories that it may miss, as docs/alerts.md says."""
    nothing, reused, everything = "$^", "reused (at once|when|as)", ""
    brief = "fatal|never scraped|reused"
    yield "calm", Host(), nothing
    yield "clock ahead", Host(ahead=7200), nothing
    yield "clock behind", Host(ahead=-7200), nothing
    for when, at in {"before": t - 250, "at": t - 10, "after": t + 130}.items():
        gap = Span(at, at + max(interval, 60))
        # The exporter forgets exits, and so those that no scrape has fetched yet.
        forgotten = brief if 0 <= at + 2 - t <= interval else reused
        yield f"clock steps back {when}", Host(ahead=7200, step=-7200, stepped_at=at), reused
        yield f"clock steps forward {when}", Host(step=90000, stepped_at=at), reused
        yield f"exporter restarts {when}", Host(exporter_down=Span(at, at + 2)), forgotten
        yield f"scrapes fail {when}", Host(scrapes_fail=gap), nothing
        yield f"Prometheus restarts {when}", Host(prometheus_down=gap), nothing
    yield "exporter is down for long", Host(exporter_down=Span(t - 200, t + 200)), brief
    yield "Prometheus is down for long", Host(prometheus_down=Span(t - 400, t + 200)), brief
    yield "Prometheus misses the exits' end", Host(prometheus_down=Span(t + 250, t + 430)), nothing
    yield "Prometheus is new", Host(prometheus_down=Span(0, t + 100)), everything
    yield "omitted before", Host(omitting=Span(t - 500, t - 330)), reused
    yield "omitted at", Host(omitting=Span(t - 200, t + 200)), f"newborn|{brief}"
    yield "omitted for long", Host(omitting=Span(10, t + 700)), everything
    yield "counts are unreadable", Host(counts_unreadable=Span(t - 200, t - 50)), nothing


def expectations(instance, host, paths, times, missable):
    """Series that are 1 while an alert is `allowed`, and while it is `due` at least once."""
    blind = (host.exporter_down, host.omitting, host.scrapes_fail, host.prometheus_down)
    for story, path in paths.items():
        spans = [
            Span(hit - times.step, max([hit, *(gap.end for gap in blind if hit in gap)]) + LONGEST)
            for run in path.runs
            for hit in run.hits
            if hit > 0
        ]
        due = [] if re.search(missable, story) else spans[-1:]
        for family, chosen in {"allowed": spans, "due": due}.items():
            if chosen:
                values = [str(int(any(now in span for span in chosen))) for now in times]
                series = f'{family}{{instance="{instance}",id="{story}"}}'
                yield {"series": series, "values": shorten(values)}


def cases(interval, phase, names=ALERTS, kinds=(True, False), left_out=(), missed="$^"):
    """One for each host, since promtool lets a query hold only 10,000 samples."""
    t, times = TURN + phase, range(0, END + 1, interval)
    paths = {
        f"{'workload' if is_workload else 'plain'}: {name}": Path(runs, is_workload)
        for name, runs in stories(t).items()
        for is_workload in kinds
    }
    checks = [{"expr": expr, "eval_time": f"{END}s"} for it in names for expr in faults(it)]
    sample = slice(None) if os.environ.get("CGSTAT_WHOLE_MATRIX") else SAMPLES[interval, phase]
    for name, host, missable in list(hosts(t, interval))[sample]:
        scene = (name, host, paths, times)
        series = [*input_series(*scene), *expectations(*scene, f"{missable}|{missed}")]
        series = [it for it in series if it["series"].partition("{")[0] not in left_out]
        yield {"interval": f"{interval}s", "input_series": series, "promql_expr_test": checks}


def faults(alert):
    """Queries that must find nothing."""
    firing, whole = f'ALERTS{{alertname="{alert}"}}', f"[{END}s:{EVALUATION}s]"
    queries = {
        "false": f"count_over_time(({firing} unless on (instance, id) allowed == 1){whole})",
        "missed": f"""count_over_time(due[{END}s]) unless on (instance, id)
            count_over_time(({firing} and on (instance, id) due == 1){whole})""",
        # This series holds the time at which the alert began.
        "repeated": f"""changes(ALERTS_FOR_STATE{{alertname="{alert}",id!~".*reused.*"}}[{END}s])
            > 0""",
    }
    for fault, query in queries.items():
        yield f'label_replace(sum by (instance, id) ({query}), "fault", "{alert} {fault}", "", "")'


def check(tests, tmp_path):
    rules = [rule for name, rule in alerts().items() if name in ALERTS]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    file = {"rule_files": ["rules.yml"], "evaluation_interval": f"{EVALUATION}s", "tests": tests}
    (tmp_path / "test.yml").write_text(json.dumps(file))
    command = ["promtool", "test", "rules", tmp_path / "test.yml"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    output = result.stdout + result.stderr
    found = re.findall(r'\{fault="(.*?)", id="(.*?)", instance="(.*?)"\}', output)
    assert result.returncode == 0, "\n".join(sorted(map(" | ".join, found))) or output


@pytest.mark.parametrize(("interval", "phase"), SAMPLES)
def test_only_new_kills_and_refusals_alert(interval, phase, tmp_path):
    check(list(cases(interval, phase)), tmp_path)


@pytest.fixture(scope="module")
def not_lean():
    """The families of the stories that the lean preset lacks."""
    rootfs = FIXTURES / "docker-v2/root"
    with Exporter("--path.rootfs", rootfs, "--metrics.preset=lean") as exporter:
        text = get(exporter.port, "/metrics").body.decode()
    killed = Path([Run(0, [1], end=2, stays=9)], is_workload=True)
    return {it for it in killed.samples(Host(), 5, 5) if f"# TYPE {it} " not in text}


@pytest.mark.parametrize(("interval", "phase"), SAMPLES)
def test_only_new_kills_alert_under_the_lean_preset(interval, phase, not_lean, tmp_path):
    # As docs/configuration.md says, only the series of its exit would show this one.
    missed = "reused as it is forgotten$"
    check(list(cases(interval, phase, ["CgroupOomKilled"], [True], not_lean, missed)), tmp_path)
