"""A model's reply, put together from one JSON document or from the events of a stream."""

from dataclasses import dataclass

from flight_recorder_proto.model_apis.fields import Json, field, listed, text_of

# The calls of OpenAI's Responses that the application runs, and the name of those that have none.
_CALL_ITEMS = {
    "function_call": "",
    "custom_tool_call": "",
    "local_shell_call": "shell",
    "shell_call": "shell",
    "apply_patch_call": "apply_patch",
    "computer_call": "computer",
}


@dataclass
class AskedCall:
    name: str = ""
    id: str = ""
    """Empty where the provider gives none."""
    arguments: str = ""
    """JSON, or the plain text of a tool that takes that."""


class Reply:
    def __init__(self) -> None:
        self.id = ""
        self.is_understood = False
        """Some of it was in a known format."""
        self._texts: list[str] = []
        self._calls: dict[object, AskedCall] = {}

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def has_calls(self) -> bool:
        """True from the first event of the first call."""
        return bool(self._calls)

    @property
    def calls(self) -> list[AskedCall]:
        return list(self._calls.values())

    def add(self, document: object) -> None:
        readers = (self._chat, self._responses, self._anthropic, self._gemini, self._bedrock, self._ollama)
        for event in listed(document):
            if isinstance(event, dict):
                self.is_understood |= any(read(event) for read in readers)

    def _say(self, text: object) -> None:
        if isinstance(text, str):
            self._texts.append(text)

    def _call(self, key: object, name: object, call_id: object, arguments: object) -> None:
        """Adds to the call under `key`. With None, it is a whole call."""
        call = self._calls.setdefault(object() if key is None else key, AskedCall())
        call.name, call.id = call.name or text_of(name), call.id or text_of(call_id)
        # A stream opens a call with empty arguments, and then spells them out.
        call.arguments += text_of(arguments or None)

    def _chat(self, event: Json) -> bool:
        for choice in listed(event.get("choices")):
            message, number = field(choice, "delta", "message"), text_of(field(choice, "index"))
            self._say(field(message, "content") or field(choice, "text"))
            for place, call in enumerate(
                listed(field(message, "tool_calls") or field(message, "function_call"))
            ):
                function, call_id = field(call, "function", "custom") or call, field(call, "id")
                key = number, text_of(field(call, "index")) or place
                # Some servers give every call the index 0.
                if call_id and key in self._calls and self._calls[key].id not in ("", call_id):
                    self._calls[object()] = self._calls.pop(key)
                self._call(key, field(function, "name"), call_id, field(function, "arguments", "input"))
        return "choices" in event

    def _responses(self, event: Json) -> bool:
        is_event = str(event.get("type")).startswith("response.")
        response = event.get("response") if is_event else event
        if not is_event and not isinstance(event.get("output"), list):
            return False
        self.id = text_of(field(response, "id")) or self.id
        if event.get("type") == "response.output_text.delta":
            self._say(event.get("delta"))
        for item in listed(event.get("item") or field(response, "output")):
            if (kind := str(field(item, "type"))) in _CALL_ITEMS:
                # Each mention of a call has all of it so far.
                call_id = text_of(field(item, "call_id", "id"))
                arguments = text_of(field(item, "arguments", "input", "action", "operation"))
                self._calls[call_id] = AskedCall(
                    _CALL_ITEMS[kind] or text_of(item.get("name")), call_id, arguments
                )
            elif not is_event:
                for block in listed(field(item, "content")):
                    self._say(field(block, "text"))
        return True

    def _anthropic(self, event: Json) -> bool:
        kind, index = str(event.get("type")), text_of(event.get("index")) or None
        if kind == "content_block_delta":
            self._say(field(event.get("delta"), "text"))
            if index in self._calls:  # and not the call of a tool that the provider runs
                self._call(index, None, None, field(event.get("delta"), "partial_json"))
        elif kind in ("message", "message_start", "content_block_start"):
            for block in listed(event.get("content_block") or field(event.get("message", event), "content")):
                self._say(field(block, "text"))
                if field(block, "type") == "tool_use":
                    self._call(index, block.get("name"), block.get("id"), block.get("input"))
        else:
            return False
        return True

    def _gemini(self, event: Json) -> bool:
        for candidate in listed(event.get("candidates")):
            for part in listed(field(field(candidate, "content"), "parts")):
                self._say(None if field(part, "thought") else field(part, "text"))
                if name := field(call := field(part, "functionCall"), "name"):
                    self._call(None, name, call.get("id"), call.get("args"))
        return "candidates" in event or "promptFeedback" in event

    def _bedrock(self, event: Json) -> bool:
        event = field(event, "contentBlockStart", "contentBlockDelta") or event
        index = text_of(field(event, "contentBlockIndex")) or None
        whole = field(field(field(event, "output"), "message"), "content")
        blocks = listed(field(event, "start", "delta") if index else whole)
        for block in blocks:
            self._say(field(block, "text"))
            if isinstance(call := field(block, "toolUse"), dict):
                self._call(index, call.get("name"), call.get("toolUseId"), call.get("input"))
        return bool(blocks) or "stopReason" in event

    def _ollama(self, event: Json) -> bool:
        if "done" not in event:
            return False
        self._say(field(event.get("message"), "content") or event.get("response"))
        for call in listed(field(event.get("message"), "tool_calls")):
            function = field(call, "function")
            self._call(None, field(function, "name"), field(call, "id"), field(function, "arguments"))
        return True
