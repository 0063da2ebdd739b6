"""OpenTelemetry's GenAI and MCP conventions, with the spellings of older emitters."""

from flight_recorder_processor.ingest.dialects.steps import (
    Dialect,
    ReportedCall,
    ReportedMemoryChange,
    ResourceRead,
    Search,
    Step,
    TelemetryItem,
)
from flight_recorder_proto.record_pb2 import Retrieval
from flight_recorder_proto.tools.values import first, text_of
from flight_recorder_proto.vocabulary import semconv

_ARGUMENTS = (semconv.TOOL_ARGUMENTS, "tool_arguments", "gen_ai.tool.arguments", "gen_ai.tool.input")
_RESULT = (semconv.TOOL_RESULT, "tool_response", "gen_ai.tool.result", "gen_ai.tool.output")


def tool_call(item: TelemetryItem) -> ReportedCall:
    """What the GenAI attributes say of a call. Other dialects start from this."""
    values = item.values
    return ReportedCall(
        # The span is named `{operation} {tool}`.
        text_of(values.get(semconv.TOOL_NAME)) or item.name.rpartition(" ")[2],
        text_of(values.get(semconv.TOOL_CALL_ID)),
        first(values, *_ARGUMENTS),
        first(values, *_RESULT),
        remote=semconv.MCP_METHOD in values,
    )


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    operation, method = values.get(semconv.OPERATION), values.get(semconv.MCP_METHOD)
    if operation == semconv.EXECUTE_TOOL or method == "tools/call":
        return tool_call(item)
    if method == "resources/read":
        return ResourceRead(text_of(values.get(semconv.MCP_RESOURCE_URI)))
    if operation in (semconv.RETRIEVAL, "retrieve"):
        query = first(values, semconv.RETRIEVAL_QUERY, "gen_ai.retrieval.query")
        return Search(
            query, values.get(semconv.RETRIEVAL_DOCUMENTS), text_of(values.get(semconv.DATA_SOURCE_ID))
        )
    if operation == semconv.SEARCH_MEMORY or operation in semconv.MEMORY_CHANGES:
        return _memory_step(item)
    if operation is None and (semconv.TOOL_NAME in values or item.name.startswith("execute_tool ")):
        return tool_call(item)
    return None


def _memory_step(item: TelemetryItem) -> Step:
    values = item.values
    store, records = text_of(values.get(semconv.MEMORY_STORE_ID)), values.get(semconv.MEMORY_RECORDS)
    if record_id := text_of(values.get(semconv.MEMORY_RECORD_ID)):
        records = [{"id": record_id}]
    if values[semconv.OPERATION] != semconv.SEARCH_MEMORY:
        return ReportedMemoryChange(
            store, records, removed=values[semconv.OPERATION] == semconv.DELETE_MEMORY
        )
    count = values.get(semconv.MEMORY_RECORD_COUNT)
    known = count if type(count) is int and count >= 0 else None
    return Search(values.get(semconv.MEMORY_QUERY), records, store, known, Retrieval.OPERATION_RECALL)


DIALECT = Dialect("genai", 2, _read)
