"""The README's steps that need no guest."""

import subprocess
from pathlib import Path

import yaml
from harness.docs import code_blocks


def test_its_job_can_be_added_to_the_end_of_debians_configuration(tmp_path):
    [lines] = code_blocks("README.md", "yaml")
    config = tmp_path / "prometheus.yml"
    config.write_text(Path("/etc/prometheus/prometheus.yml").read_text() + lines)
    subprocess.run(["promtool", "check", "config", config], check=True)
    assert yaml.safe_load(config.read_text())["scrape_configs"][-1]["job_name"] == "cgstat"
