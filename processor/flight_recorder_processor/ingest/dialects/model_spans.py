"""Tells a model's span that shows tools in use, in its messages or in why it stopped."""

import re

from flight_recorder_processor.ingest.dialects.steps import TelemetryItem
from flight_recorder_proto.tools.values import as_text

_MODEL_KEYS = frozenset(
    {"llm.model_name", "llm.system", "gen_ai.request.model", "gen_ai.response.model", "ai.model.id"}
)
_MESSAGE_KEYS = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion"),
    *("gen_ai.response.finish_reasons", "ai.prompt.messages", "ai.response.toolCalls"),
)
# As a value, as in `"type": "tool_use"`, or as a key that holds something.
_TOOL_USE = re.compile(
    r'"(?:tool[_-](?:calls?|use)|function_call)"(?!\s*:\s*(?:null|\[\]))|"(?:toolCallId|toolUse|functionCall)"'
)


def shows_tool_use(item: TelemetryItem) -> bool:
    values = item.values
    if _MODEL_KEYS.isdisjoint(values):
        return False
    if any(".tool_calls." in key or key.endswith(".tool_call_id") for key in values):
        return True
    messages = [values[key] for key in _MESSAGE_KEYS if key in values]
    messages += [value for event in item.events for value in event.values.values()]
    return any(_TOOL_USE.search(as_text(message)) for message in messages)
