# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a busy day, with a deploy, a paused contract and a backlog that shrinks, fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="enforcer", instance="a"}', values: 1x10 0x3 1x60}
      - {series: 'up{job="enforcer", instance="b"}', values: 1x75}
      - {series: 'enforcer_monitor_active{instance="a"}', values: 1x10 0x65}
      - {series: 'enforcer_monitor_active{instance="b"}', values: 0x11 1x64}
      - {series: 'enforcer_paused{contract="old", reason="paused"}', values: 3x75}
      - {series: 'enforcer_paused{contract="orders", reason="registry"}', values: 1x2 stale}
      - {series: 'enforcer_paused{contract="orders", reason="halt"}', values: _x30 1x20 stale}
      - {series: 'enforcer_lag_records{contract="old"}', values: 20000+1000x75}
      - {series: 'enforcer_lag_records{contract="orders"}', values: 900000-10000x75}
      - {series: 'enforcer_lost_records_total{contract="orders"}', values: 7x75}
      - {series: 'enforcer_transactions_total{instance="b", outcome="aborted"}', values: 0x10 2x65}
      - {series: 'enforcer_transactions_total{instance="b", outcome="committed"}', values: 0+600x75}
      - {series: 'enforcer_reload_refused{contract="orders"}', values: 1x2 stale}
      - {series: 'enforcer_dead_letters_lost{contract="orders"}', values: 0x75}
      - {series: enforcer_notices_pending, values: 0x10 2x2 0x60}
      - {series: 'enforcer_waiting_seconds{contract="orders"}', values: 0+60x60 0x14}
      - {series: 'enforcer_waiting_keys{contract="orders"}', values: 3x30 9000x2 3x27 0x14}
      - {series: 'enforcer_waiting_overflow{contract="orders"}', values: 0x30 1x10 0x34}
      - {series: 'enforcer_monitor_stalled_seconds{instance="b"}', values: 1x11 130 5x63}
      - {series: 'enforcer_open_transaction_seconds{contract="orders", partition="0"}', values: 0 60 120 0x72}
      - {series: 'enforcer_contract_info{contract="orders", version="1.0.0", digest="aa", instance="b"}', values: 1x15 stale}
      - {series: 'enforcer_contract_info{contract="orders", version="1.1.0", digest="bb", instance="b"}', values: _x16 1x59}
      - {series: 'enforcer_contract_info{contract="orders", version="1.1.0", digest="bb", instance="a"}', values: _x13 1x62}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m, exp_samples: []}

  - name: nothing answers
    interval: 1m
    input_series:
      - {series: 'up{job="enforcer", instance="a"}', values: 1 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="EnforcerDown", alertstate="firing", severity="critical"}'}
          - {value: 1, labels: 'ALERTS{alertname="EnforcerMonitorMissing", alertstate="firing", severity="critical"}'}
          - {value: 1, labels: 'ALERTS{alertname="EnforcerReplicaDown", alertstate="firing", severity="warning", job="enforcer", instance="a"}'}

  - name: each fault of a running relay
    interval: 1m
    input_series:
      - {series: 'enforcer_paused{contract="orders", reason="registry", instance="a"}', values: 1x70}
      - {series: 'enforcer_paused{contract="orders", reason="registry", instance="b"}', values: 2x70}
      - {series: 'enforcer_paused{contract="users", reason="breaker"}', values: 1x70}
      - {series: 'enforcer_lag_records{contract="clicks"}', values: 0+5000x70}
      - {series: 'enforcer_lost_records_total{contract="clicks"}', values: 0x60 40x10}
      - {series: 'enforcer_transactions_total{instance="a", outcome="aborted"}', values: 0+4x70}
      - {series: 'enforcer_reload_refused{contract="users"}', values: 1x70}
      - {series: enforcer_notices_pending, values: 1x70}
      - {series: 'enforcer_dead_letters_lost{contract="users"}', values: 0x60 3x10}
      - {series: 'enforcer_monitor_stalled_seconds{instance="a"}', values: 0+60x70}
      - {series: 'enforcer_open_transaction_seconds{contract="orders", partition="0"}', values: 0x55 0+60x15}
      - {series: 'enforcer_contract_info{contract="orders", version="1.0.0", digest="aa", instance="a"}', values: 1x70}
      - {series: 'enforcer_contract_info{contract="orders", version="1.0.0", digest="bb", instance="b"}', values: 1x70}
      - {series: 'enforcer_waiting_seconds{contract="orders", instance="a"}', values: 84000+60x70}
      - {series: 'enforcer_waiting_seconds{contract="orders", instance="b"}', values: 0x70}
      - {series: 'enforcer_waiting_keys{contract="users"}', values: 0+150x70}
      - {series: 'enforcer_waiting_overflow{contract="clicks"}', values: 1x70}
    alert_rule_test:
      - alertname: EnforcerKeysWaiting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders}
            exp_annotations: {summary: "A key of orders has waited for a day. Run: enforcer dlq list"}
      - alertname: EnforcerManyKeysWaiting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: users}
            exp_annotations: {summary: "So many keys of users wait that it may halt. Run: enforcer dlq list"}
      - alertname: EnforcerPartitionOverflowed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: clicks}
            exp_annotations: {summary: "A partition of clicks has held every record for an hour. Run: enforcer status"}
      - alertname: EnforcerMonitorStalled
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The monitor on a is hung or far behind. Run: enforcer status"}
      - alertname: EnforcerOpenTransaction
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders}
            exp_annotations: {summary: "A producer's open transaction holds back orders. Run: enforcer status"}
      - alertname: EnforcerContractsDiffer
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: orders}
            exp_annotations: {summary: "Replicas judge orders by different contracts. Run: enforcer status"}
      - alertname: EnforcerWaiting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, contract: orders, reason: registry}
            exp_annotations: {summary: "orders waits (registry). Run: enforcer status"}
      - alertname: EnforcerHalted
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: users}
            exp_annotations: {summary: "users has been halted for an hour. Run: enforcer status"}
      - alertname: EnforcerFallingBehind
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: clicks}
            exp_annotations: {summary: The lag of clicks keeps growing. Add replicas or workers.}
      - alertname: EnforcerLostRecords
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, contract: clicks}
            exp_annotations: {summary: Retention deleted records of clicks before they were judged.}
      - alertname: EnforcerLostDeadLetters
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, contract: users}
            exp_annotations: {summary: "Pending dead letters of users expired. Run: enforcer dlq list"}
      - alertname: EnforcerTransactionsAborting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps aborting transactions. Its log says why.}
      - alertname: EnforcerReloadRefused
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, contract: users}
            exp_annotations: {summary: A change to users was refused. Its last good version runs.}
      - alertname: EnforcerNoticesStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Breach notices are not getting through. Check the channels in teams.yaml.}
