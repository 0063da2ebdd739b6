"""Gemini CLI's log events. One holds a call's whole arguments and its approval, but no id and no result."""

from flight_recorder_processor.ingest.dialects.steps import (
    Dialect,
    Other,
    Permission,
    ReportedCall,
    Step,
    TelemetryItem,
)
from flight_recorder_proto.tools.text_hits import urls_in
from flight_recorder_proto.tools.values import structured, text_of

_PREFIX = "gemini_cli."


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    if not item.name.startswith(_PREFIX):
        return None
    if item.name != _PREFIX + "tool_call":
        return Other()
    tool, server = text_of(values.get("function_name")), text_of(values.get("mcp_server_name"))
    tool = tool.removeprefix(f"mcp_{server}_") if server else tool
    decision, permission = text_of(values.get("decision")), None
    if decision:
        # Where someone is at the terminal, `accept` may be theirs or the approval mode's.
        is_automatic = decision == "auto_accept" or values.get("interactive") in (False, "false")
        source = "config" if is_automatic else "user" if decision == "modify" else ""
        permission = Permission(tool, "", decision != "reject", source)
    if permission and not permission.allowed:
        return permission
    milliseconds = text_of(values.get("duration_ms"))
    return ReportedCall(
        tool,
        arguments=_arguments(tool, values.get("function_args")),
        failed=values.get("success") in ("false", False),
        remote=bool(server) or values.get("tool_type") == "mcp",
        server=server,
        permission=permission,
        milliseconds=int(milliseconds) if milliseconds.isdecimal() and len(milliseconds) < 12 else 0,
    )


def _arguments(tool: str, sent: object) -> object:
    match tool, structured(sent):
        case "web_fetch", {"prompt": str(prompt)}:
            return {"urls": urls_in(prompt)}
        case "run_shell_command", {"command": command, "dir_path": folder}:
            return {"command": command, "cwd": folder}
        case "read_many_files", {"include": [*names]}:
            return {"paths": names} if all(map(_is_literal, names)) else None
    return sent


def _is_literal(name: object) -> bool:
    return isinstance(name, str) and not set(name) & set("*?[{")


DIALECT = Dialect("gemini", 1, _read)
