groups:
  - name: weir
    rules:
      # A halted process serves no metrics, so this looks for a pipeline that has gone, whatever its job is called.
      - alert: WeirDown
        expr: |
          group by (pipeline) (last_over_time(weir_memory_budget_bytes[1d]))
          unless group by (pipeline) (weir_memory_budget_bytes)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No process of {{ $labels.pipeline }} answers."
          description: "Read its last log lines: a halt names the topic, partition and offset."

      - alert: WeirRoutePaused
        expr: min by (pipeline, route) (weir_route_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Route {{ $labels.route }} of {{ $labels.pipeline }} is paused."
          description: "/ready and `weir top` name the cause; `weir check --connect` tries the target."

      - alert: WeirLagging
        expr: max by (pipeline, topic) (weir_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is over five minutes behind on {{ $labels.topic }}."
          description: "Look for a slow route or a busy core in `weir top`."

      # A commit may fail in any rebalance. It matters when none succeeds.
      - alert: WeirCommitsFailing
        expr: |
          sum by (pipeline) (increase(weir_commits_failed_total[5m])) > 0
          unless sum by (pipeline) (increase(weir_commits_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} cannot commit its offsets."
          description: "Check the group's permissions with `weir check --connect`."

      - alert: WeirSourceGap
        expr: sum by (pipeline) (increase(weir_source_gaps_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Source records were deleted before {{ $labels.pipeline }} read them."
          description: "The log names the offsets that were lost."

      # A series with a new `kind` starts above zero, which `increase` does not see.
      - alert: WeirBadRecords
        expr: |
          sum by (pipeline, route, kind) (
            increase(weir_bad_records_total[15m]) > 0
            or weir_bad_records_total > 0 unless last_over_time(weir_bad_records_total[1h] offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} of {{ $labels.pipeline }} has bad records of kind {{ $labels.kind }}."
          description: "See them with `weir dlq list`; mend the rule, then `weir dlq replay`."

      - alert: WeirProduceFailing
        expr: sum by (pipeline, cluster) (rate(weir_produce_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Writes from {{ $labels.pipeline }} to cluster {{ $labels.cluster }} keep failing."
          description: "Retries are hiding an unhealthy target; the log has the broker's error."

      - alert: WeirReloadFailed
        expr: sum by (pipeline) (increase(weir_reloads_failed_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} refused a new config and runs the old one."
          description: "Mend the file before the next restart; `weir check` lists its mistakes."

      # A misspelt path in `remove` lets through the field that it was to hide.
      - alert: WeirStatementNeverMatched
        expr: |
          min by (pipeline, route) (weir_statements_unmatched) > 0
          and sum by (pipeline, route) (increase(weir_records_delivered_total[1h])) > 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A statement in route {{ $labels.route }} of {{ $labels.pipeline }} has never matched."
          description: "Find it with `weir try --sample 1000`, and check its path."
