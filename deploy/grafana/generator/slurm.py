"""The row on Slurm's jobs, each summed over its nodes. The ratios are those of docs/slurm.md."""

from generator.panels import Panel, chart
from generator.promql import gauge, of_workloads, series, with_owner

JOBS = gauge("cgstat_workload_info", 'kind="slurm_job"')
# A node knows a job's user only once a task runs there, so another node's word is taken first.
OWNED = gauge("cgstat_workload_info", 'kind="slurm_job"', 'uid!=""')
OWNERS = f"topk by (workload) (1, {OWNED} or on (workload) {JOBS})"


def per_job(expression: str) -> str:
    return f"sum by (workload) ({of_workloads(expression, JOBS)})"


def owned(jobs: str) -> str:
    return f"({jobs}) * on (workload) group_left (uid, user) {OWNERS}"


def running_or_ended(running: str, ended: str) -> str:
    return per_job(f"({running}) or on (instance, id) ({ended})")


def jobs() -> list[Panel]:
    cpus = series("cgstat_cpuset_cpus")
    limit = series("cgstat_memory_effective_limit_bytes")

    def final(name: str) -> str:
        return series(f"cgstat_exited_{name}")

    def per_user(title: str, about: str, combine: str) -> Panel:
        totals = f"topk($top, {combine} by (uid, user) ({owned(per_job(cpus))}))"
        return chart(title, "none", about, with_owner(totals, "$1"), "{{owner}}")

    def efficiency(title: str, about: str, used: str, given: str) -> Panel:
        lowest = with_owner(f"bottomk($top, {owned(f'{used} / ({given} > 0)')})")
        about = f"{about} The lowest of the jobs that run, or ended in the last five minutes."
        return chart(title, "percentunit", about, lowest, "{{workload}}{{owner}}")

    lifetime = f"{final('time_seconds')} - {final('start_time_seconds')}"
    cpu_time = f"sum by (instance, id) ({series('container_cpu_usage_seconds_total')})"
    return [
        per_user("Running jobs", "Of each user.", "count"),
        per_user("CPUs held", "By each user's running jobs.", "sum"),
        efficiency(
            "CPU efficiency",
            "CPU time over the time that a job has held its CPUs.",
            running_or_ended(cpu_time, final("cpu_usage_seconds")),
            running_or_ended(
                f"{cpus} * (timestamp({cpus}) - {series('container_start_time_seconds')})",
                f"{final('cpuset_cpus')} * ({lifetime})",
            ),
        ),
        efficiency(
            "Memory efficiency",
            "A job's peak, page cache included, over its limit.",
            running_or_ended(
                f"{series('container_memory_max_usage_bytes')} and {limit}",
                f"{final('memory_peak_bytes')} and {final('memory_limit_bytes')}",
            ),
            running_or_ended(limit, final("memory_limit_bytes")),
        ),
    ]
