# Each test has a pipeline `sick`, which must raise the alert, and a pipeline `well`, which must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a pipeline is down only when all its processes are
    interval: 1m
    input_series:
      - {series: 'weir_memory_budget_bytes{pipeline="sick", instance="a"}', values: 1x5 stale}
      - {series: 'weir_memory_budget_bytes{pipeline="well", instance="b"}', values: 1x5 stale}
      - {series: 'weir_memory_budget_bytes{pipeline="well", instance="c"}', values: 1x20}
    promql_expr_test:
      - expr: &firing count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="WeirDown", pipeline="sick"}', value: 1}]

  - name: a route that is paused on one replica pages, and a short pause does not
    interval: 1m
    input_series:
      - {series: 'weir_route_up{pipeline="sick", route="eu", instance="a"}', values: 1x5 0x10}
      - {series: 'weir_route_up{pipeline="sick", route="eu", instance="b"}', values: 1x20}
      - {series: 'weir_route_up{pipeline="well", route="eu"}', values: 1x9 0 1x5}
    alert_rule_test:
      - alertname: WeirRoutePaused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: sick, route: eu}
            exp_annotations:
              summary: Route eu of sick is paused.
              description: "/ready and `weir top` name the cause; `weir check --connect` tries the target."

  - name: lag must last
    interval: 1m
    input_series:
      - {series: 'weir_lag_seconds{pipeline="sick", topic="t", partition="0"}', values: 0+60x20}
      - {series: 'weir_lag_seconds{pipeline="sick", topic="t", partition="1"}', values: 0x20}
      - {series: 'weir_lag_seconds{pipeline="well", topic="t", partition="0"}', values: 0x15 900x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="WeirLagging", pipeline="sick"}', value: 1}]}

  - name: failed commits matter when none succeeds
    interval: 1m
    input_series:
      - {series: 'weir_commits_failed_total{pipeline="sick"}', values: 0+5x20}
      - {series: 'weir_commits_total{pipeline="sick"}', values: 7x20}
      - {series: 'weir_commits_failed_total{pipeline="well"}', values: 0+1x20}
      - {series: 'weir_commits_total{pipeline="well"}', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="WeirCommitsFailing", pipeline="sick"}', value: 1}]

  - name: one gap or one failed reload is enough, and an old one is not
    interval: 1m
    input_series:
      - {series: 'weir_source_gaps_total{pipeline="sick"}', values: 0x70 1x10}
      - {series: 'weir_source_gaps_total{pipeline="well"}', values: 0 1x80}
      - {series: 'weir_reloads_failed_total{pipeline="sick"}', values: 0x70 1x10}
      - {series: 'weir_reloads_failed_total{pipeline="well"}', values: 0 1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="WeirSourceGap", pipeline="sick"}', value: 1}
          - {labels: '{alertname="WeirReloadFailed", pipeline="sick"}', value: 1}

  - name: bad records count from the first, even in a new series
    interval: 1m
    input_series:
      - {series: 'weir_bad_records_total{pipeline="sick", route="eu", kind="rule"}', values: _x25 1x10}
      - {series: 'weir_bad_records_total{pipeline="sick", route="eu", kind="topic"}', values: 3x25 4x10}
      - {series: 'weir_bad_records_total{pipeline="well", route="eu", kind="rule"}', values: 3x35}
      - {series: 'weir_bad_records_total{pipeline="well", route="eu", kind="topic"}', values: _x25 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="WeirBadRecords", pipeline="sick"}', value: 2}]

  - name: a change of leader is no failing target
    interval: 1m
    input_series:
      - {series: 'weir_produce_failures_total{pipeline="sick", cluster="c"}', values: 0+2x20}
      - {series: 'weir_produce_failures_total{pipeline="well", cluster="c"}', values: 0x17 9x3}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="WeirProduceFailing", pipeline="sick"}', value: 1}]

  - name: a statement is suspect only on a route with traffic
    interval: 1m
    input_series:
      - {series: 'weir_statements_unmatched{pipeline="sick", route="eu"}', values: 1x80}
      - {series: 'weir_records_delivered_total{pipeline="sick", route="eu"}', values: 0+500x80}
      - {series: 'weir_statements_unmatched{pipeline="well", route="eu"}', values: 1x80}
      - {series: 'weir_records_delivered_total{pipeline="well", route="eu"}', values: 0x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 75m
        exp_samples: [{labels: '{alertname="WeirStatementNeverMatched", pipeline="sick"}', value: 1}]
