"""OpenLLMetry (Traceloop): input and output are JSON, inside the framework's own envelope."""

from flight_recorder_processor.ingest.dialects import genai
from flight_recorder_processor.ingest.dialects.steps import Dialect, Item, Search, Step
from flight_recorder_processor.ingest.values import first, text_of
from flight_recorder_proto import semconv


def _read(item: Item) -> Step | None:
    values = item.values
    name = text_of(values.get("traceloop.entity.name"))
    given = first(values, "traceloop.entity.input", "gen_ai.task.input")
    returned = first(values, "traceloop.entity.output", "gen_ai.task.output")
    if values.get(semconv.OPERATION) == "vector_db_retrieve":
        return Search(given, returned, name)
    if values["traceloop.span.kind"] != "tool":
        return None
    call = genai.tool_call(item)
    call.tool = text_of(values.get(semconv.TOOL_NAME)) or name or call.tool.removesuffix(".tool")
    call.id = call.id or text_of(values.get("traceloop.association.properties.lc_tool_call_id"))
    call.arguments = given if call.arguments is None else call.arguments
    call.result = returned if call.result is None else call.result
    call.failed = values.get("gen_ai.task.status") == "failure"
    # Only its MCP instrumentation wraps the arguments so.
    call.remote = call.remote or text_of(given).startswith('{"tool_name":')
    return call


DIALECT = Dialect("openllmetry", 1, _read, "traceloop.span.kind")
