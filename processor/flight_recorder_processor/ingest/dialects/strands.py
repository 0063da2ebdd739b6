"""Strands Agents, which puts a tool's arguments and result in span events."""

from typing import Any

from flight_recorder_processor.ingest.dialects import genai
from flight_recorder_processor.ingest.dialects.steps import Dialect, Step, TelemetryItem
from flight_recorder_proto.tools.values import first, structured
from flight_recorder_proto.vocabulary import semconv


def _read(item: TelemetryItem) -> Step | None:
    if not item.events or item.values.get(semconv.OPERATION) != semconv.EXECUTE_TOOL:
        return None
    arguments = result = None
    for name, values in item.events:
        if name == "gen_ai.tool.message":
            arguments = values.get("content")
        elif name == "gen_ai.choice":
            result = values.get("message")
        elif name == "gen_ai.client.inference.operation.details":
            arguments = arguments or _part(values.get("gen_ai.input.messages"), "arguments")
            result = result or _part(values.get("gen_ai.output.messages"), "response", "result")
    if arguments is None:
        return None
    call = genai.tool_call(item)
    call.arguments, call.result = arguments, result if result is not None else call.result
    return call


def _part(messages: Any, *keys: str) -> Any:
    match structured(messages):
        case [{"parts": [dict() as part, *_]}, *_]:
            return first(part, *keys)
    return None


DIALECT = Dialect("strands", 2, _read)
