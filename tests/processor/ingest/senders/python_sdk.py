"""Run under `opentelemetry-instrument`, with its default exporters for all three signals."""

import sys

from opentelemetry import metrics, trace

try:
    from opentelemetry import logs
except ImportError:
    from opentelemetry import _logs as logs

attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "read_file",
    "gen_ai.tool.call.arguments": f'{{"path": "{sys.argv[1]}"}}',
}
with trace.get_tracer("sender").start_as_current_span("execute_tool read_file", attributes=attributes):
    metrics.get_meter("sender").create_counter("calls").add(1)
    logs.get_logger("sender").emit(body="private words")
