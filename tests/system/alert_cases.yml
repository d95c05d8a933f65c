# Cases for `promtool test rules`. Each has series that must alert, and near misses that must not.
#
# ALERTS_FOR_STATE has a series for each label set of an alert, and its value changes whenever the
# alert begins anew. So `changes() + 1`, summed by id, is how often a cgroup has alerted.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 30s

tests:
  - name: an OOM kill alerts once, whenever in a workload's life it came
    interval: 1m
    input_series:
      - {series: cgstat_exporter_build_info, values: 1x40}

      - {series: 'cgstat_workload_info{id="/running",workload="web",user="ann"}', values: 1x40}
      - {series: 'container_oom_events_total{id="/running"}', values: 0x17 1x22}
      - {series: 'container_oom_events_total{id="/running/container"}', values: 0x40}

      - {series: 'cgstat_workload_info{id="/newborn",workload="shop/db-0/db"}', values: _x18 1x22}
      - {series: 'container_oom_events_total{id="/newborn"}', values: _x18 1x22}
      - {series: 'container_start_time_seconds{id="/newborn"}', values: _x18 1070x22}

      - {series: 'cgstat_workload_info{id="/dead",workload="dead"}', values: 1x22 stale}
      - {series: 'container_oom_events_total{id="/dead"}', values: 0x17 1x4 stale}
      - {series: 'container_start_time_seconds{id="/dead"}', values: 0x17 stale}
      - {series: 'cgstat_exited_oom_kills{id="/dead"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/dead"}', values: _x18 0x4 stale}

      - {series: 'cgstat_workload_info{id="/restarted",workload="restarted"}', values: 1x40}
      - {series: 'container_oom_events_total{id="/restarted"}', values: 0x17 1x22}
      - {series: 'container_start_time_seconds{id="/restarted"}', values: 0x17 stale _ 1190x20}
      - {series: 'cgstat_exited_oom_kills{id="/restarted"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/restarted"}', values: _x18 0x4 stale}

      - {series: 'cgstat_workload_info{id="/never-scraped",workload="42",user="bob"}', values: _x18 1x4 stale}
      - {series: 'container_oom_events_total{id="/never-scraped"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_oom_kills{id="/never-scraped"}', values: _x18 1x4 stale}

      - {series: 'container_oom_events_total{id="/plain"}', values: 0x17 1x22}
      - {series: 'container_oom_events_total{id="/plain-never-scraped"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_oom_kills{id="/plain-never-scraped"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/plain-never-scraped"}', values: _x18 1070x4 stale}
    alert_rule_test:
      - alertname: CgroupOomKilled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /running, workload: web, user: ann}
            exp_annotations: {summary: web of ann lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /newborn, workload: shop/db-0/db}
            exp_annotations: {summary: shop/db-0/db lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /dead, workload: dead}
            exp_annotations: {summary: dead lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /restarted, workload: restarted}
            exp_annotations: {summary: restarted lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /never-scraped, workload: "42", user: bob}
            exp_annotations: {summary: 42 of bob lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /plain}
            exp_annotations: {summary: /plain lost a process to the OOM killer}
          - exp_labels: {severity: warning, id: /plain-never-scraped}
            exp_annotations: {summary: /plain-never-scraped lost a process to the OOM killer}
      - {alertname: CgroupOomKilled, eval_time: 23m}
    promql_expr_test:
      - expr: &oom_alerts sum by (id) (changes(ALERTS_FOR_STATE{alertname="CgroupOomKilled"}[1h]) + 1)
        eval_time: 40m
        exp_samples:
          - {labels: '{id="/running"}', value: 1}
          - {labels: '{id="/newborn"}', value: 1}
          - {labels: '{id="/dead"}', value: 1}
          - {labels: '{id="/restarted"}', value: 1}
          - {labels: '{id="/never-scraped"}', value: 1}
          - {labels: '{id="/plain"}', value: 1}
          - {labels: '{id="/plain-never-scraped"}', value: 1}

  - name: a new OOM kill alerts although its path has had the same count before
    interval: 1m
    input_series:
      - {series: cgstat_exporter_build_info, values: 1x40}

      # A timer starts it every seven minutes, and it is killed at once.
      - {series: 'cgstat_workload_info{id="/timer",workload="t.service"}', values: _x10 1x4 stale _ 1x4 stale}
      - {series: 'container_oom_events_total{id="/timer"}', values: _x10 1x4 stale _ 1x4 stale}

      # Plain cgroups that are made again start at 0, before or after the kill.
      - {series: 'container_oom_events_total{id="/then-killed"}', values: 1x40}
      - {series: 'container_start_time_seconds{id="/then-killed"}', values: -900x17 1070x22}
      - {series: 'container_oom_events_total{id="/then-remade"}', values: 0x40}
      - {series: 'cgstat_exited_oom_kills{id="/then-remade"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/then-remade"}', values: _x18 1070x4 stale}
    promql_expr_test:
      - expr: *oom_alerts
        eval_time: 40m
        exp_samples:
          - {labels: '{id="/timer"}', value: 2}
          - {labels: '{id="/then-killed"}', value: 1}
          - {labels: '{id="/then-remade"}', value: 1}

  - name: an old OOM kill never alerts, and a failed scrape does not repeat a new one
    interval: 1m
    input_series:
      - {series: cgstat_exporter_build_info, values: 1x14 stale 1x24}

      - {series: 'cgstat_workload_info{id="/new",workload="new"}', values: 1x14 stale 1x24}
      - {series: 'container_oom_events_total{id="/new"}', values: 0x13 1 stale 1x24}

      - {series: 'cgstat_workload_info{id="/restarted",workload="restarted"}', values: 1x14 stale 1x24}
      - {series: 'container_oom_events_total{id="/restarted"}', values: 1x14 stale 1x24}
      - {series: 'container_start_time_seconds{id="/restarted"}', values: 0x14 stale 0 0 1070 1130x21}
      - {series: 'cgstat_exited_oom_kills{id="/restarted"}', values: _x18 1x4 0 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/restarted"}', values: _x18 0 1070x4 stale}

      - {series: 'cgstat_workload_info{id="/stopped",workload="stopped"}', values: 1x14 stale 1x6 stale}
      - {series: 'container_oom_events_total{id="/stopped"}', values: 2x14 stale 2x6 stale}
      - {series: 'cgstat_exited_oom_kills{id="/stopped"}', values: _x18 2x4 stale}

      - {series: 'cgstat_workload_info{id="/renamed",name="a",workload="a"}', values: 1x9}
      - {series: 'cgstat_workload_info{id="/renamed",name="b",workload="b"}', values: _x10 1x4 stale 1x24}
      - {series: 'container_oom_events_total{id="/renamed",name="a"}', values: 1x9}
      - {series: 'container_oom_events_total{id="/renamed",name="b"}', values: _x10 1x4 stale 1x24}

      # A restart of the exporter forgets the kills of earlier runs.
      - {series: 'cgstat_workload_info{id="/fallen",workload="fallen"}', values: 1x14 stale 1x24}
      - {series: 'container_oom_events_total{id="/fallen"}', values: 3x14 stale 1x24}

      - {series: 'container_oom_events_total{id="/plain"}', values: 3x14 stale 3x24}
      - {series: 'container_start_time_seconds{id="/plain"}', values: -900x14 stale -900x24}
      - {series: 'cgstat_workload_info{id="/clean",workload="clean"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_oom_kills{id="/clean"}', values: _x18 0x4 stale}
    promql_expr_test:
      - {expr: *oom_alerts, eval_time: 40m, exp_samples: [{labels: '{id="/new"}', value: 1}]}

  - name: scrapes that are two minutes apart tell a kill from a clean stop
    interval: 2m
    input_series:
      - {series: cgstat_exporter_build_info, values: 1x20}
      - {series: 'cgstat_workload_info{id="/stopped",workload="stopped"}', values: 1x12 stale}
      - {series: 'container_oom_events_total{id="/stopped"}', values: 1x12 stale}
      - {series: 'cgstat_exited_oom_kills{id="/stopped"}', values: _x10 1x2 stale}
      - {series: 'cgstat_workload_info{id="/dead",workload="dead"}', values: 1x12 stale}
      - {series: 'container_oom_events_total{id="/dead"}', values: 0x9 1x2 stale}
      - {series: 'cgstat_workload_info{id="/never-scraped",workload="brief"}', values: _x10 1x1 stale}
      - {series: 'container_oom_events_total{id="/never-scraped"}', values: _x10 1x1 stale}
    promql_expr_test:
      - expr: *oom_alerts
        eval_time: 40m
        exp_samples: [{labels: '{id="/dead"}', value: 1}, {labels: '{id="/never-scraped"}', value: 1}]

  - name: an old OOM kill stays quiet if only its own series are kept
    interval: 2m
    input_series:
      - {series: 'container_oom_events_total{id="/stopped"}', values: 1x9 stale}
      - {series: 'cgstat_exited_oom_kills{id="/stopped"}', values: _x10 1x2 stale}
      - {series: 'container_oom_events_total{id="/jumped"}', values: 1x20}
      - {series: 'container_start_time_seconds{id="/jumped"}', values: -900x9 1190x10}
      - {series: 'container_oom_events_total{id="/killed"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: *oom_alerts, eval_time: 40m, exp_samples: [{labels: '{id="/killed"}', value: 1}]}

  - name: two label sets of one id break no rule, and alert once
    interval: 1m
    input_series:
      # Without a staleness marker, the old series stay visible for five minutes.
      - {series: cgstat_exporter_build_info, values: 1x40}
      - {series: 'cgstat_workload_info{id="/c",name="a",workload="a"}', values: 1x17}
      - {series: 'cgstat_workload_info{id="/c",name="b",workload="b"}', values: _x18 1x22}
      - {series: 'container_oom_events_total{id="/c",name="a"}', values: 0x17}
      - {series: 'container_oom_events_total{id="/c",name="b"}', values: _x18 1x22}
      - {series: 'cgstat_pids_refused_forks_total{id="/c",name="a"}', values: 0x17}
      - {series: 'cgstat_pids_refused_forks_total{id="/c",name="b"}', values: _x18 0 5x21}
      - {series: 'container_memory_working_set_bytes{id="/c",name="a"}', values: 95x17}
      - {series: 'container_memory_working_set_bytes{id="/c",name="b"}', values: _x18 95x22}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/c",name="a"}', values: 100x17}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/c",name="b"}', values: _x18 100x22}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/c",name="a"}', values: 0+30x17}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/c",name="b"}', values: _x18 540+30x22}
      - {series: 'container_cpu_cfs_periods_total{id="/c",name="a"}', values: 0+600x17}
      - {series: 'container_cpu_cfs_periods_total{id="/c",name="b"}', values: _x18 10800+600x22}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/c",name="a"}', values: 0+300x17}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/c",name="b"}', values: _x18 5400+300x22}
    promql_expr_test:
      - {expr: *oom_alerts, eval_time: 40m, exp_samples: [{labels: '{id="/c"}', value: 1}]}
      - expr: count by (alertname, workload) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CgroupOomKilled",workload="b"}', value: 1}
          - {labels: '{alertname="CgroupForksRefused",workload="b"}', value: 1}
          - {labels: '{alertname="CgroupMemoryNearLimit",workload="a"}', value: 1}
          - {labels: '{alertname="CgroupMemoryStalled",workload="a"}', value: 1}
          - {labels: '{alertname="CgroupCpuThrottled",workload="a"}', value: 1}

  - name: memory is near a limit once for each workload, wherever that limit is set
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/crun.scope",workload="web"}', values: 1x15}
      - {series: 'container_memory_working_set_bytes{id="/crun.scope"}', values: 95x15}
      - {series: 'container_spec_memory_limit_bytes{id="/crun.scope"}', values: 100x15}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/crun.scope"}', values: 100x15}
      - {series: 'container_memory_working_set_bytes{id="/crun.scope/container"}', values: 95x15}
      - {series: 'container_spec_memory_limit_bytes{id="/crun.scope/container"}', values: 100x15}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/crun.scope/container"}', values: 100x15}

      - {series: 'container_memory_working_set_bytes{id="/web.service"}', values: 93x15}
      - {series: 'container_spec_memory_limit_bytes{id="/web.service"}', values: 100x15}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/web.service"}', values: 100x15}
      - {series: 'cgstat_workload_info{id="/web.service/payload",workload="web",user="ann"}', values: 1x15}
      - {series: 'container_memory_working_set_bytes{id="/web.service/payload"}', values: 92x15}
      - {series: 'container_spec_memory_limit_bytes{id="/web.service/payload"}', values: 0x15}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/web.service/payload"}', values: 100x15}

      - {series: 'cgstat_workload_info{id="/roomy",workload="roomy"}', values: 1x15}
      - {series: 'container_memory_working_set_bytes{id="/roomy"}', values: 85x15}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/roomy"}', values: 100x15}
      - {series: 'cgstat_workload_info{id="/unlimited",workload="unlimited"}', values: 1x15}
      - {series: 'container_memory_working_set_bytes{id="/unlimited"}', values: 95x15}
      - {series: 'container_spec_memory_limit_bytes{id="/unlimited"}', values: 0x15}
    alert_rule_test:
      - {alertname: CgroupMemoryNearLimit, eval_time: 9m}
      - alertname: CgroupMemoryNearLimit
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, id: /crun.scope, workload: web}
            exp_annotations: {summary: web uses 95% of its memory limit}
          - exp_labels: {severity: warning, id: /web.service/payload, workload: web, user: ann}
            exp_annotations: {summary: web of ann uses 92% of its memory limit}

  - name: a stall alerts for workloads, not for what is around or inside them
    interval: 1m
    input_series:
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/user@1000.service"}', values: 0+30x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/user@1000.service/web.service"}', values: 0+30x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/user@1000.service/web.service/c"}', values: 0+30x20}
      - {series: 'cgstat_workload_info{id="/user@1000.service/web.service/c",workload="web",user="ann"}', values: 1x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/a.service"}', values: 0+12x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/a.service/inner.service"}', values: 0+12x20}
      - {series: 'cgstat_workload_info{id="/a.service",workload="a.service"}', values: 1x20}
      - {series: 'container_pressure_memory_stalled_seconds_total{id="/b.service"}', values: 0+3x20}
      - {series: 'cgstat_workload_info{id="/b.service",workload="b.service"}', values: 1x20}
    alert_rule_test:
      - alertname: CgroupMemoryStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /user@1000.service/web.service/c, workload: web, user: ann}
            exp_annotations: {summary: web of ann waits for memory 50% of the time}
          - exp_labels: {severity: warning, id: /a.service, workload: a.service}
            exp_annotations: {summary: a.service waits for memory 20% of the time}

  - name: throttling alerts once for each workload when it is frequent, and not for an idle one
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/crun.scope",kind="container",workload="web"}', values: 1x20}
      - {series: 'container_cpu_cfs_periods_total{id="/crun.scope"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/crun.scope"}', values: 0+300x20}
      - {series: 'container_cpu_cfs_periods_total{id="/crun.scope/container"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/crun.scope/container"}', values: 0+300x20}

      - {series: 'cgstat_workload_info{id="/web.service/c",kind="container",workload="web",user="ann"}', values: 1x20}
      - {series: 'container_cpu_cfs_periods_total{id="/web.service"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/web.service"}', values: 0+240x20}

      - {series: 'cgstat_workload_info{id="/both.service/c",kind="container",workload="both"}', values: 1x20}
      - {series: 'container_cpu_cfs_periods_total{id="/both.service"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/both.service"}', values: 0+360x20}
      - {series: 'container_cpu_cfs_periods_total{id="/both.service/c"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/both.service/c"}', values: 0+180x20}

      - {series: 'cgstat_workload_info{id="/loose",workload="loose"}', values: 1x20}
      - {series: 'container_cpu_cfs_periods_total{id="/loose"}', values: 0+600x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/loose"}', values: 0+120x20}
      - {series: 'cgstat_workload_info{id="/idle",workload="idle"}', values: 1x20}
      - {series: 'container_cpu_cfs_periods_total{id="/idle"}', values: 9x20}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/idle"}', values: 9x20}
    alert_rule_test:
      - alertname: CgroupCpuThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, id: /crun.scope, kind: container, workload: web}
            exp_annotations: {summary: web runs out of CPU quota in 50% of its periods}
          - exp_labels: {severity: info, id: /web.service/c, kind: container, workload: web, user: ann}
            exp_annotations: {summary: web of ann runs out of CPU quota in 40% of its periods}
          - exp_labels: {severity: info, id: /both.service/c, kind: container, workload: both}
            exp_annotations: {summary: both runs out of CPU quota in 60% of its periods}

  - name: a refused fork alerts once, on a slice and after a workload's end too
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/bomb",workload="bomb",user="ann"}', values: 1x40}
      - {series: 'cgstat_pids_refused_forks_total{id="/bomb"}', values: 0x17 7x22}
      - {series: 'cgstat_pids_refused_forks_total{id="/bomb/container"}', values: 0x40}
      - {series: 'cgstat_pids_refused_forks_total{id="/user.slice"}', values: 0x17 1x22}

      - {series: 'cgstat_workload_info{id="/newborn",workload="newborn"}', values: _x18 1x22}
      - {series: 'cgstat_pids_refused_forks_total{id="/newborn"}', values: _x18 1x22}
      - {series: 'container_start_time_seconds{id="/newborn"}', values: _x18 1070x22}

      - {series: 'cgstat_workload_info{id="/then-ended",workload="then-ended"}', values: 1x23 stale}
      - {series: 'cgstat_pids_refused_forks_total{id="/then-ended"}', values: 0x17 2 stale}
      - {series: 'cgstat_exited_refused_forks{id="/then-ended"}', values: _x19 2x4 stale}

      - {series: 'cgstat_workload_info{id="/at-the-end",workload="at-the-end"}', values: 1x22 stale}
      - {series: 'cgstat_pids_refused_forks_total{id="/at-the-end"}', values: 4x17 stale}
      - {series: 'cgstat_exited_refused_forks{id="/at-the-end"}', values: _x18 5x4 stale}

      - {series: 'cgstat_workload_info{id="/never-scraped",workload="brief"}', values: _x18 1x4 stale}
      - {series: 'cgstat_exited_refused_forks{id="/never-scraped"}', values: _x18 1x4 stale}

      - {series: 'cgstat_pids_refused_forks_total{id="/calm"}', values: 7x40}
      - {series: 'cgstat_workload_info{id="/stopped",workload="stopped"}', values: 1x22 stale}
      - {series: 'cgstat_pids_refused_forks_total{id="/stopped"}', values: 7x17 stale}
      - {series: 'cgstat_exited_refused_forks{id="/stopped"}', values: _x18 7x4 stale}
      - {series: 'cgstat_workload_info{id="/restarted",workload="restarted"}', values: 1x40}
      - {series: 'cgstat_pids_refused_forks_total{id="/restarted"}', values: 7x17 0x22}
      - {series: 'container_start_time_seconds{id="/restarted"}', values: -900x17 1070x22}
      - {series: 'cgstat_exited_refused_forks{id="/restarted"}', values: _x18 7x4 stale}
      - {series: 'cgstat_exited_start_time_seconds{id="/restarted"}', values: _x18 -900x4 stale}
    alert_rule_test:
      - alertname: CgroupForksRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, id: /bomb, workload: bomb, user: ann}
            exp_annotations: {summary: bomb of ann hit a limit on processes and threads}
          - exp_labels: {severity: warning, id: /user.slice}
            exp_annotations: {summary: /user.slice hit a limit on processes and threads}
          - exp_labels: {severity: warning, id: /newborn, workload: newborn}
            exp_annotations: {summary: newborn hit a limit on processes and threads}
          - exp_labels: {severity: warning, id: /then-ended, workload: then-ended}
            exp_annotations: {summary: then-ended hit a limit on processes and threads}
          - exp_labels: {severity: warning, id: /at-the-end, workload: at-the-end}
            exp_annotations: {summary: at-the-end hit a limit on processes and threads}
          - exp_labels: {severity: warning, id: /never-scraped, workload: brief}
            exp_annotations: {summary: brief hit a limit on processes and threads}
      - {alertname: CgroupForksRefused, eval_time: 24m}
    promql_expr_test:
      - expr: sum by (id) (changes(ALERTS_FOR_STATE{alertname="CgroupForksRefused"}[1h]) + 1)
        eval_time: 40m
        exp_samples:
          - {labels: '{id="/bomb"}', value: 1}
          - {labels: '{id="/user.slice"}', value: 1}
          - {labels: '{id="/newborn"}', value: 1}
          - {labels: '{id="/then-ended"}', value: 1}
          - {labels: '{id="/at-the-end"}', value: 1}
          - {labels: '{id="/never-scraped"}', value: 1}

  - name: restarts alert while they are recent
    interval: 1m
    input_series:
      - {series: 'cgstat_container_auto_restarts_total{id="f00d",name="looping"}', values: 0x10 1 1 2 2 3 3 4x3}
      - {series: 'cgstat_container_auto_restarts_total{name="once"}', values: 8x10 9x9}
    alert_rule_test:
      - alertname: ContainerRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: looping}
            exp_annotations: {summary: looping keeps restarting}

  - name: a container is down if it stopped badly in sight, and until it runs or is removed
    interval: 1m
    input_series:
      - {series: cgstat_exporter_build_info, values: 1x150}

      - {series: 'cgstat_container_state{id="1",name="crashed",user="ann",state="running"}', values: 1x19 stale}
      - {series: 'cgstat_container_state{id="1",name="crashed",user="ann",state="exited"}', values: _x20 1x130}
      - {series: 'cgstat_container_last_exit_code{id="1",name="crashed"}', values: _x20 137x130}
      # Another user's container of that name is well, and a third's ended long ago.
      - {series: 'cgstat_container_state{id="1b",name="crashed",state="running"}', values: 1x150}
      - {series: 'cgstat_container_state{id="1c",name="crashed",uid="7",state="exited"}', values: 1x150}

      - {series: 'cgstat_container_state{id="2",name="paused",state="running"}', values: 1x19 stale _x19 1x110}
      - {series: 'cgstat_container_state{id="2",name="paused",state="paused"}', values: _x20 1x19 stale}
      - {series: 'cgstat_container_last_exit_code{id="2",name="paused"}', values: 0x150}

      - {series: 'cgstat_container_state{id="3",name="no-program",state="created"}', values: _x20 1x19 stale}
      - {series: 'cgstat_container_last_exit_reason{id="3",name="no-program",reason="error"}', values: _x20 1x19 stale}

      # It was started again, and ended before a scrape.
      - {series: 'cgstat_container_state{id="4",name="rerun",state="exited"}', values: 1x39 stale}
      - {series: 'cgstat_container_last_exit_code{id="4",name="rerun"}', values: 1x39 stale}
      - {series: 'cgstat_container_last_exit_time_seconds{id="4",name="rerun"}', values: -9000x19 1190x19 stale}

      # The host rebooted, which leaves no exit code.
      - {series: 'cgstat_container_state{id="5",name="lost",state="running"}', values: 1x9 stale}
      - {series: 'cgstat_container_state{id="5",name="lost",state="exited"}', values: _x20 1x19 stale}

      - {series: 'cgstat_container_state{id="6",name="completed",state="running"}', values: 1x19 stale}
      - {series: 'cgstat_container_state{id="6",name="completed",state="exited"}', values: _x20 1x130}
      - {series: 'cgstat_container_last_exit_code{id="6",name="completed"}', values: _x20 0x130}
      - {series: 'cgstat_container_state{id="7",name="stopped",state="running"}', values: 1x19 stale}
      - {series: 'cgstat_container_state{id="7",name="stopped",state="exited"}', values: _x20 1x130}
      - {series: 'cgstat_container_last_exit_code{id="7",name="stopped"}', values: _x20 143x130}
      - {series: 'cgstat_container_state{id="8",name="never-started",state="created"}', values: _x20 1x130}
      - {series: 'cgstat_container_state{id="9",name="long-ago",state="exited"}', values: 1x150}
      - {series: 'cgstat_container_last_exit_code{id="9",name="long-ago"}', values: 1x150}
      - {series: 'cgstat_container_last_exit_time_seconds{id="9",name="long-ago"}', values: -9000x150}
      - {series: 'cgstat_container_state{id="10",name="briefly",state="running"}', values: 1x26 stale _x3 1x120}
      - {series: 'cgstat_container_state{id="10",name="briefly",state="restarting"}', values: _x27 1x3 stale}
      # It failed, and another of its name has taken its place.
      - {series: 'cgstat_container_state{id="11",name="replaced",state="running"}', values: 1x19 stale}
      - {series: 'cgstat_container_state{id="11",name="replaced",state="exited"}', values: _x20 1 stale}
      - {series: 'cgstat_container_state{id="12",name="replaced",state="running"}', values: _x21 1x129}
      # Under cri-dockerd, kubelet restarts a container under a new name and keeps the failed one.
      - {series: 'cgstat_container_state{id="13",name="k8s_web_0",pod="web",state="running"}', values: 1x19 stale}
      - {series: 'cgstat_container_state{id="13",name="k8s_web_0",pod="web",state="exited"}', values: _x20 1x130}
      - {series: 'cgstat_container_last_exit_code{id="13",name="k8s_web_0",pod="web"}', values: _x20 1x130}
      - {series: 'cgstat_container_state{id="14",name="k8s_web_1",pod="web",state="running"}', values: _x21 1x129}
      - {series: 'cgstat_container_state{id="15",name="k8s_db_0",pod="db",state="created"}', values: _x20 1x130}
      - {series: 'cgstat_container_last_exit_reason{id="15",name="k8s_db_0",pod="db",reason="error"}', values: _x20 1x130}
    alert_rule_test:
      - {alertname: ContainerDown, eval_time: 19m}
      - alertname: ContainerDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: crashed, user: ann}
            exp_annotations: {summary: crashed of ann is down}
          - exp_labels: {severity: warning, name: paused}
            exp_annotations: {summary: paused is down}
          - exp_labels: {severity: warning, name: no-program}
            exp_annotations: {summary: no-program is down}
          - exp_labels: {severity: warning, name: rerun}
            exp_annotations: {summary: rerun is down}
          - exp_labels: {severity: warning, name: lost}
            exp_annotations: {summary: lost is down}
      - alertname: ContainerDown
        eval_time: 150m
        exp_alerts:
          - exp_labels: {severity: warning, name: crashed, user: ann}
            exp_annotations: {summary: crashed of ann is down}

  - name: health alerts when it stays bad, or is lost
    interval: 1m
    input_series:
      - {series: 'container_health_state{instance="a",name="ill"}', values: 1x9 0x10}
      - {series: 'container_health_state{instance="a",name="well"}', values: 1x20}
      - {series: 'container_health_state{instance="a",name="unchecked"}', values: -1x20}
      - {series: 'container_health_state{instance="a",name="starting"}', values: _x17 0x3}
      - {series: 'container_health_state{instance="a",id="/p",name="paused"}', values: 0x20}
      - {series: 'cgstat_workload_info{instance="a",id="/p",name="paused"}', values: 1x20}
      # Another user's container has the name of the one that is ill.
      - {series: 'cgstat_container_state{instance="a",name="ill",uid="7",state="paused"}', values: 1x20}
      - {series: 'cgstat_workload_info{instance="a",id="/7",name="ill",uid="7"}', values: 1x20}
      - {series: 'cgstat_container_state{instance="a",name="paused",state="paused"}', values: 1x20}
      - {series: 'cgstat_exporter_missing{instance="a",what="health"}', values: 0x20}
      - {series: 'cgstat_exporter_missing{instance="a",what="sizes"}', values: 1x20}
      - {series: 'container_health_state{instance="hung",name="well"}', values: 1x9 stale}
      - {series: 'cgstat_exporter_missing{instance="hung",what="health"}', values: 0x9 1x10}
      - {series: 'cgstat_exporter_missing{instance="never-asked",what="health"}', values: 1x20}
    alert_rule_test:
      - alertname: ContainerUnhealthy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, name: ill}
            exp_annotations: {summary: ill does not pass its health check}
      - alertname: ContainerHealthUnknown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hung, what: health}
            exp_annotations: {summary: hung has lost sight of health checks; its page at / says why}

  - name: a workload is starved if it stalls, and no quota on it or above it is the cause
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/docker/starved",workload="starved"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/starved"}', values: 0+45x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/starved/container"}', values: 0+45x30}

      # It has a quota, which it seldom gets to use up.
      - {series: 'cgstat_workload_info{id="/docker/both",workload="both",user="ann"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/both"}', values: 0+45x30}
      - {series: 'container_cpu_cfs_periods_total{id="/docker/both"}', values: 0+600x30}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/docker/both"}', values: 0+6x30}

      - {series: 'cgstat_workload_info{id="/docker/throttled",workload="throttled"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/throttled"}', values: 0+57x30}
      - {series: 'container_cpu_cfs_periods_total{id="/docker/throttled"}', values: 0+600x30}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/docker/throttled"}', values: 0+594x30}

      - {series: 'container_cpu_cfs_periods_total{id="/user.slice/capped.slice"}', values: 0+600x30}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/user.slice/capped.slice"}', values: 0+594x30}
      - {series: 'cgstat_workload_info{id="/user.slice/capped.slice/a",workload="child"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/user.slice/capped.slice/a"}', values: 0+57x30}
      - {series: 'cgstat_workload_info{id="/user.slice/capped.slice/b/c/d/e",workload="quadlet"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/user.slice/capped.slice/b/c/d/e"}', values: 0+57x30}

      - {series: 'cgstat_workload_info{id="/user.slice/capped.slice/idle",workload="idle"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/user.slice/capped.slice/idle"}', values: 0x30}

      # Its threads wait only for each other.
      - {series: 'cgstat_workload_info{id="/docker/hog",workload="hog"}', values: 1x30}
      - {series: 'container_pressure_cpu_waiting_seconds_total{id="/docker/hog"}', values: 0+59x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/hog"}', values: 0+3x30}

      - {series: 'cgstat_workload_info{id="/docker/lately",workload="lately"}', values: 1x30}
      - {series: 'container_pressure_cpu_stalled_seconds_total{id="/docker/lately"}', values: 0x20 45+45x9}
    alert_rule_test:
      - alertname: CgroupCpuStarved
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, id: /docker/starved, workload: starved}
            exp_annotations: {summary: starved waits for a CPU that others hold 75% of the time}
          - exp_labels: {severity: warning, id: /docker/both, workload: both, user: ann}
            exp_annotations: {summary: both of ann waits for a CPU that others hold 75% of the time}
      - alertname: CgroupCpuThrottled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, id: /docker/throttled, workload: throttled}
            exp_annotations: {summary: throttled runs out of CPU quota in 99% of its periods}
          - exp_labels: {severity: info, id: /user.slice/capped.slice/a, workload: child}
            exp_annotations: {summary: child runs out of CPU quota in 99% of its periods}
          - exp_labels: {severity: info, id: /user.slice/capped.slice/b/c/d/e, workload: quadlet}
            exp_annotations: {summary: quadlet runs out of CPU quota in 99% of its periods}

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
      - {series: 'cgstat_exporter_degraded{instance="a",reason="watches"}', values: 1x20}
      - {series: 'cgstat_exporter_degraded{instance="a",reason="memory"}', values: 0x20}
      - {series: 'cgstat_exporter_degraded{instance="b",reason="watches"}', values: 1x9 0 1x9}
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
      - alertname: CgstatDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: watches}
            exp_annotations: {summary: a stays degraded (watches); its log has the cause}
      - alertname: CgstatErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: read}
            exp_annotations: {summary: a keeps meeting read errors; its log has them}
