"""Where each convention puts a model's request and its reply."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from flight_recorder_processor.ingest.dialects.steps import Event, TelemetryItem
from flight_recorder_processor.privacy.policy import is_withheld
from flight_recorder_proto.tools.values import structured, text_of
from flight_recorder_proto.vocabulary import semconv

_GENERATING = ("chat", "generate_content", "text_completion", "completion", "call_llm")
# The first of these that a span has says whether it is a model's.
_KINDS = {
    "openinference.span.kind": ("llm",),
    "langsmith.span.kind": ("llm",),
    "langfuse.observation.type": ("generation",),
    "mlflow.spanType": ('"llm"', '"chat_model"'),
    "ai.operationId": ("dogenerate", "dostream"),
    semconv.OPERATION: _GENERATING,
    "llm.request.type": _GENERATING,
}
_MODEL_KEYS = frozenset({*_KINDS, "gen_ai.request.model", "gen_ai.response.model", "request_data"})

# Lists that are flattened into numbered keys end with a dot. The first that is present is taken.
_REQUEST_KEYS = (
    *("gen_ai.input.messages", "ai.prompt.messages", "gcp.vertex.agent.llm_request"),
    *("langfuse.observation.input", "mlflow.spanInputs", "gen_ai.prompt", "events", "request_data"),
    *("raw_input", "llm.input_messages.", "gen_ai.prompt.", "input.value", "input"),
)
_REPLY_KEYS = (
    *("gen_ai.output.messages", "ai.response.toolCalls", "gcp.vertex.agent.llm_response"),
    *("langfuse.observation.output", "mlflow.spanOutputs", "gen_ai.completion", "response_data"),
    *("llm.output_messages.", "gen_ai.completion.", "output.value", "response", "output"),
)
_LEFT_OUT = ("", "{}", "null", "__REDACTED__")
_DETAILS = "gen_ai.client.inference.operation.details"
_CHOICE = "gen_ai.choice"
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NUMBERED = re.compile(r"(llm\.(?:in|out)put_messages\.|gen_ai\.(?:prompt|completion)\.)(\d.{0,200})")


class ModelMessages(NamedTuple):
    """Messages as their emitter wrote them, often still JSON. None where it left them out."""

    request: Any
    reply: Any
    ends_in_call: bool = False
    """The model stopped so that a tool could run."""


class FlatMessages(NamedTuple):
    """A list of messages that is spread over numbered attributes."""

    values: dict[str, Any]
    prefix: str

    def nested(self) -> list[Any]:
        """In the order of the numbers. The lists inside are left as objects with numbers for keys."""
        messages: dict[Any, Any] = {}
        for key, value in self.values.items():
            if key.startswith(self.prefix) and (path := _path_of(key)):
                node = messages
                for step in path[:-1]:
                    if type(inner := node.get(step)) is not dict:
                        inner = node[step] = {}
                    node = inner
                node[path[-1]] = value
        return [messages[number] for number in sorted(messages)]


def exchange_in_span(item: TelemetryItem) -> ModelMessages | None:
    """None unless it is the span of one request to a model."""
    values = item.values
    if _MODEL_KEYS.isdisjoint(values) or not _is_generation(item):
        return None
    request, reply = _first_kept(values, _REQUEST_KEYS), _first_kept(values, _REPLY_KEYS)
    if request is None and (in_events := [*filter(None, map(exchange_in_event, item.events))]):
        return joined([*in_events, ModelMessages(None, reply)])
    return ModelMessages(request, reply, _stopped_for_a_tool(values))


def exchange_in_event(event: Event) -> ModelMessages | None:
    """For a span's event or a log record. Before the details event, each message had an event of its own."""
    name, values = event
    if name == _DETAILS:
        return ModelMessages(_first_kept(values, _REQUEST_KEYS[:1]), _first_kept(values, _REPLY_KEYS[:1]))
    if name in ("gen_ai.content.prompt", "gen_ai.content.completion"):
        return ModelMessages(
            _first_kept(values, ("gen_ai.prompt",)), _first_kept(values, ("gen_ai.completion",))
        )
    if not (spoken := _MESSAGE_EVENT.fullmatch(name)) and name != _CHOICE:
        return None
    if isinstance(body := structured(values.get("gen_ai.event.content")), dict):
        values = body
    if not spoken:
        return ModelMessages(None, values)
    has_content = "tool_calls" in values or "id" in values or _first_kept(values, ("content",)) is not None
    return ModelMessages(values | {"role": spoken[1]} if has_content else None, None)


def continues(later: Any, earlier: Any) -> bool:
    """Whether one request begins with all the messages of another. Neither is parsed for this."""
    if type(later) is not type(earlier):
        return False
    if type(later) is str:
        return later.startswith(earlier[:-1])
    if type(later) is FlatMessages:
        differing = (key for key, value in earlier.values.items() if later.values.get(key) != value)
        return not any(key.startswith(earlier.prefix) for key in differing)
    return type(later) is list and later[: len(earlier)] == earlier


def joined(parts: list[ModelMessages]) -> ModelMessages:
    requests = [part.request for part in parts if part.request is not None]
    replies = [part.reply for part in parts if part.reply is not None]
    return ModelMessages(requests or None, replies or None)


def _stopped_for_a_tool(values: dict[str, Any]) -> bool:
    reason = str(values.get("gen_ai.response.finish_reasons"))
    return "tool" in reason or "function_call" in reason


def _is_generation(item: TelemetryItem) -> bool:
    for key, kinds in _KINDS.items():
        if key in item.values:
            return text_of(item.values[key]).lower().rpartition(".")[2] in kinds
    return "embed" not in item.name.lower()


def _first_kept(values: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key[-1] == ".":
            role = values.get(f"{key}0.message.role") or values.get(f"{key}0.role")
            if role or any(name.startswith(key) for name in values):
                flat = (
                    value for name, value in values.items() if name.startswith(key) and "role" not in name
                )
                return FlatMessages(values, key) if any(map(_is_kept, flat)) else None
        elif key in values and _is_kept(values[key]):
            return values[key]
    return None


def _is_kept(value: Any) -> bool:
    return not (value in _LEFT_OUT or is_withheld(value)) if type(value) is str else bool(value)


@lru_cache(maxsize=8192)
def _path_of(key: str) -> tuple[str | int, ...]:
    """Without OpenInference's `message` and `tool_call`, which only repeat what the list holds."""
    numbered = _NUMBERED.fullmatch(key)
    steps = numbered[2].split(".") if numbered else []
    path = [int(step) if step.isdecimal() else step for step in steps if step not in ("message", "tool_call")]
    return tuple(path) if path and type(path[0]) is int else ()
