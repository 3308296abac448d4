# Scrape /metrics as the job "sandfleet", with a costs key of the tenant admin.
groups:
  - name: sandfleet
    rules:
      - alert: SandfleetDown
        expr: >-
          up{job="sandfleet"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The daemon does not answer its scrape"
          action: >-
            Read its log, with `journalctl -u sandfleet` or `kubectl logs`. If it is up, check that the scrape has a
            costs key of the tenant admin.
      - alert: SandfleetLedgerUnwritable
        expr: >-
          sandfleet_ledger_writable == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The ledger cannot be written, so runs are refused"
          action: >-
            Free or repair the data folder's disk. /readyz gives the cause, and service resumes by itself.
      - alert: SandfleetStartsFailing
        expr: >-
          sandfleet_pool_failing == 1 and sandfleet_pool_target > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Sandboxes of {{ $labels.template }} do not start on {{ $labels.backend }}"
          action: >-
            `sandfleet status` gives the cause, and `sandfleet doctor --backend NAME` tries a fix. Disable a template
            that you do not use.
      - alert: SandfleetClusterFull
        expr: >-
          sandfleet_pool_short_of_room == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Pods of {{ $labels.template }} wait for a node or a quota"
          action: >-
            `sandfleet status` says which. Raise the quota or the autoscaler's limit, or give the template a cloud to
            overflow to.
      - alert: SandfleetOverloaded
        expr: >-
          sum without (code) (rate(sandfleet_refusals_total{code=~"queue_full|queue_timeout"}[5m])) > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Runs are refused for want of sandboxes"
          action: >-
            Add memory or a daemon, raise host.overcommit, or limit the tenant that floods.
            /v1/costs?last=15m&group_by=tenant shows which.
      - alert: SandfleetEventLoopSlow
        expr: >-
          histogram_quantile(0.95, rate(sandfleet_event_loop_lag_seconds_bucket[5m])) > 0.025
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests wait for the daemon's event loop"
          action: >-
            If the daemon's main thread uses a whole core, add a daemon or limit the busiest tenant's requests_per_s.
            If not, the host is short of CPU or memory, or a CPU limit throttles the daemon.
      - alert: SandfleetColdStarts
        expr: >-
          sum without (status, warm) (rate(sandfleet_runs_total{warm="false"}[30m]))
          / sum without (status, warm) (rate(sandfleet_runs_total[30m])) > 3 * (1 - sandfleet_pool_hit_target)
          and sum without (status, warm) (increase(sandfleet_runs_total[30m])) > 300
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.template }} has three times the cold starts that its target allows"
          action: >-
            `sandfleet status` says what holds its pool down. Raise that limit or warm_min, or announce bursts with
            hints.
      - alert: SandfleetSandboxesLost
        expr: >-
          sum without (status, warm) (increase(sandfleet_runs_total{status="sandbox_lost"}[15m])) > 5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Sandboxes on {{ $labels.backend }} end in the middle of runs"
          action: >-
            The log has each run. Look for evictions, a node or provider in trouble, or one tenant's programs.
      - alert: SandfleetBudgetNearlySpent
        expr: >-
          (sandfleet_cloud_spent_usd + sandfleet_cloud_reserved_usd) / sandfleet_cloud_budget_usd > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.period }}'s cloud budget is 90% used"
          action: >-
            At the cap, work waits for your own machines or is refused. Raise the budget and reload, or see with
            `sandfleet plan --from-ledger` if a host pays.
      - alert: SandfleetReloadFailed
        expr: >-
          sandfleet_config_reload_ok == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The config file has an error, and the daemon keeps the old settings"
          action: >-
            `sandfleet status` gives the line. Mend it and reload, as a restart would fail.
