"""Recording with no OpenTelemetry and no patching. Private: only Flight Recorder's own programs use it."""
