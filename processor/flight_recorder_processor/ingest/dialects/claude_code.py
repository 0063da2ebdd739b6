"""Claude Code's log events. They hold a tool's input only with OTEL_LOG_TOOL_DETAILS=1, and no result."""

from flight_recorder_processor.ingest.dialects.steps import (
    Dialect,
    Other,
    Permission,
    ReportedCall,
    Step,
    TelemetryItem,
)
from flight_recorder_proto.tools.values import first, structured, text_of

_PREFIX = "claude_code."
_CUT_AT = 512


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    # `event.name` omits the prefix, which only the body has.
    bare = item.name in ("tool_result", "tool_decision") and {"session.id", "tool_name"} <= values.keys()
    if not (item.name.startswith(_PREFIX) or bare):
        return None
    event = item.name.removeprefix(_PREFIX)
    parameters = structured(values.get("tool_parameters"))
    parameters = parameters if isinstance(parameters, dict) else {}
    tool, call_id = text_of(values.get("tool_name")), text_of(values.get("tool_use_id"))
    remote = tool.startswith("mcp_")
    tool = (remote and text_of(parameters.get("mcp_tool_name"))) or tool
    if event == "tool_decision":
        return Permission(tool, call_id, values.get("decision") != "reject", text_of(values.get("source")))
    if event != "tool_result":
        return Other()
    failed = (
        values.get("success") in ("false", False) or first(values, "decision_type", "decision") == "reject"
    )
    call = ReportedCall(
        tool, call_id, first(values, "tool_input", "tool_parameters"), failed=failed, remote=remote
    )
    call.server, call.cut_at = text_of(parameters.get("mcp_server_name")), _CUT_AT
    if command := text_of(parameters.get("full_command")):
        call.arguments, call.cut_at = {"command": command}, None
    if not failed and "commit" in command:
        call.commit = text_of(values.get("vcs.ref.head.revision")) or text_of(parameters.get("git_commit_id"))
    return call


DIALECT = Dialect("claude-code", 3, _read)
