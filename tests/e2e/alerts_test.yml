rule_files:
  - ../../deploy/prometheus/alerts.yml
tests:
  - name: all is well
    interval: 1m
    input_series:
      - {series: 'up{job="sandfleet"}', values: 1x60}
      - {series: 'sandfleet_ledger_writable', values: 1x60}
      - {series: 'sandfleet_config_reload_ok', values: 1x60}
      - {series: 'sandfleet_pool_failing{template="a",backend="local"}', values: 0x60}
      - {series: 'sandfleet_pool_target{template="a",backend="local"}', values: 8x60}
      - {series: 'sandfleet_pool_hit_target{template="a",backend="local"}', values: 0.99x60}
      - {series: 'sandfleet_pool_short_of_room{template="a",backend="local"}', values: 0x60}
      - {series: 'sandfleet_refusals_total{code="invalid_field"}', values: 0+60x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="ok",warm="true"}', values: 0+100x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="ok",warm="false"}', values: 0+1x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="sandbox_lost",warm="true"}', values: 1x60}
      - {series: 'sandfleet_cloud_spent_usd{period="day"}', values: 1x60}
      - {series: 'sandfleet_cloud_reserved_usd{period="day"}', values: 1.5x60}
      - {series: 'sandfleet_cloud_budget_usd{period="day"}', values: 10x60}
      - {series: 'sandfleet_event_loop_lag_seconds_bucket{le="0.001"}', values: 0+118x60}
      - {series: 'sandfleet_event_loop_lag_seconds_bucket{le="+Inf"}', values: 0+120x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: []
  - name: all is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="sandfleet"}', values: 0x60}
      - {series: 'sandfleet_ledger_writable', values: 0x60}
      - {series: 'sandfleet_config_reload_ok', values: 0x60}
      - {series: 'sandfleet_pool_failing{template="a",backend="local"}', values: 1x60}
      - {series: 'sandfleet_pool_target{template="a",backend="local"}', values: 8x60}
      - {series: 'sandfleet_pool_hit_target{template="a",backend="local"}', values: 0.99x60}
      - {series: 'sandfleet_pool_short_of_room{template="a",backend="local"}', values: 1x60}
      - {series: 'sandfleet_refusals_total{code="queue_full"}', values: 0+60x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="ok",warm="true"}', values: 0+100x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="ok",warm="false"}', values: 0+10x60}
      - {series: 'sandfleet_runs_total{template="a",backend="local",status="sandbox_lost",warm="true"}', values: 0+1x60}
      - {series: 'sandfleet_cloud_spent_usd{period="day"}', values: 8x60}
      - {series: 'sandfleet_cloud_reserved_usd{period="day"}', values: 1.5x60}
      - {series: 'sandfleet_cloud_budget_usd{period="day"}', values: 10x60}
      - {series: 'sandfleet_event_loop_lag_seconds_bucket{le="0.1"}', values: 0+100x60}
      - {series: 'sandfleet_event_loop_lag_seconds_bucket{le="+Inf"}', values: 0+120x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SandfleetDown"}', value: 1}
          - {labels: '{alertname="SandfleetLedgerUnwritable"}', value: 1}
          - {labels: '{alertname="SandfleetStartsFailing"}', value: 1}
          - {labels: '{alertname="SandfleetClusterFull"}', value: 1}
          - {labels: '{alertname="SandfleetOverloaded"}', value: 1}
          - {labels: '{alertname="SandfleetEventLoopSlow"}', value: 1}
          - {labels: '{alertname="SandfleetColdStarts"}', value: 1}
          - {labels: '{alertname="SandfleetSandboxesLost"}', value: 1}
          - {labels: '{alertname="SandfleetBudgetNearlySpent"}', value: 1}
          - {labels: '{alertname="SandfleetReloadFailed"}', value: 1}
