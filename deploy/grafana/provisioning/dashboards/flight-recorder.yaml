apiVersion: 1
providers:
  - name: flight-recorder
    folder: Flight Recorder
    type: file
    options:
      path: /etc/grafana/dashboards
