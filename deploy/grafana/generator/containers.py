"""The rows on Docker's and Podman's containers, whether or not they run."""

from generator.panels import Column, Panel, chart, listing
from generator.promql import (
    ROOT,
    gauge,
    of_containers,
    one_each,
    series,
    top_containers,
    with_owner,
)

CONTAINER = "{{name}}{{owner}} on {{instance}}"
IDENTITY = {"name": "Container", "owner": "User", "instance": "Host"}


def states() -> list[Panel]:
    stopped = series("cgstat_container_state", 'state!="running"')
    paused = series("cgstat_container_state", 'state="paused"')
    frozen = f"{series('cgstat_workload_info')} and on (instance, name, uid) {paused}"
    failing = f"{series('container_health_state')} == 0 unless on (instance, id) ({frozen})"
    return [
        chart(
            "Containers by state",
            "none",
            "Docker's and Podman's, from their creation to their removal.",
            f"count by (state) ({gauge('cgstat_container_state')})",
            "{{state}}",
        ),
        listing(
            "Not running",
            "Containers that have ended, are paused, wait for a restart or never started.",
            {**IDENTITY, "state": "State"},
            Column(with_owner(stopped, "$1")),
        ),
        listing(
            "Unhealthy",
            "Those that fail their check, or have yet to pass it. Docker's need --docker.host.",
            {"name": "Container", "instance": "Host"},
            Column(failing),
        ),
    ]


def restarts() -> list[Panel]:
    recent = one_each(f"increase({series('cgstat_container_auto_restarts_total')}[15m])")

    def last_exit(value: str) -> str:
        reasons = gauge("cgstat_container_last_exit_reason")
        explained = f"{value} * on (instance, id) group_left (reason) {reasons}"
        return with_owner(of_containers(explained), "$1")

    # Grafana takes times in milliseconds.
    when = f"1000 * {gauge('cgstat_container_last_exit_time_seconds')}"
    return [
        chart(
            "Restarts",
            "none",
            "By a restart policy, in the 15 minutes before.",
            top_containers(f"round({recent}) > 0"),
            CONTAINER,
        ),
        listing(
            "Last exits",
            "How each container's last run ended, even if it runs again.",
            {**IDENTITY, "reason": "Reason"},
            Column(last_exit(gauge("cgstat_container_last_exit_code")), "Code"),
            Column(last_exit(when), "Ended", "dateTimeFromNow"),
        ),
    ]


def space() -> list[Panel]:
    used, size = (series(f"container_fs_{name}_bytes", ROOT) for name in ("usage", "limit"))
    layers = gauge("container_fs_usage_bytes", 'name!=""')
    return [
        chart(
            "Filesystems",
            "percentunit",
            "The share that is taken of each filesystem of the host.",
            f"topk($top, {used} / ({size} > 0))",
            "{{device}} on {{instance}}",
        ),
        chart(
            "Layers and logs",
            "bytes",
            "Each container's writable layer and logs, also while it is stopped.",
            f"topk($top, {layers})",
            "{{name}} on {{instance}}",
        ),
        chart(
            "Logs",
            "bytes",
            "Log files alone, rotated ones included.",
            top_containers(gauge("cgstat_container_log_bytes")),
            CONTAINER,
        ),
        chart(
            "Volumes",
            "bytes",
            "Named volumes, whether or not they are in use.",
            with_owner(f"topk($top, {series('cgstat_volume_usage_bytes')})"),
            "{{volume}}{{owner}} on {{instance}}",
        ),
    ]
