# A counter is born at 1, which increase() cannot see; hence each "unless ... offset".
groups:
  - name: wherry
    rules:
      - alert: WherryNoWorker
        expr: absent(wherry_spool_free_bytes)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker runs, so a source VM that was shut down stays off.
      - alert: WherrySourceOffTooLong
        expr: max(wherry_source_off_longest_seconds) > 4 * 3600
        labels: {severity: critical}
        annotations:
          summary: An import has kept a VM off for {{ $value | humanizeDuration }}.
      - alert: WherryRunFailed
        expr: >
          increase(wherry_runs_total{outcome="Failed"}[15m]) > 0 or
          (wherry_runs_total{outcome="Failed"} unless wherry_runs_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workflow_type }} failed with {{ $labels.reason }}."
      - alert: WherryObjectStalled
        expr: >
          increase(wherry_stalls_total[15m]) > 0 or
          (wherry_stalls_total unless wherry_stalls_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} is stalled with {{ $labels.reason }}."
      - alert: WherryStepKeepsFailing
        expr: increase(wherry_step_failures_total[5m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.activity_type }} keeps failing with {{ $labels.reason }}."
      - alert: WherrySpoolNearlyFull
        expr: wherry_spool_free_bytes < 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker has room for less than 10 GiB of disks.
