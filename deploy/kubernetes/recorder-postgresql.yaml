# Three nodes on one PostgreSQL, in place of recorder.yaml. Each pod's volume holds its log's signing key.
# Needs the Secret flight-recorder, with the keys admin-token and store (a postgresql:// URL).
apiVersion: v1
kind: ConfigMap
metadata:
  name: flight-recorder
data:
  config.toml: |
    store = { env = "RECORDER_STORE" }
    grpc = "0.0.0.0:4317"
    http = "0.0.0.0:4318"
    log_format = "json"
---
apiVersion: v1
kind: Service
metadata:
  name: flight-recorder
  labels: { app.kubernetes.io/name: flight-recorder }
spec:
  selector: { app.kubernetes.io/name: flight-recorder }
  ports:
    - { name: grpc, port: 4317, targetPort: grpc, appProtocol: grpc }
    - { name: http, port: 4318, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flight-recorder
spec:
  serviceName: flight-recorder
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: flight-recorder }
  template:
    metadata:
      labels: { app.kubernetes.io/name: flight-recorder }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would make the signing key readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: recorder
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: flight-recorder:0.1.0
          args: [serve, --config, /etc/flight-recorder/config.toml]
          env:
            - name: FLIGHT_RECORDER_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: flight-recorder, key: admin-token }
            - name: RECORDER_STORE
              valueFrom:
                secretKeyRef: { name: flight-recorder, key: store }
          ports:
            - { name: grpc, containerPort: 4317 }
            - { name: http, containerPort: 4318 }
          # Not an httpGet of /ready: that fails under [tls], and can show no client certificate.
          readinessProbe:
            exec: { command: [flight-recorder, ready] }
            periodSeconds: 10
            timeoutSeconds: 10
          # Not /health: a restart does not mend a store that is down.
          startupProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            tcpSocket: { port: http }
          lifecycle:
            # Lets the Service stop sending before the ports close.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/flight-recorder }
            - { name: config, mountPath: /etc/flight-recorder, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: flight-recorder } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flight-recorder
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: flight-recorder }
