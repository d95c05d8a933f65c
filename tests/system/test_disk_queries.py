"""The queries of docs/disk.md, evaluated by Prometheus's own engine."""

import subprocess

import yaml
from harness.docs import code_blocks

USAGE, INFO = "cgstat_volume_usage_bytes", "cgstat_container_volume_info"


def test_volumes_join_their_containers_and_no_other_users(tmp_path):
    [block] = code_blocks("docs/disk.md", "promql")
    mounted, unused = block.split("\n\n")
    values = {
        f'{USAGE}{{volume="data",runtime="podman"}}': 100,
        f'{USAGE}{{volume="cache",runtime="podman"}}': 20,
        f'{USAGE}{{volume="data",runtime="podman",uid="1000"}}': 3,
        f'{INFO}{{name="web",volume="data",runtime="podman"}}': 1,
        f'{INFO}{{name="web",volume="cache",runtime="podman"}}': 1,
        f'{INFO}{{name="backup",volume="data",runtime="podman"}}': 1,
    }
    expected = {
        mounted: {'{name="web"}': 120, '{name="backup"}': 100},
        unused: {f'{USAGE}{{volume="data",runtime="podman",uid="1000"}}': 3},
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": key, "values": str(value)} for key, value in values.items()],
        "promql_expr_test": [
            {"expr": query, "exp_samples": [{"labels": k, "value": v} for k, v in rows.items()]}
            for query, rows in expected.items()
        ],
    }
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"tests": [case]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)
