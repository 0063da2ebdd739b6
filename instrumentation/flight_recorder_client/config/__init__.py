"""The `FLIGHT_RECORDER_*` variables and the rules file."""
