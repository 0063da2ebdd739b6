# An agent that goes on working while the recorder is upgraded. In spool mode an intent is fsynced to the
# agent's own volume when the recorder cannot be reached, and is sent, marked "spooled", once it is back.
# A StatefulSet, so that the spool outlives the pod. Needs the Secret release-agent, with the key ingest-token.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: release-agent
spec:
  serviceName: release-agent
  selector:
    matchLabels: { app.kubernetes.io/name: release-agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: release-agent }
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: agent
          # Your agent's image, with otel-flight-recorder installed in it.
          image: release-agent:1.0.0
          command: [opentelemetry-instrument, python, agent.py]
          env:
            - { name: FLIGHT_RECORDER_URL, value: "http://flight-recorder:4318" }
            - { name: FLIGHT_RECORDER_INTENT, value: spool }
            - { name: FLIGHT_RECORDER_SPOOL, value: /var/spool/agent/flight-recorder }
            - name: FLIGHT_RECORDER_TOKEN
              valueFrom:
                secretKeyRef: { name: release-agent, key: ingest-token }
            # Lets fr.status send to a recorder on another machine.
            - { name: FLIGHT_RECORDER_CONFIRM, value: "1" }
            - { name: OTEL_SERVICE_NAME, value: release-agent }
            # Only facts are spooled. To keep spans through an outage too, send them to a collector.
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://flight-recorder:4318" }
            - { name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf }
            - { name: OTEL_EXPORTER_OTLP_HEADERS, value: "Authorization=Bearer%20$(FLIGHT_RECORDER_TOKEN)" }
          volumeMounts:
            - { name: spool, mountPath: /var/spool/agent }
  volumeClaimTemplates:
    - metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
