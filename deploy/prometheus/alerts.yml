# Alerts on workloads take their labels from cgstat_workload_info. After a rename one id can have
# two label sets for a while, so each rule reduces its series to one for each id before it joins.
groups:
  - name: cgstat-workloads
    rules:
      - alert: CgroupOomKilled
        # A count above 0 may be months old, so each clause looks for a change between scrapes. None
        # compares the host's clock with Prometheus's. A cgroup that the exporter had left out only
        # seems new, so clauses 2 to 5 do not trust scrapes that left any out.
        expr: |
          # The newest labels of the workload, or else those of the cgroup.
          topk by (job, instance, id) (1,
            timestamp(cgstat_workload_info) or last_over_time(cgstat_workload_info[5m])
            or on (job, instance, id) last_over_time(container_oom_events_total[5m])
            or on (job, instance, id) last_over_time(cgstat_exited_oom_kills[5m])
          )
          and on (job, instance, id) (
            # 1. The count rose.
            # increase() would take its fall at the exporter's restart for a kill.
            last_over_time(container_oom_events_total[5m]) > min_over_time(container_oom_events_total[5m])
            or
            max by (job, instance, id) (last_over_time(container_oom_events_total[5m]))
            > max by (job, instance, id) (last_over_time(container_oom_events_total[15m] offset 5m))
            or
            # 2. The cgroup is new, and its first scrape had a count.
            last_over_time(container_oom_events_total[5m]) > 0
            and on (job, instance) last_over_time(cgstat_exporter_build_info[15m] offset 5m)
            unless on (job, instance, id) last_over_time(container_oom_events_total[15m] offset 5m)
            unless on (job, instance, id) last_over_time(container_start_time_seconds[15m] offset 5m)
            unless on (job, instance) last_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[15m] offset 5m) > 0
            or
            # 3. The same at a path that was used before: the latest scrape has it, and a recent one did not.
            # A restart of Prometheus leaves series unmarked as stale, hence the timestamps.
            # A cgroup that was there before lacked only its count, which could not be read.
            container_oom_events_total > 0
            and timestamp(container_oom_events_total)
              == on (job, instance) group_left () max by (job, instance) (timestamp(cgstat_exporter_build_info))
            and on (job, instance, id) (
              sum by (job, instance, id) (count_over_time(container_oom_events_total[5m]))
              < on (job, instance) group_left () sum by (job, instance) (count_over_time(cgstat_exporter_build_info[5m]))
            )
            unless on (job, instance, id) last_over_time(container_start_time_seconds[3m] offset 5m)
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[5m]) > 0
            or
            # 4. A new exit has more than the scrapes before it had.
            cgstat_exited_oom_kills > 0
            and timestamp(cgstat_exited_oom_kills)
              == on (job, instance) group_left () max by (job, instance) (timestamp(cgstat_exporter_build_info))
            and on (job, instance, id) (
              cgstat_exited_oom_kills > min_over_time(cgstat_exited_oom_kills[6m])
              or
              sum by (job, instance, id) (count_over_time(cgstat_exited_oom_kills[6m]))
              < on (job, instance) group_left () sum by (job, instance) (count_over_time(cgstat_exporter_build_info[6m]))
            )
            unless on (job, instance, id) (
              max by (job, instance, id) (cgstat_exited_oom_kills)
              <= max by (job, instance, id) (max_over_time(container_oom_events_total[10m]))
            )
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[6m]) > 0
            or
            # 5. Another cgroup has taken the path between two scrapes, and has a count of its own.
            # Only its start time shows that. Start times also move with the host's clock, as the root's
            # then does, and at a restart of the exporter. The 2 s allow for rounding.
            (
              (
                container_oom_events_total > 0 and (
                  container_start_time_seconds - 2 > min_over_time(container_start_time_seconds[10m])
                  or container_start_time_seconds - 2 > min_over_time(cgstat_exited_start_time_seconds[7m])
                )
                or
                cgstat_exited_oom_kills > 0 and (
                  cgstat_exited_start_time_seconds - 2 > min_over_time(container_start_time_seconds[10m])
                  or cgstat_exited_start_time_seconds - 2 > min_over_time(cgstat_exited_start_time_seconds[7m])
                )
              ) unless on (job, instance, id) cgstat_workload_info
              or
              # A workload carries its count on, unless it was gone for five minutes.
              cgstat_exited_start_time_seconds > min_over_time(cgstat_exited_time_seconds[10m]) + 300
              and cgstat_exited_oom_kills > 0
              unless last_over_time(container_start_time_seconds[5m])
            )
            and on (job, instance) cgstat_exporter_build_info
            unless on (job, instance) changes(container_start_time_seconds{id="/"}[10m]) > 0
            unless on (job, instance) changes(process_start_time_seconds[10m]) > 0
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[10m]) > 0
            or
            # A failed scrape does not end the alert, which the next scrape would begin again.
            ALERTS{alertname="CgroupOomKilled"} and on (job, instance) up == 0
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
        # the service around it. The label `limited` holds either id. A quota further up is shared,
        # so it is held only against the workloads that stall, which CgroupCpuStarved leaves out.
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
              or (
                label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){1}")
                or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){2}")
                or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){3}")
                or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){4}")
              ) and on (job, instance, id) rate(container_pressure_cpu_stalled_seconds_total[5m]) > 0.5
            )
          )
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} runs out of CPU quota in {{ $value | humanizePercentage }} of its periods"

      - alert: CgroupCpuStarved
        # Unlike `waiting`, `stalled` leaves out the time that a workload's own threads wait for each
        # other. It includes throttling, which the kernel counts where the quota is. So the label
        # `limited` holds the id of the workload or of an ancestor, as far up as a user's slice.
        expr: |
          max by (job, instance, id) (rate(container_pressure_cpu_stalled_seconds_total[5m]) > 0.5)
          * on (job, instance, id) group_right () cgstat_workload_info
          unless on (job, instance, id) (
            (
              label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)")
              or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){1}")
              or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){2}")
              or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){3}")
              or label_replace(cgstat_workload_info, "limited", "$1", "id", "(.+)(/[^/]+){4}")
            )
            and on (job, instance, limited) label_replace(
              rate(container_cpu_cfs_throttled_periods_total[5m])
              / rate(container_cpu_cfs_periods_total[5m]) > 0.25,
              "limited", "$1", "id", "(.+)"
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} waits for a CPU that others hold {{ $value | humanizePercentage }} of the time"

      - alert: CgroupForksRefused
        # The clauses are those of CgroupOomKilled, but no count is carried over a restart.
        expr: |
          # The newest labels of the workload, or else those of the cgroup, such as a slice.
          topk by (job, instance, id) (1,
            timestamp(cgstat_workload_info) or last_over_time(cgstat_workload_info[5m])
            or on (job, instance, id) last_over_time(cgstat_pids_refused_forks_total[5m])
            or on (job, instance, id) last_over_time(cgstat_exited_refused_forks[5m])
          )
          and on (job, instance, id) (
            # 1. The count rose.
            last_over_time(cgstat_pids_refused_forks_total[5m]) > min_over_time(cgstat_pids_refused_forks_total[5m])
            or
            max by (job, instance, id) (last_over_time(cgstat_pids_refused_forks_total[5m]))
            > max by (job, instance, id) (last_over_time(cgstat_pids_refused_forks_total[15m] offset 5m))
            or
            # 2. The cgroup is new, and its first scrape had a count.
            last_over_time(cgstat_pids_refused_forks_total[5m]) > 0
            and on (job, instance) last_over_time(cgstat_exporter_build_info[15m] offset 5m)
            unless on (job, instance, id) last_over_time(cgstat_pids_refused_forks_total[15m] offset 5m)
            unless on (job, instance, id) last_over_time(container_start_time_seconds[15m] offset 5m)
            unless on (job, instance) last_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[15m] offset 5m) > 0
            or
            # 3. The same at a path that was used before: the latest scrape has it, and a recent one did not.
            cgstat_pids_refused_forks_total > 0
            and timestamp(cgstat_pids_refused_forks_total)
              == on (job, instance) group_left () max by (job, instance) (timestamp(cgstat_exporter_build_info))
            and on (job, instance, id) (
              sum by (job, instance, id) (count_over_time(cgstat_pids_refused_forks_total[5m]))
              < on (job, instance) group_left () sum by (job, instance) (count_over_time(cgstat_exporter_build_info[5m]))
              unless
              sum by (job, instance, id) (count_over_time(container_start_time_seconds[5m]))
              == on (job, instance) group_left () sum by (job, instance) (count_over_time(cgstat_exporter_build_info[5m]))
            )
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[5m]) > 0
            or
            # 4. A new exit has more than the scrapes before it had.
            cgstat_exited_refused_forks > 0
            and timestamp(cgstat_exited_refused_forks)
              == on (job, instance) group_left () max by (job, instance) (timestamp(cgstat_exporter_build_info))
            and on (job, instance, id) (
              cgstat_exited_refused_forks > min_over_time(cgstat_exited_refused_forks[6m])
              or
              sum by (job, instance, id) (count_over_time(cgstat_exited_refused_forks[6m]))
              < on (job, instance) group_left () sum by (job, instance) (count_over_time(cgstat_exporter_build_info[6m]))
            )
            unless on (job, instance, id) (
              max by (job, instance, id) (cgstat_exited_refused_forks)
              <= max by (job, instance, id) (max_over_time(cgstat_pids_refused_forks_total[10m]))
            )
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[6m]) > 0
            or
            # 5. Another cgroup has taken the path between two scrapes, and has a count of its own.
            (
              cgstat_pids_refused_forks_total > 0 and (
                container_start_time_seconds - 2 > min_over_time(container_start_time_seconds[10m])
                or container_start_time_seconds - 2 > min_over_time(cgstat_exited_start_time_seconds[7m])
              )
              or
              cgstat_exited_refused_forks > 0 and (
                cgstat_exited_start_time_seconds - 2 > min_over_time(container_start_time_seconds[10m])
                or cgstat_exited_start_time_seconds - 2 > min_over_time(cgstat_exited_start_time_seconds[7m])
              )
            )
            and on (job, instance) cgstat_exporter_build_info
            unless on (job, instance) changes(container_start_time_seconds{id="/"}[10m]) > 0
            unless on (job, instance) changes(process_start_time_seconds[10m]) > 0
            unless on (job, instance) max_over_time(cgstat_exporter_cgroups_omitted{reason=~"count|memory"}[10m]) > 0
            or
            # Where relabeling drops the exporter's own series, this stands in for clauses 2 to 5.
            (
              cgstat_pids_refused_forks_total > 0 and abs(time() - container_start_time_seconds) < 300
              unless last_over_time(cgstat_pids_refused_forks_total[15m] offset 5m)
              or max by (job, instance, id) (cgstat_exited_refused_forks) > 0 unless (
                max by (job, instance, id) (cgstat_exited_refused_forks)
                <= max by (job, instance, id) (max_over_time(cgstat_pids_refused_forks_total[10m]))
              )
            ) unless on (job, instance) last_over_time(cgstat_exporter_build_info[15m])
            or
            # A failed scrape does not end the alert, which the next scrape would begin again.
            ALERTS{alertname="CgroupForksRefused"} and on (job, instance) up == 0
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.workload $labels.pod $labels.id }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} hit a limit on processes and threads"

      - alert: ContainerRestarting
        # A container that is made anew under the same name keeps its alert.
        expr: max without (id) (increase(cgstat_container_auto_restarts_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps restarting"

      - alert: ContainerDown
        # It goes by name, so that it lasts through changes of state and a container made anew.
        # A pod's failed containers are left out: kubelet keeps them, and restarts under a new name.
        expr: |
          max by (job, instance, name, uid, user) (
            (
              cgstat_container_state{state=~"paused|restarting"}
              or
              # 143 is the code of a program that was asked to stop.
              cgstat_container_state{state=~"exited|dead",pod=""}
              unless on (job, instance, id) (cgstat_container_last_exit_code == 0 or cgstat_container_last_exit_code == 143)
              or
              cgstat_container_state{state="created",pod=""}
              and on (job, instance, id) cgstat_container_last_exit_reason{reason="error"}
            )
            # A host may keep hundreds that ended long ago, so it must have run, ended or been made lately.
            and on (job, instance, name, uid) (
              last_over_time(cgstat_container_state{state="running"}[1h])
              or cgstat_container_state and on (job, instance, id) changes(cgstat_container_last_exit_time_seconds[1h]) > 0
              or (
                cgstat_container_state
                and on (job, instance) last_over_time(cgstat_exporter_build_info[1h] offset 10m)
                unless on (job, instance, id) last_over_time(cgstat_container_state[1h] offset 10m)
              )
              # Once it has begun, it lasts until the container runs or is removed.
              or last_over_time(ALERTS{alertname="ContainerDown"}[1h])
            )
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}{{ with or $labels.user $labels.uid }} of {{ . }}{{ end }} is down"

      - alert: ContainerUnhealthy
        # Docker calls a paused container unhealthy, and ContainerDown has that one.
        expr: |
          container_health_state == 0
          unless on (job, instance, id) (
            cgstat_workload_info and on (job, instance, name, uid) cgstat_container_state{state="paused"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} does not pass its health check"

      - alert: ContainerHealthUnknown
        # It stays quiet where Docker is never asked, as in the shipped deployments.
        expr: |
          cgstat_exporter_missing{what="health"} == 1
          and on (job, instance) last_over_time(container_health_state[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost sight of health checks; its page at / says why"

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

      - alert: CgstatDegraded
        expr: cgstat_exporter_degraded == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} stays degraded ({{ $labels.reason }}); its log has the cause"

      - alert: CgstatErrors
        expr: rate(cgstat_exporter_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps meeting {{ $labels.kind }} errors; its log has them"
