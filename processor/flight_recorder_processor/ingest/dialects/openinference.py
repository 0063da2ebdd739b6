"""OpenInference (Arize), which flattens lists into numbered keys."""

import re
from collections import defaultdict
from typing import Any

from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Search, Step, TelemetryItem
from flight_recorder_proto.tools.values import first, structured, text_of
from flight_recorder_proto.vocabulary import semconv

_DOCUMENT_FIELD = re.compile(r"retrieval\.documents\.(\d{1,6})\.document\.(\w+)")
_HIDDEN = "__REDACTED__"


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    kind = text_of(values["openinference.span.kind"]).upper()
    given, returned = (
        None if values.get(key) == _HIDDEN else values.get(key) for key in ("input.value", "output.value")
    )
    if kind == "TOOL":
        tool = text_of(first(values, "tool.name", semconv.TOOL_NAME)) or item.name
        call_id = text_of(first(values, "tool.id", "tool_call.id", semconv.TOOL_CALL_ID))
        return ReportedCall(tool, call_id, given, returned)
    if kind == "RETRIEVER":
        # The span is named after the retriever's class, and often its method too.
        return Search(given, _documents(values) or returned, item.name.partition(".")[0].partition(" ")[0])
    return None


def _documents(values: dict[str, Any]) -> list[dict[str, Any]]:
    documents: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        if match := _DOCUMENT_FIELD.fullmatch(key):
            documents[int(match[1])][match[2]] = structured(value) if match[2] == "metadata" else value
    return [documents[index] for index in sorted(documents)]


DIALECT = Dialect("openinference", 2, _read, "openinference.span.kind")
