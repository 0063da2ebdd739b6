"""OpenLLMetry (Traceloop): input and output are JSON, inside the framework's own envelope."""

import re
from typing import Any

from flight_recorder_processor.ingest.dialects import genai
from flight_recorder_processor.ingest.dialects.steps import Dialect, ReportedCall, Search, Step, TelemetryItem
from flight_recorder_proto.tools.values import first, structured, text_of
from flight_recorder_proto.vocabulary import semconv

# Under LlamaIndex every span is a task or a workflow, named after a class.
_LLAMA_INDEX_STEP = re.compile(r"(\w{0,80}(Tool|Retriever))\.(?:task|workflow)")


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    name = text_of(values.get("traceloop.entity.name"))
    given = first(values, "traceloop.entity.input", "gen_ai.task.input")
    returned = first(values, "traceloop.entity.output", "gen_ai.task.output")
    if values.get(semconv.OPERATION) == "vector_db_retrieve":
        return Search(given, returned, name)
    if values["traceloop.span.kind"] != "tool":
        return _llama_index_step(name, given, returned)
    call = genai.tool_call(item)
    call.tool = text_of(values.get(semconv.TOOL_NAME)) or name or call.tool.removesuffix(".tool")
    call.id = call.id or text_of(values.get("traceloop.association.properties.lc_tool_call_id"))
    call.arguments = given if call.arguments is None else call.arguments
    call.result = returned if call.result is None else call.result
    # Only its MCP instrumentation wraps the arguments so.
    call.remote = call.remote or text_of(given).startswith('{"tool_name":')
    return call


def _llama_index_step(name: str, given: Any, returned: Any) -> Step | None:
    if not (step := _LLAMA_INDEX_STEP.fullmatch(name)):
        return None
    if step[2] == "Retriever":
        nodes = structured(returned)  # each of them JSON again
        return Search(given, list(map(structured, nodes)) if isinstance(nodes, list) else nodes, step[1])
    match structured(returned):
        case {"tool_name": str(tool), "raw_input": arguments}:
            return ReportedCall(tool, "", arguments, returned)
    # Without the tool's name, its arguments could be taken for anything.
    return ReportedCall(step[1])


DIALECT = Dialect("openllmetry", 2, _read, "traceloop.span.kind")
