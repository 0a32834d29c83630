# Each host of a cluster serves its own part of the figures, so rules about streams sum them.
groups:
  - name: beliefwax
    rules:
      - alert: BeliefwaxDown
        expr: up{job="beliefwax"} == 0 or absent(up{job="beliefwax"})
        for: 2m
        labels: { severity: page }
        annotations:
          summary: The flow is not running; the last line of its log gives the cause.

      - alert: BeliefwaxStuck
        expr: beliefwax_checkpoint_age_seconds > 60 # raise it with --checkpoint-every
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No checkpoint, so no new rows; look for a frozen host or a stalled volume.

      - alert: BeliefwaxRestarting
        # A short life resets the checkpoint's age, and may fall between the other alerts.
        expr: >-
          changes(process_start_time_seconds{job="beliefwax"}[30m])
          + increase(beliefwax_restarts_total[30m]) > 3
        labels: { severity: page }
        annotations:
          summary: The flow keeps restarting; the first error in its log gives the cause.

      - alert: BeliefwaxKafkaUnreachable
        expr: beliefwax_broker_up == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Kafka does not answer; the flow goes on by itself once it does.

      - alert: BeliefwaxRegistryUnreachable
        expr: beliefwax_registry_up == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Records wait for the schema registry; the flow goes on once it answers.

      - alert: BeliefwaxFallingBehind
        expr: >-
          sum by (job, stream) (beliefwax_lag_records) > 10000
          and sum by (job, stream) (deriv(beliefwax_lag_records[10m])) >= 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The lag of {{ $labels.stream }} is not shrinking; act before records expire.

      - alert: BeliefwaxDeadLetters
        expr: >-
          sum by (job, stream) (rate(beliefwax_records_total{outcome="dead_letters"}[10m]))
          / sum by (job, stream) (rate(beliefwax_records_total[10m])) > 0.01
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Over 1% of {{ $labels.stream }} are refused; `query dead-letters` says why.
