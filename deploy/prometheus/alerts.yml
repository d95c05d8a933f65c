groups:
  - name: cgstat-workloads
    rules:
      - alert: CgroupOomKilled
        # increase() misses a kill before a cgroup's first scrape, and one after its last.
        expr: |
          increase(container_oom_events_total[5m]) > 0
          or (container_oom_events_total > 0 and time() - container_start_time_seconds < 300)
          or (cgstat_exited_oom_kills > 0 unless cgstat_exited_oom_kills <= container_oom_events_total offset 5m)
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.name $labels.id }} lost a process to the OOM killer"

      - alert: CgroupMemoryNearLimit
        expr: container_memory_working_set_bytes / (container_spec_memory_limit_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.name $labels.id }} uses {{ $value | humanizePercentage }} of its memory limit"

      - alert: CgroupMemoryStalled
        # Parents stall with their children, so only containers and services are asked.
        expr: |
          rate(container_pressure_memory_stalled_seconds_total{image!=""}[5m]) > 0.1
          or rate(container_pressure_memory_stalled_seconds_total{id=~".+[.]service"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.name $labels.id }} waits for memory {{ $value | humanizePercentage }} of the time"

      - alert: CgroupCpuThrottled
        expr: |
          rate(container_cpu_cfs_throttled_periods_total[5m])
          / rate(container_cpu_cfs_periods_total[5m]) > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.pod $labels.name $labels.id }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods"

      - alert: CgroupForksRefused
        expr: increase(cgstat_pids_refused_forks_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.name $labels.id }} hit a limit on processes and threads"

      - alert: ContainerRestarting
        # The id differs while the container is down.
        expr: max without (id) (increase(cgstat_container_restarts_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Docker keeps restarting {{ $labels.name }}"

  - name: cgstat-exporter
    rules:
      - alert: CgstatDown
        expr: up{job="cgstat"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, so its other alerts cannot fire"

      - alert: CgstatContainersUnnamed
        expr: cgstat_exporter_unnamed_containers > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot name {{ $value }} containers; its page at / says why"

      - alert: CgstatCgroupsOmitted
        expr: cgstat_exporter_cgroups_omitted > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves out cgroups that pass its limit on {{ $labels.reason }}"

      - alert: CgstatErrors
        expr: rate(cgstat_exporter_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps meeting {{ $labels.kind }} errors; its log has them"
