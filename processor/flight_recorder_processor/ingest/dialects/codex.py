"""Codex's log events."""

from flight_recorder_processor.ingest.dialects.steps import (
    Dialect,
    Other,
    Permission,
    ReportedCall,
    Step,
    TelemetryItem,
)
from flight_recorder_proto.tools.values import text_of


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    # The record's own event name is the place in Codex's source that logged it.
    event = text_of(values.get("event.name")) or item.name
    if not event.startswith("codex."):
        return None
    tool, call_id = text_of(values.get("tool_name")), text_of(values.get("call_id"))
    if event == "codex.tool_decision":
        allowed = text_of(values.get("decision")).lower().startswith("approved")
        return Permission(tool, call_id, allowed, text_of(values.get("source")))
    if event != "codex.tool_result":
        return Other()
    failed = values.get("success") in ("false", False)
    server = text_of(values.get("mcp_server"))
    remote = tool.startswith("mcp_") or bool(server)
    arguments, output = values.get("arguments"), values.get("output")
    return ReportedCall(tool, call_id, arguments, output, failed, remote, server=server)


DIALECT = Dialect("codex", 3, _read)
