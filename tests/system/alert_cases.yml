# Cases for `promtool test rules`. Each has series that must alert, and near misses that must not.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: an OOM kill alerts once, whenever in a cgroup's life it came
    interval: 1m
    input_series:
      - {series: 'container_oom_events_total{id="/running",name="web"}', values: 0x17 1x10}
      - {series: 'container_start_time_seconds{id="/running",name="web"}', values: 0x28}
      - {series: 'container_oom_events_total{id="/newborn",name="f00d",pod="db-0"}', values: _x18 1x10}
      - {series: 'container_start_time_seconds{id="/newborn",name="f00d",pod="db-0"}', values: _x18 1070x10}
      - {series: 'cgstat_exited_oom_kills{id="/never-scraped"}', values: _x18 1x4 stale}
      - {series: 'container_oom_events_total{id="/ended"}', values: 0x17 1 stale}
      - {series: 'cgstat_exited_oom_kills{id="/ended"}', values: _x19 1x4 stale}
      - {series: 'container_oom_events_total{id="/long-ago"}', values: 3x28}
      - {series: 'container_start_time_seconds{id="/long-ago"}', values: 0x28}
      - {series: 'container_oom_events_total{id="/redeployed"}', values: 2x18 stale}
      - {series: 'cgstat_exited_oom_kills{id="/redeployed"}', values: _x19 2x4 stale}
      - {series: 'cgstat_exited_oom_kills{id="/clean-exit"}', values: _x18 0x4 stale}
    alert_rule_test:
      - alertname: CgroupOomKilled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /running, name: web}
            exp_annotations: {summary: web lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /newborn, name: f00d, pod: db-0}
            exp_annotations: {summary: db-0 lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /never-scraped}
            exp_annotations: {summary: /never-scraped lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /ended}
            exp_annotations: {summary: /ended lost a process to the OOM killer}
      - {alertname: CgroupOomKilled, eval_time: 27m}

  - name: memory is near a limit only where there is one
    interval: 1m
    input_series:
      - {series: 'container_memory_working_set_bytes{id="/full"}', values: 95x15}
      - {series: 'container_spec_memory_limit_bytes{id="/full"}', values: 100x15}
      - {series: 'container_memory_working_set_bytes{id="/roomy"}', values: 85x15}
      - {series: 'container_spec_memory_limit_bytes{id="/roomy"}', values: 100x15}
      - {series: 'container_memory_working_set_bytes{id="/unlimited"}', values: 95x15}
      - {series: 'container_spec_memory_limit_bytes{id="/unlimited"}', values: 0x15}
    alert_rule_test:
      - {alertname: CgroupMemoryNearLimit, eval_time: 9m}
      - alertname: CgroupMemoryNearLimit
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, id: /full}
            exp_annotations: {summary: /full uses 95% of its memory limit}

  - name: a stall alerts for containers and services, not for their parents
    interval: 1m
    input_series:
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/c",image="i",name="web"}', values: 0+30x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/system.slice/a.service"}', values: 0+12x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/system.slice/b.service"}', values: 0+3x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/system.slice"}', values: 0+12x20}
    alert_rule_test:
      - alertname: CgroupMemoryStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /c, image: i, name: web}
            exp_annotations: {summary: web waits for memory 50% of the time}
          - exp_labels: {severity: warning, id: /system.slice/a.service}
            exp_annotations: {summary: /system.slice/a.service waits for memory 20% of the time}

  - name: throttling alerts when it is frequent, and not for an idle cgroup
    interval: 1m
    input_series:
      - {series: 'container_cpu_cfs_periods_total{id="/tight"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/tight"}', values: 0+300x20}
      - {series: 'container_cpu_cfs_periods_total{id="/loose"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/loose"}', values: 0+120x20}
      - {series: 'container_cpu_cfs_periods_total{id="/idle"}', values: 9x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/idle"}', values: 9x20}
    alert_rule_test:
      - alertname: CgroupCpuThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, id: /tight}
            exp_annotations: {summary: /tight runs out of CPU quota in 50% of its periods}

  - name: refused forks and restarts alert while they are recent
    interval: 1m
    input_series:
      - {series: 'cgstat_pids_refused_forks_total{id="/bomb"}', values: 0x17 7x2}
      - {series: 'cgstat_pids_refused_forks_total{id="/calm"}', values: 7x20}
      - {series: 'cgstat_container_restarts_total{id="/f00d",name="looping"}', values: 0x10 1 _ 2 _ 3 _ 4x3}
      - {series: 'cgstat_container_restarts_total{id="f00d",name="looping"}', values: _x10 1 _ 2 _ 3 _ 4}
      - {series: 'cgstat_container_restarts_total{name="once"}', values: 8x10 9x9}
    alert_rule_test:
      - alertname: CgroupForksRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /bomb}
            exp_annotations: {summary: /bomb hit a limit on processes and threads}
      - alertname: ContainerRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: looping}
            exp_annotations: {summary: Docker keeps restarting looping}

  - name: the exporter's own troubles alert when they last
    interval: 1m
    input_series:
      - {series: 'up{job="cgstat",instance="a"}', values: 0x20}
      - {series: 'up{job="cgstat",instance="b"}', values: 1x17 0x2}
      - {series: 'up{job="other",instance="c"}', values: 0x20}
      - {series: 'cgstat_exporter_unnamed_containers{instance="a"}', values: 4x20}
      - {series: 'cgstat_exporter_unnamed_containers{instance="b"}', values: 0x17 1x2}
      - {series: 'cgstat_exporter_cgroups_omitted{instance="a",reason="depth"}', values: 1x20}
      - {series: 'cgstat_exporter_cgroups_omitted{instance="b",reason="depth"}', values: 0x20}
      - {series: 'cgstat_exporter_errors_total{instance="a",kind="read"}', values: 0+1x20}
      - {series: 'cgstat_exporter_errors_total{instance="b",kind="read"}', values: 0x17 1x2}
    alert_rule_test:
      - alertname: CgstatDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: cgstat, instance: a}
            exp_annotations: {summary: "a cannot be scraped, so its other alerts cannot fire"}
      - alertname: CgstatContainersUnnamed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot name 4 containers; its page at / says why}
      - alertname: CgstatCgroupsOmitted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: depth}
            exp_annotations: {summary: a leaves out cgroups that pass its limit on depth}
      - alertname: CgstatErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: read}
            exp_annotations: {summary: a keeps meeting read errors; its log has them}
