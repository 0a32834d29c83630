# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a host that stays down pages, and one that blinks does not
    interval: 1m
    input_series:
      - { series: 'up{job="beliefwax", instance="a"}', values: 1 0x5 }
      - { series: 'up{job="beliefwax", instance="b"}', values: 1 1 1 1 0 0 }
    alert_rule_test:
      - alertname: BeliefwaxDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: beliefwax, instance: a, severity: page }
            exp_annotations: &down
              summary: The flow is not running; the last line of its log gives the cause.

  - name: no target at all pages too
    interval: 1m
    alert_rule_test:
      - alertname: BeliefwaxDown
        eval_time: 5m
        exp_alerts:
          - { exp_labels: { job: beliefwax, severity: page }, exp_annotations: *down }

  - name: checkpoints that stop page
    interval: 1m
    input_series:
      - { series: 'beliefwax_checkpoint_age_seconds{instance="a"}', values: 4+60x5 }
      - { series: 'beliefwax_checkpoint_age_seconds{instance="b"}', values: 4x5 }
    alert_rule_test:
      - alertname: BeliefwaxStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, severity: page }
            exp_annotations:
              summary: No checkpoint, so no new rows; look for a frozen host or a stalled volume.

  - name: restarts of the process or of its workers page, and a single one does not
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="beliefwax", instance="a"}', values: 0+60x10 }
      - { series: 'beliefwax_restarts_total{job="beliefwax", instance="a"}', values: 0x10 }
      - { series: 'process_start_time_seconds{job="beliefwax", instance="b"}', values: 0x10 }
      - { series: 'beliefwax_restarts_total{job="beliefwax", instance="b"}', values: 0+1x10 }
      - { series: 'process_start_time_seconds{job="beliefwax", instance="c"}', values: 0x5 300x5 }
      - { series: 'beliefwax_restarts_total{job="beliefwax", instance="c"}', values: 0x10 }
    alert_rule_test:
      - alertname: BeliefwaxRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: beliefwax, instance: a, severity: page }
            exp_annotations: &restarting
              summary: The flow keeps restarting; the first error in its log gives the cause.
          - exp_labels: { job: beliefwax, instance: b, severity: page }
            exp_annotations: *restarting

  - name: a long outage of Kafka pages, and a broker's restart does not
    interval: 1m
    input_series:
      - { series: 'beliefwax_broker_up{instance="a"}', values: 1 0x10 }
    alert_rule_test:
      - { alertname: BeliefwaxKafkaUnreachable, eval_time: 3m, exp_alerts: [] }
      - alertname: BeliefwaxKafkaUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a, severity: page }
            exp_annotations:
              summary: Kafka does not answer; the flow goes on by itself once it does.

  - name: so does a long outage of the schema registry
    interval: 1m
    input_series:
      - { series: 'beliefwax_registry_up{instance="a"}', values: 1 0x10 }
    alert_rule_test:
      - { alertname: BeliefwaxRegistryUnreachable, eval_time: 3m, exp_alerts: [] }
      - alertname: BeliefwaxRegistryUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a, severity: page }
            exp_annotations:
              summary: Records wait for the schema registry; the flow goes on once it answers.

  - name: lag is summed over hosts, and a backlog that drains is no alert
    interval: 1m
    input_series:
      - { series: 'beliefwax_lag_records{stream="episodes", instance="a"}', values: 6000+10x30 }
      - { series: 'beliefwax_lag_records{stream="episodes", instance="b"}', values: 6000+10x30 }
      - { series: 'beliefwax_lag_records{stream="vitals", instance="a"}', values: 900000-1000x30 }
      - { series: 'beliefwax_lag_records{stream="scenes", instance="a"}', values: 5+1x30 }
    alert_rule_test:
      - alertname: BeliefwaxFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { stream: episodes, severity: ticket }
            exp_annotations:
              summary: The lag of episodes is not shrinking; act before records expire.

  - name: many dead letters alert, and a few, or an idle stream, do not
    interval: 1m
    input_series:
      - { series: 'beliefwax_records_total{stream="deltas", outcome="applied"}', values: 0+95x20 }
      - { series: 'beliefwax_records_total{stream="deltas", outcome="dead_letters"}', values: 0+5x20 }
      - { series: 'beliefwax_records_total{stream="vitals", outcome="applied"}', values: 0+999x20 }
      - { series: 'beliefwax_records_total{stream="vitals", outcome="dead_letters"}', values: 0+1x20 }
      - { series: 'beliefwax_records_total{stream="scenes", outcome="dead_letters"}', values: 7x20 }
    alert_rule_test:
      - alertname: BeliefwaxDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { stream: deltas, severity: ticket }
            exp_annotations:
              summary: Over 1% of deltas are refused; `query dead-letters` says why.
