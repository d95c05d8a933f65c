"""The alerts and recording rules of deploy/prometheus, evaluated by promtool."""

import re

import yaml
from harness.command import run
from harness.exporter import REPOSITORY
from harness.rules import alerts

ALERT_CASES = REPOSITORY / "tests/system/alert_cases.yml"


def test_alerts_fire_when_they_should():
    run("promtool", "check", "config", REPOSITORY / "deploy/prometheus/prometheus.yml")
    run("promtool", "test", "rules", ALERT_CASES)


def test_the_suggested_limits_follow_peaks_kills_and_throttling():
    run("promtool", "test", "rules", ALERT_CASES.with_name("sizing_cases.yml"))


def test_every_alert_is_documented():
    rows = re.findall(r"(?m)^\| (`C.*?) \|", (REPOSITORY / "docs/alerts.md").read_text())
    documented = set(re.findall(r"`(C[a-z]\w+)`", " ".join(rows)))
    assert documented == alerts().keys()


def test_every_alert_has_a_case_in_which_it_fires():
    tests = yaml.safe_load(ALERT_CASES.read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    fired = {case["alertname"] for case in cases if "exp_alerts" in case}
    assert fired == alerts().keys()
