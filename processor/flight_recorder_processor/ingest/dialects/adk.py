"""Google's Agent Development Kit, which has its own keys for a tool's arguments and response."""

from flight_recorder_processor.ingest.dialects import genai
from flight_recorder_processor.ingest.dialects.steps import Dialect, Other, Step, TelemetryItem

_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_RESPONSE = "gcp.vertex.agent.tool_response"
# What ADK writes in place of a value when content capture is off.
_LEFT_OUT = (None, "{}", "N/A", "<not serializable>")


def _read(item: TelemetryItem) -> Step | None:
    # Parallel calls get one more span that sums them up.
    if "(merged" in item.name:
        return Other()
    call = genai.tool_call(item)
    call.tool = call.tool.strip("[]")
    if call.arguments is None and item.values[_ARGUMENTS] not in _LEFT_OUT:
        call.arguments = item.values[_ARGUMENTS]
    if call.result is None and item.values.get(_RESPONSE) not in _LEFT_OUT:
        call.result = item.values[_RESPONSE]
    return call


DIALECT = Dialect("adk", 2, _read, _ARGUMENTS)
