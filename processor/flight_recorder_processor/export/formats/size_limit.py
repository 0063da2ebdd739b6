"""Fits a record's document to a destination's limit: long lists are split, and at worst text is cut."""

from collections.abc import Callable, Iterator
from typing import Any

from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.records.json_form import Json

Render = Callable[[Json], bytes]

_SPLIT_LISTS = ("reads", "writes", "entries", "gaps", "context")
# The longest text and list of each attempt. A hash always stays whole.
_CUTS = ((1024, 64), (256, 16), (80, 4))
_BULKY = ("otlp", "attributes", "erasable")
_ESSENTIAL = ("seq", "time", "kind", "log", "hash", "trace_id", "span_id", "part", "parts")
# While measuring, room is kept for any part number.
_ROOM = {"part": 10**9, "parts": 10**9}


def fit(document: Json, render: Render, limit: int, list_limit: int | None = None) -> list[bytes]:
    """Each part repeats the other fields, and has `part` (from 1) and `parts`. Cut ones have `truncated`.

    With `list_limit`, no list of several entries in a part is longer than that as JSON.
    """
    entries = [(key, entry) for key in _SPLIT_LISTS for entry in document.get(key, ())]
    groups = _group(entries, list_limit) if list_limit and len(entries) > 1 else [entries]
    if len(groups) == 1 and len(whole := render(document)) <= limit:
        return [whole]
    if len(entries) < 2:
        return [render(_shorten(document, render, limit))]
    shared = {key: value for key, value in document.items() if key not in _SPLIT_LISTS} | _ROOM
    shared = _shorten(shared, render, max(limit * 3 // 4, limit - 2048))
    parts = [part for group in groups for part in _split(shared, group, render, limit)]
    return [render(part | {"part": number, "parts": len(parts)}) for number, part in enumerate(parts, 1)]


def _group(entries: list[tuple[str, Json]], list_limit: int) -> list[list[tuple[str, Json]]]:
    groups: dict[int, list[tuple[str, Json]]] = {}
    filling: dict[str, tuple[int, int]] = {}
    for key, entry in entries:
        # An entry is followed by a comma or the closing bracket.
        size = len(compact_json(entry).encode()) + 1
        number, used = filling.get(key, (0, 0))
        if used and 1 + used + size > list_limit:
            number, used = number + 1, 0
        filling[key] = number, used + size
        groups.setdefault(number, []).append((key, entry))
    return list(groups.values())


def _split(shared: Json, entries: list[tuple[str, Json]], render: Render, limit: int) -> Iterator[Json]:
    part = dict(shared)
    for key, entry in entries:
        part.setdefault(key, []).append(entry)
    size = len(render(part))
    if size <= limit:
        yield part
    elif len(entries) == 1:
        yield _shorten(part, render, limit)
    else:
        overhead = len(render(shared))
        step = int(0.9 * len(entries) * (limit - overhead) / max(1, size - overhead))
        step = min(max(1, step), len(entries) - 1)
        for start in range(0, len(entries), step):
            yield from _split(shared, entries[start : start + step], render, limit)


def _shorten(document: Json, render: Render, limit: int) -> Json:
    essential = {key: document[key] for key in _ESSENTIAL if key in document} | {"truncated": True}
    lean = {key: value for key, value in document.items() if key not in _BULKY}
    if len(render(document)) <= limit:
        return document
    for source in (document, lean):
        for characters, items in _CUTS:
            shorter: Json = _cut(source, characters, items) | essential
            if len(render(shorter)) <= limit:
                return shorter
    return essential


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= characters else value[:characters] + "…"
    if isinstance(value, list):
        return [_cut(item, characters, items) for item in value[:items]]
    if isinstance(value, dict):
        return {key: _cut(item, characters, items) for key, item in value.items()}
    return value
