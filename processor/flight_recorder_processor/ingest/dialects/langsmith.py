"""LangSmith's OpenTelemetry export, which calls every run's input a prompt and its output a completion."""

from flight_recorder_processor.ingest.dialects import genai
from flight_recorder_processor.ingest.dialects.steps import Dialect, Search, Step, TelemetryItem
from flight_recorder_proto.tools.values import text_of
from flight_recorder_proto.vocabulary import semconv


def _read(item: TelemetryItem) -> Step | None:
    values = item.values
    kind = text_of(values["langsmith.span.kind"]).lower()
    given, returned = values.get("gen_ai.prompt"), values.get("gen_ai.completion")
    if kind == "retriever":
        return Search(given, returned, item.name)
    if kind != "tool":
        return None
    call = genai.tool_call(item)
    call.tool = text_of(values.get(semconv.TOOL_NAME)) or item.name
    call.arguments = given if call.arguments is None else call.arguments
    call.result = returned if call.result is None else call.result
    return call


DIALECT = Dialect("langsmith", 2, _read, "langsmith.span.kind")
