# Alerts on workloads take their labels from cgstat_workload_info. After a rename one id can have
# two label sets for a while, so each rule reduces its series to one for each id before it joins.
groups:
  - name: cgstat-workloads
    rules:
      - alert: CgroupOomKilled
        expr: |
          # The newest labels of the workload, or else those of the cgroup.
          topk by (job, instance, id) (1,
            timestamp(cgstat_workload_info) or last_over_time(cgstat_workload_info[5m])
            or on (job, instance, id) last_over_time(container_oom_events_total[5m])
          )
          and on (job, instance, id) (
            # The count rose. increase() would take its fall at the exporter's restart for a kill.
            max by (job, instance, id) (last_over_time(container_oom_events_total[5m]))
            > min by (job, instance, id) (min_over_time(container_oom_events_total[5m]))
            or
            # It is above 0 and a recent scrape lacked it, so the kill came before its first scrape.
            container_oom_events_total > 0 and on (job, instance, id) (
              sum by (job, instance, id) (count_over_time(container_oom_events_total[5m]))
              < on (job, instance) group_left ()
              sum by (job, instance) (count_over_time(cgstat_exporter_build_info[5m]))
            )
            or
            # Only workloads carry their count on. Any other young cgroup's kills are its own.
            (
              container_oom_events_total > 0 and time() - container_start_time_seconds < 300
              or cgstat_exited_oom_kills > 0 and time() - cgstat_exited_start_time_seconds < 300
            ) unless on (job, instance, id) cgstat_workload_info
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.workload $labels.pod $labels.id }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} lost a process to the OOM killer"

      - alert: CgroupMemoryNearLimit
        expr: |
          max by (job, instance, id) (
            container_memory_working_set_bytes / (cgstat_memory_effective_limit_bytes > 0) > 0.9
          )
          * on (job, instance, id) group_right () cgstat_workload_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} uses {{ $value | humanizePercentage }} of its memory limit"

      - alert: CgroupMemoryStalled
        expr: |
          max by (job, instance, id) (rate(container_pressure_memory_stalled_seconds_total[5m]) > 0.1)
          * on (job, instance, id) group_right () cgstat_workload_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} waits for memory {{ $value | humanizePercentage }} of the time"

      - alert: CgroupCpuThrottled
        # The kernel counts throttling where the quota is: on the workload or, for a Quadlet, on
        # the service around it. The label `limited` holds either id.
        expr: |
          max without (limited) (
            max by (job, instance, limited) (label_replace(
              rate(container_cpu_cfs_throttled_periods_total[5m])
              / rate(container_cpu_cfs_periods_total[5m]) > 0.25,
              "limited", "$1", "id", "(.+)"
            ))
            * on (job, instance, limited) group_right () (
              label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)")
              or label_replace(
                cgstat_workload_info{kind=~"container|nspawn"},
                "limited", "$1", "id", "(.+[.]service)/[^/]+"
              )
            )
          )
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods"

      - alert: CgroupForksRefused
        expr: |
          # The newest labels of the workload, or else those of the cgroup, such as a slice.
          topk by (job, instance, id) (1,
            timestamp(cgstat_workload_info) or last_over_time(cgstat_workload_info[5m])
            or on (job, instance, id) last_over_time(cgstat_pids_refused_forks_total[5m])
            or on (job, instance, id) cgstat_exited_refused_forks
          )
          and on (job, instance, id) (
            increase(cgstat_pids_refused_forks_total[5m]) > 0
            # increase() misses what came before a cgroup's first scrape, and after its last.
            or cgstat_pids_refused_forks_total > 0 and time() - container_start_time_seconds < 300
            or cgstat_exited_refused_forks > 0 and time() - cgstat_exited_start_time_seconds < 300
            or max by (job, instance, id) (cgstat_exited_refused_forks) > 0 unless (
              max by (job, instance, id) (cgstat_exited_refused_forks)
              <= max by (job, instance, id) (max_over_time(cgstat_pids_refused_forks_total[10m]))
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.workload $labels.pod $labels.id }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} hit a limit on processes and threads"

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
