"""Logfire's own instrumentation of the OpenAI Agents SDK. For Pydantic AI it follows GenAI."""

from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Step, TelemetryItem
from flight_recorder_proto.tools.values import text_of


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    if values.get("logfire.msg_template") != "Function: {name}":
        return None
    remote = values.get("mcp_data") not in (None, "null")
    return ReportedCall(
        text_of(values.get("name")), "", values.get("input"), values.get("output"), remote=remote
    )


DIALECT = Dialect("logfire", 2, _read, "logfire.msg_template")
