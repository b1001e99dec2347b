groups:
  - name: sslvnet
    rules:
      - alert: ScreeningMissedLastNight
        expr: time() - max by (out) (max_over_time(ray_sslvnet_last_success_timestamp[14d])) > 93600
        labels: {severity: critical}
        annotations:
          summary: No run on {{ $labels.out }} has succeeded for 26 hours.
      - alert: ScreeningNeverSucceeded
        expr: (count(max_over_time(ray_sslvnet_last_success_timestamp[14d])) or vector(0)) < 1
        for: 26h
        labels: {severity: critical}
        annotations:
          summary: No successful run is on record.
      - alert: ScreeningFailureSpike
        expr: >-
          sum by (out) (ray_sslvnet_files{status=~"failed|deferred"})
          / clamp_min(sum by (out) (ray_sslvnet_files{status=~"screened|failed|deferred"}), 40) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the images for {{ $labels.out }} cannot be read.
      - alert: ScreeningNeedsAttention
        expr: min by (out) (ray_sslvnet_last_run_clean) < 1
        labels: {severity: warning}
        annotations:
          summary: The last run on {{ $labels.out }} was not clean. `sslvnet results runs` says why.
