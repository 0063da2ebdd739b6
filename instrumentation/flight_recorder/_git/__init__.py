"""The commit hooks. Each is a short process, so nothing here imports the OpenTelemetry SDK."""
