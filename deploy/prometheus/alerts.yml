# For the platform team: is the enforcer itself well? A contract's breaches aren't here, as the
# monitor sends those to the contract's owner. The scrape job must be called enforcer.
groups:
  - name: enforcer
    rules:
      - alert: EnforcerDown
        expr: absent(up{job="enforcer"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No enforcer answers, so records wait on ingress.
      - alert: EnforcerReplicaDown
        expr: up{job="enforcer"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: EnforcerMonitorMissing
        expr: absent(enforcer_monitor_active == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No monitor is active, so no breach is reported.
      - alert: EnforcerMonitorStalled
        expr: enforcer_monitor_stalled_seconds > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The monitor on {{ $labels.instance }} is hung or far behind. Run: enforcer status"
      # Raise the limit where producers keep transactions open on purpose, as Flink does.
      - alert: EnforcerOpenTransaction
        expr: max by (contract) (enforcer_open_transaction_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "A producer's open transaction holds back {{ $labels.contract }}. Run: enforcer status"
      # Replicas differ for a minute or two while a change rolls out.
      - alert: EnforcerContractsDiffer
        expr: count by (contract) (count by (contract, version, digest) (enforcer_contract_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas judge {{ $labels.contract }} by different contracts. Run: enforcer status"
      # The reasons left out are the contract's own doing, or a few minutes' work.
      - alert: EnforcerWaiting
        expr: >-
          sum by (contract, reason)
          (enforcer_paused{reason!~"paused|observe|halt|breaker|reference|rebuild"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.contract }} waits ({{ $labels.reason }}). Run: enforcer status"
      # The monitor pages the owner at once. This is for a halt that nobody has ended.
      - alert: EnforcerHalted
        expr: sum by (contract) (enforcer_paused{reason=~"halt|breaker"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.contract }} has been halted for an hour. Run: enforcer status"
      # The monitor tells the owner at once. This is for keys that nobody has released.
      - alert: EnforcerKeysWaiting
        expr: max by (contract) (enforcer_waiting_seconds) > 86400
        labels: {severity: warning}
        annotations:
          summary: "A key of {{ $labels.contract }} has waited for a day. Run: enforcer dlq list"
      # One more than 10,000 halts a partition. A replica's count is that of all its partitions.
      - alert: EnforcerManyKeysWaiting
        expr: max by (contract) (enforcer_waiting_keys) > 8000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "So many keys of {{ $labels.contract }} wait that it may halt. Run: enforcer dlq list"
      # As with a halt, the monitor has paged the owner, and the partition publishes nothing.
      - alert: EnforcerPartitionOverflowed
        expr: max by (contract) (enforcer_waiting_overflow) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A partition of {{ $labels.contract }} has held every record for an hour. Run: enforcer status"
      - alert: EnforcerFallingBehind
        expr: >-
          sum by (contract) (enforcer_lag_records) > 10000
          and sum by (contract) (deriv(enforcer_lag_records[10m])) > 0
          unless sum by (contract) (enforcer_paused) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag of {{ $labels.contract }} keeps growing. Add replicas or workers."
      - alert: EnforcerLostRecords
        expr: sum by (contract) (increase(enforcer_lost_records_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention deleted records of {{ $labels.contract }} before they were judged."
      # The monitor tells the owner too. This lasts until `enforcer dlq dismiss --lost`.
      - alert: EnforcerLostDeadLetters
        expr: max by (contract) (enforcer_dead_letters_lost) > 0
        labels: {severity: critical}
        annotations:
          summary: "Pending dead letters of {{ $labels.contract }} expired. Run: enforcer dlq list"
      # A rebalance aborts a transaction or two; a steady rate is a fault.
      - alert: EnforcerTransactionsAborting
        expr: sum by (instance) (increase(enforcer_transactions_total{outcome="aborted"}[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps aborting transactions. Its log says why."
      - alert: EnforcerReloadRefused
        expr: max by (contract) (enforcer_reload_refused) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.contract }} was refused. Its last good version runs."
      - alert: EnforcerNoticesStuck
        expr: sum(enforcer_notices_pending) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Breach notices are not getting through. Check the channels in teams.yaml.
