extensions:
  file_storage:
    directory: /queue
    fsync: true
  bearertokenauth:
    filename: /tokens/ingest

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317

exporters:
  otlp_http/flight_recorder:
    endpoint: http://recorder:4318
    auth:
      authenticator: bearertokenauth
    sending_queue:
      storage: file_storage
      queue_size: 100000
    retry_on_failure:
      max_elapsed_time: 0s

service:
  extensions: [file_storage, bearertokenauth]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http/flight_recorder]
    logs:
      receivers: [otlp]
      exporters: [otlp_http/flight_recorder]
    # The recorder acknowledges metrics and keeps none; this spares agents an error.
    metrics:
      receivers: [otlp]
      exporters: [otlp_http/flight_recorder]
