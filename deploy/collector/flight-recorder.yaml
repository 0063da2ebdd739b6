# Merge this into the configuration of a collector that you already run (the contrib distribution).
# It adds pipelines of its own, so your samplers and filters cannot take spans from the record.
extensions:
  file_storage/flight_recorder:
    # Must be on a persistent volume. It holds spans as they were sent, prompts included, until delivered.
    directory: /var/lib/otelcol/flight-recorder
    create_directory: true
    fsync: true

exporters:
  # A Collector that does not know this name calls it `otlphttp`.
  otlp_http/flight_recorder:
    endpoint: http://flight-recorder:4318
    headers:
      # What the recorder refuses for its token is dropped, not retried. See docs/deployment.md to rotate it.
      Authorization: Bearer ${env:FLIGHT_RECORDER_TOKEN}
    sending_queue:
      storage: file_storage/flight_recorder
      queue_size: 100000
    retry_on_failure:
      # The default gives up after five minutes.
      max_elapsed_time: 0s

service:
  # Keep your own extensions in this list: a merge replaces lists.
  extensions: [file_storage/flight_recorder]
  pipelines:
    traces/flight_recorder:
      receivers: [otlp]
      exporters: [otlp_http/flight_recorder]
    logs/flight_recorder:
      receivers: [otlp]
      exporters: [otlp_http/flight_recorder]
