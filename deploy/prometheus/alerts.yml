groups:
  - name: flight-recorder-health
    rules:
      - alert: FlightRecorderDown
        expr: up{job="flight-recorder"} == 0 or absent(up{job="flight-recorder"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The recorder does not answer, so agents that require a receipt cannot act.
      - alert: FlightRecorderStoreDown
        expr: flight_recorder_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.store }} store of {{ $labels.instance }} fails. Run flight-recorder doctor."
      - alert: FlightRecorderMetricsWithheld
        expr: flight_recorder_metrics_scoped == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Counts cover other owners, so Prometheus's read token is shown none. Give it an audit token.
      - alert: FlightRecorderSlowIntents
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(flight_recorder_intent_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Receipts from {{ $labels.instance }} are slow. By default agents give up after 2 s."
      - alert: FlightRecorderRefusingInput
        expr: sum by (instance, signal, reason) (rate(flight_recorder_ingest_refused_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing {{ $labels.signal }}: {{ $labels.reason }}."
      - alert: FlightRecorderBadTokens
        expr: rate(flight_recorder_bad_tokens_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Someone keeps showing {{ $labels.instance }} a token that it does not know."
      - alert: FlightRecorderDestinationOnHold
        expr: flight_recorder_destination_on_hold == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} takes nothing. flight-recorder destinations says why."
      - alert: FlightRecorderDestinationBehind
        expr: flight_recorder_destination_lag_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind."
      - alert: FlightRecorderRecordsSetAside
        expr: flight_recorder_destination_set_aside_records > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.destination }} refused records for good. flight-recorder destinations lists them."
      - alert: FlightRecorderAnchorAlarm
        expr: flight_recorder_anchor_alarm == 1
        labels: { severity: critical }
        annotations:
          summary: "The log disagrees with what {{ $labels.anchor }} saw before. Run flight-recorder verify."
      - alert: FlightRecorderAnchorBehind
        # Twice the default interval of the slowest anchor, the timestamp.
        expr: flight_recorder_anchor_lag_seconds > 7200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.anchor }} has not seen records that are {{ $value | humanizeDuration }} old."

  - name: flight-recorder-agents
    rules:
      - alert: AgentFindingsOpen
        # Every node of a store gives the same count.
        expr: max by (rule) (flight_recorder_findings_open) > 0
        labels: { severity: warning }
        annotations:
          summary: "Open {{ $labels.rule }} findings: {{ $value }}. flight-recorder findings lists them."
      - alert: AgentWritesAfterExternalInput
        expr: sum(increase(flight_recorder_tainted_writes_total[15m])) > 0
        labels: { severity: info }
        annotations:
          summary: An agent wrote after reading external content. flight-recorder runs shows which.
      - alert: AgentDenials
        expr: sum(increase(flight_recorder_denials_total[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: "Gates and policies denied {{ $value | humanize }} actions in 15 minutes."
