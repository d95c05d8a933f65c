"""The rows on workloads of every kind, from their cgroups."""

from generator.panels import Column, Panel, chart, listing, number
from generator.promql import (
    ROOT,
    WORKLOADS,
    gauge,
    highest,
    of_all,
    one_each,
    rate,
    series,
    top,
    top_workloads,
    with_owner,
)


def overview() -> list[Panel]:
    exporters = series("cgstat_exporter_build_info")
    cpu = f"sum({rate('container_cpu_usage_seconds_total', ROOT)})"
    memory = f"sum({series('container_memory_working_set_bytes', ROOT)})"
    return [
        number("Hosts", "none", "Exporters that answer.", f"count({exporters})"),
        number(
            "Workloads",
            "none",
            "Running containers, Slurm jobs, guests, and systemd services and scopes.",
            f"count({WORKLOADS} and on (instance, id) {series('container_start_time_seconds')})",
        ),
        number("Cgroups", "none", "Of any kind.", f"sum({series('cgstat_exporter_cgroups')})"),
        number(
            "CPU in use",
            "percentunit",
            "Of all hosts' processors.",
            f"{cpu} / sum({series('machine_cpu_cores')})",
            alarm=0.9,
        ),
        number(
            "Memory in use",
            "percentunit",
            "Working set, of all hosts' memory.",
            f"{memory} / sum({series('machine_memory_bytes')})",
            alarm=0.9,
        ),
        number(
            "Unnamed containers",
            "none",
            "These go by their ids below. The exporter's page at / says what it needs.",
            f"sum({series('cgstat_exporter_unnamed_containers')})",
            alarm=1,
        ),
    ]


def consumers() -> list[Panel]:
    cpu = top_workloads(rate("container_cpu_usage_seconds_total"))
    memory = top_workloads(gauge("container_memory_working_set_bytes"))
    return [
        chart("CPU", "short", "Cores in use.", cpu),
        chart("Memory", "bytes", "Working set: all but the inactive page cache.", memory),
    ]


def limits() -> list[Panel]:
    def share(title: str, about: str, part: str, whole: str) -> Panel:
        return chart(title, "percentunit", about, top_workloads(f"{part} / ({whole} > 0)", "max"))

    inherited = "Against the tightest limit of the workload and its ancestors, if there is one."
    return [
        share(
            "CPU against quota",
            inherited,
            f"sum without (cpu) ({rate('container_cpu_usage_seconds_total')})",
            series("cgstat_cpu_effective_quota_cores"),
        ),
        share(
            "Memory against limit",
            inherited,
            series("container_memory_working_set_bytes"),
            series("cgstat_memory_effective_limit_bytes"),
        ),
        share(
            "CPU throttling",
            "Share of busy periods in which the quota ran out.",
            rate("container_cpu_cfs_throttled_periods_total"),
            rate("container_cpu_cfs_periods_total"),
        ),
    ]


def peaks() -> list[Panel]:
    memory = highest("cgstat_memory_unreclaimable_peak_bytes")
    limit = " or ".join(
        gauge(f"cgstat_{name}_limit_bytes") for name in ("memory_effective", "exited_memory")
    )
    between = "Sampled between scrapes, with --collector.peaks."
    return [
        chart(
            "Peak CPU",
            "short",
            f"Cores in use in the busiest second. {between}",
            top_workloads(highest("cgstat_cpu_peak_cores"), "max"),
        ),
        chart(
            "Peak memory",
            "bytes",
            f"The most that reclaim could not have freed. {between}",
            top_workloads(memory, "max"),
        ),
        chart(
            "Peak memory against limit",
            "percentunit",
            f"At 100% the OOM killer acts, unless there is swap. {between}",
            top_workloads(f"{memory} / ({limit})", "max"),
        ),
    ]


def suggestions() -> list[Panel]:
    def suggested(title: str, rule: str, unit: str) -> Panel:
        about = (
            "From the peaks of 7 days, by the rules of sizing.yml. "
            "Unless the basis is a peak, a limit hid the demand, which may be higher still."
        )
        labels = {"workload": "Workload", "owner": "User", "instance": "Host", "basis": "Basis"}
        limits = with_owner(series(f"workload:{rule}:max7d"), "$1")
        return listing(title, about, labels, Column(limits, "Limit", unit))

    return [
        suggested("Suggested CPU limits", "cgstat_cpu_suggested_limit_cores", "short"),
        suggested("Suggested memory limits", "cgstat_memory_suggested_limit_bytes", "bytes"),
    ]


def pressure() -> list[Panel]:
    return [
        chart(
            f"Waiting for {resource}",
            "percentunit",
            "Share of time in which at least one task waited. Needs a v2 or hybrid host.",
            top_workloads(rate(f"container_pressure_{key}_waiting_seconds_total"), "max"),
        )
        for key, resource in (("cpu", "CPU"), ("memory", "memory"), ("io", "I/O"))
    ]


def disks() -> list[Panel]:
    about = "Summed over devices, so a request counts for each layer of LVM or RAID."
    requests = f"{rate('container_fs_reads_total')} + {rate('container_fs_writes_total')}"
    return [
        chart("Read", "Bps", about, top_workloads(rate("container_fs_reads_bytes_total"))),
        chart("Written", "Bps", about, top_workloads(rate("container_fs_writes_bytes_total"))),
        chart("Requests", "iops", about, top_workloads(requests)),
    ]


def network() -> list[Panel]:
    def traffic(title: str, family: str) -> Panel:
        about = "Services have no counters of their own. Those on a shared network show all of it."
        host = f"topk($top, sum by (instance) ({rate(family, ROOT)}))"
        return chart(title, "Bps", about, top(of_all(rate(family, 'id!="/"'))), host=host)

    return [
        traffic("Received", "container_network_receive_bytes_total"),
        traffic("Sent", "container_network_transmit_bytes_total"),
    ]


def endings() -> list[Panel]:
    # Both families hold the kills of a cgroup that has ended, so they must not be added.
    counts = (series("container_oom_events_total"), series("cgstat_exited_oom_kills"))
    kills = one_each(" or ".join(f"{count} > 0" for count in counts))
    cpu, memory = gauge("cgstat_exited_cpu_usage_seconds"), gauge("cgstat_exited_memory_peak_bytes")
    life = "Over each workload's life, however short it was, and for five minutes after."
    ended = "Of workloads and OOM-killed cgroups, for five minutes after they ended."
    return [
        chart("OOM kills", "none", life, top(of_all(kills))),
        chart("Final CPU time", "s", ended, top(of_all(cpu))),
        chart("Final peak memory", "bytes", ended, top(of_all(memory), "max")),
    ]
