# Limits to set, from the peaks of the last week. They need --collector.peaks; see docs/incidents.md.
#
# A workload goes by its host and name, since a container gets a new id whenever it is made anew.
# Slurm jobs and scopes are left out, because each run has a name of its own.
#
# A limit hides the demand above it. So where one was reached, a second series has that level, and
# the label `basis` tells the two apart.
groups:
  - name: cgstat-sizing
    # A suggestion reads a week of these samples, so they are few. Prometheus forgets a series
    # after five minutes, and this interval lets one evaluation fail.
    interval: 2m
    rules:
      - record: workload:cgstat_memory_demand_bytes:max5m
        # A kill shows that the limit was reached, unless the kernel's high-water mark is well below
        # it, as when the host or a slice ran out. The mark itself has page cache, so it is no demand.
        expr: |
          max by (job, instance, kind, workload, uid, user, namespace, pod, container, basis) (
            cgstat_workload_info{kind!~"slurm_job|scope"} * on (job, instance, id) group_left (basis) label_replace(
              max by (job, instance, id) (max_over_time(cgstat_memory_unreclaimable_peak_bytes[5m])),
              "basis", "peak", "", ""
            )
            or
            cgstat_workload_info{kind!~"slurm_job|scope"} * on (job, instance, id) group_left (basis) label_replace(
              (
                max by (job, instance, id) (cgstat_exited_memory_limit_bytes or cgstat_memory_effective_limit_bytes)
                unless
                max by (job, instance, id) ({__name__=~"container_memory_max_usage_bytes|cgstat_exited_memory_peak_bytes"})
                < 0.9 * max by (job, instance, id) (cgstat_exited_memory_limit_bytes or cgstat_memory_effective_limit_bytes)
              )
              and on (job, instance, id) (
                container_oom_events_total > min_over_time(container_oom_events_total[5m])
                or cgstat_exited_oom_kills > 0
                # It was killed before its first scrape.
                or container_oom_events_total > 0 and abs(time() - container_start_time_seconds) < 300
                unless container_oom_events_total offset 5m
              ),
              "basis", "oom_kill", "", ""
            )
          )

      - record: workload:cgstat_cpu_demand_cores:max5m
        # Throttling by a quota above the workload is not counted on it, but then its peak shows it.
        expr: |
          max by (job, instance, kind, workload, uid, user, namespace, pod, container, basis) (
            cgstat_workload_info{kind!~"slurm_job|scope"} * on (job, instance, id) group_left (basis) label_replace(
              max by (job, instance, id) (max_over_time(cgstat_cpu_peak_cores[5m])),
              "basis", "peak", "", ""
            )
            or
            cgstat_workload_info{kind!~"slurm_job|scope"} * on (job, instance, id) group_left (basis) label_replace(
              max by (job, instance, id) (
                last_over_time(cgstat_cpu_effective_quota_cores[5m]) and (
                  rate(container_cpu_cfs_throttled_periods_total[5m])
                  / rate(container_cpu_cfs_periods_total[5m]) > 0.25
                  or max_over_time(cgstat_cpu_peak_cores[5m])
                  >= 0.95 * last_over_time(cgstat_cpu_effective_quota_cores[5m])
                )
              ),
              "basis", "throttling", "", ""
            )
          )

      - record: workload:cgstat_memory_suggested_limit_bytes:max7d
        # The 16 MiB are for the program's own files, which a peak leaves out. It is in whole MiB.
        expr: |
          2^20 * ceil(16 + topk without (basis) (1,
            1.25 * max_over_time(workload:cgstat_memory_demand_bytes:max5m{basis="peak"}[7d])
            or 1.5 * max_over_time(workload:cgstat_memory_demand_bytes:max5m{basis="oom_kill"}[7d])
          ) / 2^20)

      - record: workload:cgstat_cpu_suggested_limit_cores:max7d
        # It is in tenths of a core, and never 0, which runtimes take for no limit.
        expr: |
          clamp_min(ceil(10 * topk without (basis) (1,
            1.25 * max_over_time(workload:cgstat_cpu_demand_cores:max5m{basis="peak"}[7d])
            or 2 * max_over_time(workload:cgstat_cpu_demand_cores:max5m{basis="throttling"}[7d])
          )), 1) / 10
