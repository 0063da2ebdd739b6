"""How emitters say that a step failed or never ran, besides a span's status and a result's envelope.

They are in one table because a span may follow two conventions, and only one dialect reads it.
"""

from collections.abc import Callable
from typing import Any

from flight_recorder_processor.ingest.dialects.steps import TelemetryItem
from flight_recorder_proto.tools.values import text_of
from flight_recorder_proto.vocabulary import semconv

_LOGFIRE_ERROR_LEVEL = 17
_ADK_REFUSALS = ('{"error": "This tool call ', '{"error": "Invoking `')


def _is(*words: str) -> Callable[[Any], bool]:
    return lambda value: str(value).lower() in words


def _is_error_code(value: Any) -> bool:
    return text_of(value).upper() not in ("", "0", "OK") and not text_of(value).startswith("2")


_MARKS: dict[str, Callable[[Any], bool]] = {
    semconv.ERROR_TYPE: bool,
    # MCP leaves the status unset for a request that the server rejects as the client's mistake.
    "rpc.response.status_code": _is_error_code,
    "rpc.jsonrpc.error_code": _is_error_code,
    # A status that has passed through Zipkin's or Jaeger's format.
    "otel.status_code": _is("error"),
    "error": _is("true"),
    "gen_ai.tool.status": _is("error"),  # Strands
    "gen_ai.task.status": _is("failure"),  # OpenLLMetry
    "langfuse.observation.level": _is("error"),
    "logfire.level_num": lambda level: type(level) is int and level >= _LOGFIRE_ERROR_LEVEL,
    "pydantic_ai.tool.deferral.name": bool,  # it waits for approval, or for someone else to run it
    "gcp.vertex.agent.tool_response": lambda response: text_of(response).startswith(_ADK_REFUSALS),
}


def is_marked_failed(item: TelemetryItem) -> bool:
    values = item.values
    if not _MARKS.keys().isdisjoint(values) and any(
        says_so(values[key]) for key, says_so in _MARKS.items() if key in values
    ):
        return True
    # An exception that did not escape was handled, and the call went on.
    return bool(item.events) and any(
        _is("true")(event.values.get("exception.escaped")) for event in item.events
    )
