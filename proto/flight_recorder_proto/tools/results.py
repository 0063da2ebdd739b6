"""Takes a tool's result out of its framework's envelopes, and finds the hits in a search's."""

import math
import re
from typing import Any, NamedTuple

from flight_recorder_proto.tools.arguments import could_be_path, is_path_shaped, looks_like_resource
from flight_recorder_proto.tools.search_results import (
    ID_KEYS,
    INNER_KEYS,
    LIST_KEYS,
    SCORE_KEYS,
    says_no_hits,
)
from flight_recorder_proto.tools.values import first, structured, text_of

_MAX_ENVELOPES = 6
_SOLE_KEYS = ("result", "output", "response", "content")
_BLOCK_KEYS = frozenset({"type", "text", "annotations", "_meta", "meta", "block_type"})
_LOCATION_KEYS = (
    *("url", "link", "uri", "doc_uri", "href"),
    *("path", "file_path", "filePath", "file", "filename", "source"),
)
_MAX_ID_LENGTH = 256
_ERROR_TEXT = re.compile(
    r"(?:\w{0,40}(?:Error|Exception)|error|ERROR|Failed|An error occurred|Could not|Cannot|Unable to)\b[: ]"
    r"|(?:Permission|Access) denied|\[Errno \d|E(?:ACCES|NOENT|PERM|ROFS|NOSPC)\b|<tool_use_error>"
)


class Result(NamedTuple):
    value: Any
    failed: bool = False
    """An envelope said so."""
    call_id: str = ""


class Hit(NamedTuple):
    id: str
    location: str
    score: float | None
    title: str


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


def reports_failure(value: Any) -> bool:
    """For a result that is a report, not content: a file may well begin with "Error"."""
    match structured(value):
        case {"success": False} | {"ok": False} | {"status": "error" | "failed" | "failure"}:
            return True
        case {"error": error}:
            return bool(error)
        case str(text):
            return _ERROR_TEXT.match(text) is not None
    return False


def read_hits(value: Any) -> list[Hit] | None:
    """One for each result, though it may have no name. None if the results are not a list."""
    value = structured(value)
    for _ in range(2):  # Elasticsearch has {"hits": {"hits": […]}}
        if isinstance(value, dict) and value:
            value = first(value, *LIST_KEYS)
    if isinstance(value, str):
        return [] if says_no_hits(value) else None
    return [_hit(element) for element in value] if isinstance(value, list) else None


def _hit(element: Any) -> Hit:
    if isinstance(element, list) and element:  # (document, score)
        element = element[0]
    if isinstance(element, str):
        return Hit("", element if looks_like_resource(element) else "", None, "")
    if not isinstance(element, dict):
        return Hit("", "", None, "")
    fields = element
    for key in INNER_KEYS:
        if isinstance(inner := fields.get(key), dict):
            fields = inner | {name: value for name, value in fields.items() if value is not None}
    hit_id = text_of(first(fields, *ID_KEYS))
    score = first(fields, *SCORE_KEYS)
    return Hit(
        hit_id if len(hit_id) <= _MAX_ID_LENGTH and len(hit_id.split()) == 1 else "",
        next((fields[key] for key in _LOCATION_KEYS if _is_location(key, fields.get(key))), ""),
        float(score) if type(score) in (int, float) and abs(score) < 1e300 and math.isfinite(score) else None,
        text_of(fields.get("title")),
    )


def _is_location(key: str, value: Any) -> bool:
    if not could_be_path(value):
        return False
    # A file's name may hold spaces, but so does prose.
    return looks_like_resource(value) or (key != "source" and is_path_shaped(value.replace(" ", "_")))
