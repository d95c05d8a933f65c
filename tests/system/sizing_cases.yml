# Cases for `promtool test rules`. Sizes are multiples of 1048576, so that the MiB come out whole.
rule_files: [../../deploy/prometheus/sizing.yml]
evaluation_interval: 2m

tests:
  - name: memory goes by the highest peak of a name on a host, and of one user
    interval: 1m
    input_series:
      # It had 80 MiB for one scrape, and was then made anew.
      - {series: 'cgstat_workload_info{instance="a",id="/old",kind="container",workload="web",image="1"}', values: 1x14 stale}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="a",id="/old"}', values: 8388608x2 83886080 8388608x10 stale}
      - {series: 'cgstat_workload_info{instance="a",id="/new",kind="container",workload="web",image="2"}', values: _x10 1x30}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="a",id="/new"}', values: _x10 8388608x30}

      - {series: 'cgstat_workload_info{instance="b",id="/new",kind="container",workload="web"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="b",id="/new"}', values: 8388608x40}
      - {series: 'cgstat_workload_info{instance="a",id="/ann",kind="container",workload="web",user="ann"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="a",id="/ann"}', values: 8388609x40}

      - {series: 'cgstat_workload_info{instance="a",id="/cron",kind="service",workload="cron.service"}', values: 1x4 stale}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="a",id="/cron"}', values: 4194304x4 stale}
      - {series: 'cgstat_workload_info{instance="a",id="/job",kind="slurm_job",workload="7"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{instance="a",id="/job"}', values: 4194304x40}
    promql_expr_test:
      - expr: workload:cgstat_memory_suggested_limit_bytes:max7d / 2^20
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="a",kind="container",workload="web",basis="peak"}', value: 116}
          - {labels: '{instance="b",kind="container",workload="web",basis="peak"}', value: 26}
          - {labels: '{instance="a",kind="container",workload="web",user="ann",basis="peak"}', value: 27}
          - {labels: '{instance="a",kind="service",workload="cron.service",basis="peak"}', value: 21}

  - name: a rename does not stop the rules
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/a",name="old",workload="old"}', values: 1x5}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/a",name="old"}', values: 4194304x5}
      - {series: 'cgstat_cpu_peak_cores{id="/a",name="old"}', values: 2x5}
      - {series: 'cgstat_workload_info{id="/a",name="new",workload="new"}', values: _x6 1x5}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/a",name="new"}', values: _x6 4194304x5}
      - {series: 'cgstat_cpu_peak_cores{id="/a",name="new"}', values: _x6 2x5}
    promql_expr_test:
      - expr: count({__name__=~"workload:.*:max7d",workload="new"})
        eval_time: 6m
        exp_samples: [{labels: "{}", value: 2}]

  - name: a kill shows a demand that no peak caught
    interval: 1m
    input_series:
      # Each has peaks of 40 MiB. Those with a limit of their own have 100 MiB.
      - {series: 'cgstat_workload_info{id="/child",workload="child"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/child"}', values: 41943040x40}
      - {series: 'container_oom_events_total{id="/child"}', values: 0x9 1x30}
      - {series: 'container_memory_max_usage_bytes{id="/child"}', values: 41943040x9 104857600x30}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/child"}', values: 104857600x40}

      - {series: 'cgstat_workload_info{id="/restarted",workload="restarted"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/restarted"}', values: 41943040x40}
      - {series: 'container_memory_max_usage_bytes{id="/restarted"}', values: 41943040x40}
      - {series: 'cgstat_exited_oom_kills{id="/restarted"}', values: _x10 1x4 stale}
      - {series: 'cgstat_exited_memory_peak_bytes{id="/restarted"}', values: _x10 104857600x4 stale}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/restarted"}', values: 104857600x40}

      - {series: 'cgstat_workload_info{id="/newborn",workload="newborn"}', values: _x10 1x30}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/newborn"}', values: _x10 41943040x30}
      - {series: 'container_oom_events_total{id="/newborn"}', values: _x10 1x30}
      - {series: 'container_start_time_seconds{id="/newborn"}', values: _x10 590x30}
      - {series: 'container_memory_max_usage_bytes{id="/newborn"}', values: _x10 104857600x30}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/newborn"}', values: _x10 104857600x30}

      - {series: 'cgstat_workload_info{id="/old-kernel",workload="old-kernel"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/old-kernel"}', values: 41943040x40}
      - {series: 'container_oom_events_total{id="/old-kernel"}', values: 0x9 1x30}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/old-kernel"}', values: 104857600x40}

      # Its slice of 10 GiB ran out.
      - {series: 'cgstat_workload_info{id="/bystander",workload="bystander"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/bystander"}', values: 41943040x40}
      - {series: 'container_oom_events_total{id="/bystander"}', values: 0x9 1x30}
      - {series: 'container_memory_max_usage_bytes{id="/bystander"}', values: 41943040x40}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/bystander"}', values: 10737418240x40}

      # It has no limit and 20 GiB of page cache, and the host ran out.
      - {series: 'cgstat_workload_info{id="/unlimited",workload="unlimited"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/unlimited"}', values: 41943040x40}
      - {series: 'container_oom_events_total{id="/unlimited"}', values: 0x9 1x30}
      - {series: 'container_memory_max_usage_bytes{id="/unlimited"}', values: 21474836480x40}

      # Its kill was long ago, and page cache fills its limit.
      - {series: 'cgstat_workload_info{id="/long-ago",workload="long-ago"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/long-ago"}', values: 41943040x40}
      - {series: 'container_oom_events_total{id="/long-ago"}', values: 3x40}
      - {series: 'container_start_time_seconds{id="/long-ago"}', values: -9000x40}
      - {series: 'container_memory_max_usage_bytes{id="/long-ago"}', values: 104857600x40}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/long-ago"}', values: 104857600x40}

      # It was given more, and has shown what it needs.
      - {series: 'cgstat_workload_info{id="/raised",workload="raised"}', values: 1x40}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/raised"}', values: 41943040x19 209715200x20}
      - {series: 'container_oom_events_total{id="/raised"}', values: 0x9 1x30}
      - {series: 'container_memory_max_usage_bytes{id="/raised"}', values: 104857600x19 419430400x20}
      - {series: 'cgstat_memory_effective_limit_bytes{id="/raised"}', values: 104857600x19 419430400x20}
    promql_expr_test:
      - expr: workload:cgstat_memory_suggested_limit_bytes:max7d / 2^20
        eval_time: 40m
        exp_samples:
          - {labels: '{workload="child",basis="oom_kill"}', value: 166}
          - {labels: '{workload="restarted",basis="oom_kill"}', value: 166}
          - {labels: '{workload="newborn",basis="oom_kill"}', value: 166}
          - {labels: '{workload="old-kernel",basis="oom_kill"}', value: 166}
          - {labels: '{workload="bystander",basis="peak"}', value: 66}
          - {labels: '{workload="unlimited",basis="peak"}', value: 66}
          - {labels: '{workload="long-ago",basis="peak"}', value: 66}
          - {labels: '{workload="raised",basis="peak"}', value: 266}

  - name: a quota that was reached hides the demand for CPU
    interval: 1m
    input_series:
      - {series: 'cgstat_workload_info{id="/idle",workload="idle"}', values: 1x40}
      - {series: 'cgstat_cpu_peak_cores{id="/idle"}', values: 0x40}

      - {series: 'cgstat_workload_info{id="/roomy",workload="roomy"}', values: 1x40}
      - {series: 'cgstat_cpu_peak_cores{id="/roomy"}', values: 0.1x8 1.5 0.1x30}
      - {series: 'cgstat_cpu_effective_quota_cores{id="/roomy"}', values: 4x40}
      - {series: 'container_cpu_cfs_periods_total{id="/roomy"}', values: 0+600x40}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/roomy"}', values: 0+6x40}

      # Its threads use up the quota of many periods, but never for a whole second.
      - {series: 'cgstat_workload_info{id="/bursty",workload="bursty"}', values: 1x40}
      - {series: 'cgstat_cpu_peak_cores{id="/bursty"}', values: 0.5x40}
      - {series: 'cgstat_cpu_effective_quota_cores{id="/bursty"}', values: 1x40}
      - {series: 'container_cpu_cfs_periods_total{id="/bursty"}', values: 0+600x40}
      - {series: 'container_cpu_cfs_throttled_periods_total{id="/bursty"}', values: 0+200x40}

      # The quota is on the service around it.
      - {series: 'cgstat_workload_info{id="/a.service/quadlet",workload="quadlet"}', values: 1x40}
      - {series: 'cgstat_cpu_peak_cores{id="/a.service/quadlet"}', values: 0.1x8 0.49 0.1x30}
      - {series: 'cgstat_cpu_effective_quota_cores{id="/a.service/quadlet"}', values: 0.5x40}
    promql_expr_test:
      - expr: workload:cgstat_cpu_suggested_limit_cores:max7d + 0
        eval_time: 40m
        exp_samples:
          - {labels: '{workload="idle",basis="peak"}', value: 0.1}
          - {labels: '{workload="roomy",basis="peak"}', value: 1.9}
          - {labels: '{workload="bursty",basis="throttling"}', value: 2}
          - {labels: '{workload="quadlet",basis="throttling"}', value: 1}

  - name: a peak counts for a week
    interval: 1d
    input_series:
      - {series: 'cgstat_workload_info{id="/a",workload="a"}', values: 1x8}
      - {series: 'cgstat_memory_unreclaimable_peak_bytes{id="/a"}', values: 83886080 8388608x7}
      - {series: 'cgstat_cpu_peak_cores{id="/a"}', values: 4 2x7}
    promql_expr_test:
      - expr: workload:cgstat_memory_suggested_limit_bytes:max7d / 2^20 + workload:cgstat_cpu_suggested_limit_cores:max7d
        eval_time: 6d23h
        exp_samples: [{labels: '{workload="a",basis="peak"}', value: 121}]
      - expr: workload:cgstat_memory_suggested_limit_bytes:max7d / 2^20 + workload:cgstat_cpu_suggested_limit_cores:max7d
        eval_time: 7d1h
        exp_samples: [{labels: '{workload="a",basis="peak"}', value: 28.5}]
