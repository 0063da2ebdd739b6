"""Takes a tool's result out of its framework's envelopes, and tells whether it reports a failure."""

import re
from typing import Any, NamedTuple

from flight_recorder_proto.tools.plans import Plan
from flight_recorder_proto.tools.search_results import read_hits
from flight_recorder_proto.tools.values import structured, text_of

_MAX_ENVELOPES = 6
_SOLE_KEYS = ("result", "output", "response", "content")
_BLOCK_KEYS = frozenset({"type", "text", "annotations", "_meta", "meta", "block_type"})
_ERROR_TEXT = re.compile(
    r"\s*(?:(?:\w{0,40}(?:error|exception)|failed|denied|refused|an error occurred|could not|cannot|unable to"
    r"|(?:permission|access) denied|E(?:ACCES|NOENT|PERM|ROFS|NOSPC))\b"
    r"|\[Errno \d|<tool_use_error>|MCP error)",
    re.IGNORECASE,
)
_ERROR_MESSAGE = re.compile(
    r"(?:\w{0,40}(?:error|exception)|Error (?:executing|calling|running) [^\n:]{0,80})[:(]"
    r"|An error occurred|\[Errno \d|<tool_use_error>|MCP error",
    re.IGNORECASE,
)


class Result(NamedTuple):
    value: Any
    failed: bool = False
    """An envelope said so."""
    call_id: str = ""


def read_result(sent: Any) -> Result:
    value = structured(sent)
    if value is sent and type(value) is str:
        return (sent.startswith("content=") and _printed_message(sent)) or Result(sent)
    result, opened = Result(value), False
    for _ in range(_MAX_ENVELOPES):
        if (inner := _open(result.value)) is None:
            break
        result, opened = (
            Result(inner.value, result.failed or inner.failed, inner.call_id or result.call_id),
            True,
        )
    # JSON that is no envelope may be the very text of a file.
    return result if opened or isinstance(value, str) else Result(sent)


def _printed_message(text: str) -> Result | None:
    """LangChain's ToolMessage after `str()`: `content='…' name='…' tool_call_id='…'`."""
    head, _, tail = text.removeprefix("content=").rpartition(" tool_call_id='")
    match structured(f"[{head.rpartition(' name=')[0]}]"):
        case [content]:
            return Result(content, tail.endswith(" status='error'"), tail.partition("'")[0])
    return None


def _open(value: Any) -> Result | None:
    match value:
        case {"type": "tool", "data": dict() as inner} | {"lc": 1, "kwargs": dict() as inner}:
            return Result(inner)
        case {"tool_call_id": call_id, "content": inner} | {"toolUseId": call_id, "content": inner}:
            return Result(inner, value.get("status") == "error", text_of(call_id))
        case {"type": "tool_result", "tool_use_id": call_id, "content": inner}:
            return Result(inner, value.get("is_error") is True, text_of(call_id))
        case {"status": "error", "content": [dict(), *_] as inner}:  # Strands
            return Result(inner, True)
        case {"jsonrpc": "2.0", "error": dict()} | {"type": "execution-denied"} | {"isError": True}:
            return Result(None, True)
        case {"raw_output": inner, "tool_name": _}:
            return Result(inner, value.get("is_error") is True)
        case {"isError": failed, "content": inner} | {"is_error": failed, "content": inner}:
            return Result(inner, failed is True)
        case {"type": "text" | "json" | "error-text" | "error-json" as kind, "value": inner}:
            return Result(inner, kind.startswith("error"))
        case {"output": inner, "kwargs": _} | {"name": _, "response": inner}:
            return Result(inner)
        case dict() if len(value) == 1 and next(iter(value)) in _SOLE_KEYS:
            return Result(*value.values())
        case [dict(), *_] if all(map(_is_text_block, value)):
            return Result("\n".join(block["text"] for block in value))
    return None


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and block.keys() <= _BLOCK_KEYS


def _reports_failure(value: Any) -> bool:
    """For a result that is a report, not content: a file may well begin with "Error"."""
    match structured(value):
        case {"success": False} | {"ok": False} | {"status": "error" | "failed" | "failure"}:
            return True
        case {"error": error}:
            return bool(error)
        case str(text):
            return _ERROR_TEXT.match(text) is not None
    return False


def says_it_failed(plan: Plan, result: Result) -> bool:
    """Whether the result shows that the call read and wrote nothing."""
    if result.failed:
        return True
    if plan.searches:
        # A passage that was found may well begin "Error handling" or "Cannot".
        is_passage = isinstance(value := structured(result.value), str) and not _ERROR_MESSAGE.match(value)
        return not is_passage and _reports_failure(value) and not read_hits(value)
    # A command prints what it likes.
    return bool(plan.writes) and plan.action != "shell" and _reports_failure(result.value)
