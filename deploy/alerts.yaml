# Example Prometheus rules. They expect Tenon's Pods to be scraped as job
# "tenon". With the Prometheus Operator, this file is a PrometheusRule's spec.
groups:
- name: tenon
  rules:
  - alert: TenonDown
    expr: absent(up{job="tenon"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Tenon host answers, so nothing is reconciled and deletions wait.
  - alert: TenonPluginHasNoLeader
    expr: max by (plugin) (tenon_leader) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No host holds the Lease for plugin {{ $labels.plugin }}.
      description: Check that the hosts reach the API server and may update their Leases.
  - alert: TenonLoadError
    expr: max by (source) (tenon_load_errors) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.source }} does not load.'
      description: The last good version stays in use until the host restarts. The log has the cause.
  - alert: TenonPluginTraps
    expr: sum by (plugin) (increase(tenon_traps_total[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Plugin {{ $labels.plugin }} panics, or runs out of fuel, memory or time.
      description: The log has its stack.
  - alert: TenonParentsFailing
    expr: sum by (plugin) (tenon_parents{state="failed"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} parents of plugin {{ $labels.plugin }} keep failing.'
      description: Their Ready condition says why.
  - alert: TenonPolicyBlocks
    expr: sum by (plugin, point) (increase(tenon_decisions_total{point!="schedule", verdict=~"deny|hold"}[15m])) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Policy tenon.{{ $labels.point }} has blocked plugin {{ $labels.plugin }} for an hour.
  - alert: TenonQueueBacklog
    expr: sum by (plugin) (min_over_time(tenon_queue_depth[15m])) > 100
    labels: {severity: warning}
    annotations:
      summary: Plugin {{ $labels.plugin }} has had over 100 parents queued for 15 minutes.
      description: Raise --workers, or split the parents over more hosts.
  - alert: TenonNeverSettles
    expr: sum by (plugin) (rate(tenon_writes_total[10m])) > 1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Plugin {{ $labels.plugin }} has written more than once a second for an hour.
      description: A settled parent costs no writes. Look for another controller that changes the same fields.
