"""A request's messages in one form. The providers' shapes do not clash, so one reader takes them all."""

from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeVar

from flight_recorder_proto.model_apis.fields import Json, field, listed, text_of

T = TypeVar("T")
Role = Literal["system", "user", "assistant", "tool", "tool_definition"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_MEDIA_TYPES = ("image", "image_url", "input_image", "input_audio", "input_file", "file", "document")
_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data", "image", "document", "video", "audio")
_MEDIA_VALUES = ("data", "bytes", "url", "uri", "file_id", "file_data", "file_url", "fileUri", "file_uri")
_MEDIA_HOLDERS = ("source", "s3Location", "image_url", "input_audio", "file", *_MEDIA_KEYS)
# These change from one request to the next, and the model does not read them.
_UNREAD_KEYS = frozenset({"cache_control", "cachePoint", "thoughtSignature", "thought_signature"})


class Message(NamedTuple):
    role: Role
    texts: tuple[str, ...] = ()
    call_id: str = ""
    media: tuple[str, ...] = ()
    """Base64, a URL or a provider's file id."""
    held: str = ""
    """The field by which the provider adds something of its own."""
    tool: str = ""
    """Whose result it is, where the format says."""
    is_error: bool = False


def read_messages(given: object, role: Role = "user") -> Iterator[Message]:
    """Each tool's result is a message of its own, whichever message carried it."""
    for message in listed(given):
        if not isinstance(message, dict):
            yield Message(role, (text_of(message),))
        elif result := result_in(message):
            yield result
        elif message.get("type") == "item_reference":
            yield Message(role, held="item_reference")
        elif "role" in message or "parts" in message:
            yield from _spoken(message, role if role == "system" else None)
        else:  # a block of a system prompt, or one of the model's own items in OpenAI's Responses
            yield _message("assistant" if role == "user" and "text" not in message else role, [message])


class RecentConversations:
    """A request repeats most of the one before it, which need not be read again."""

    def __init__(self, how_many: int) -> None:
        self._recent: deque[list[tuple[object, tuple[Message, ...]]]] = deque(maxlen=how_many)

    def read(self, given: object) -> Iterator[Message]:
        """As `read_messages`. It keeps what it is given, so nobody else may change that."""
        if not isinstance(given, list):
            return read_messages(given)
        same: list[tuple[object, tuple[Message, ...]]] = []
        for earlier in reversed(self._recent.copy()):
            if len(earlier) > len(same):
                same = max(same, _same_start(earlier, given), key=len)
        # A history that is trimmed has the same messages in other places.
        latest = self._recent[-1][len(same) :] if self._recent else []
        moved = {_plain_content(pair[0]): pair for pair in latest}
        read = same
        for message in given[len(same) :]:
            pair = moved.get(_plain_content(message))
            read.append(pair if pair and pair[0] == message else (message, tuple(read_messages([message]))))
        self._recent.append(read)
        return (message for _, messages in read for message in messages)

    def forget(self) -> None:
        self._recent.clear()


def _plain_content(message: object) -> str | None:
    return (
        content if isinstance(message, dict) and isinstance(content := message.get("content"), str) else None
    )


def _same_start(earlier: list[tuple[object, T]], given: list[object]) -> list[tuple[object, T]]:
    pairs = zip(earlier, given, strict=False)
    return earlier[: next((n for n, ((old, _), new) in enumerate(pairs) if old != new), len(given))]


def as_read(block: Json) -> str:
    """A block that has no plain text, as JSON."""
    kept = {key: value for key, value in block.items() if key not in _UNREAD_KEYS and value is not None}
    return text_of(kept) if kept else ""


def _spoken(message: Json, role: Role | None) -> Iterator[Message]:
    role = role or _ROLES.get(str(message.get("role")), "user")
    blocks = []
    for block in listed(field(message, "content", "parts")):
        if isinstance(block, dict) and (result := result_in(block)):
            yield result
        else:
            blocks.append(block)
    for call in listed(field(message, "tool_calls", "function_call")):
        blocks.append(field(call, "function", "custom") or call)
    blocks += [{"type": "image", "data": image} for image in listed(message.get("images"))]
    if role == "tool":
        yield _message(role, blocks, field(message, "tool_call_id"), tool=field(message, "name", "tool_name"))
    elif blocks:
        yield _message(role, blocks)


def result_in(block: Json) -> Message | None:
    kind = str(block.get("type"))
    if kind == "tool_result":
        content = listed(block.get("content"))
        return _message("tool", content, block.get("tool_use_id"), is_error=block.get("is_error") is True)
    if kind.endswith("_call_output"):
        return _message("tool", listed(block.get("output")), field(block, "call_id", "id"))
    if result := field(block, "toolResult"):
        content, failed = listed(field(result, "content")), field(result, "status") == "error"
        return _message("tool", content, field(result, "toolUseId"), is_error=failed)
    if result := field(block, "functionResponse", "function_response"):
        response = field(result, "response")
        # The SDK puts a function's own value under one of these keys.
        value = field(response, "result", "output", "error") if len(response or ()) == 1 else None
        content = [text_of(response if value is None else value), *listed(field(result, "parts"))]
        failed = bool(field(response, "error"))
        return _message("tool", content, field(result, "id"), tool=field(result, "name"), is_error=failed)
    return None


def _message(
    role: Role, blocks: list[object], call_id: object = None, *, tool: object = None, is_error: bool = False
) -> Message:
    texts, media = [], []
    for block in blocks:
        if not isinstance(block, dict):
            texts.append(text_of(block))
        elif isinstance(text := block.get("text"), str):
            texts.append(text)
        elif found := _medium(block):
            media.append(found)
        else:
            texts.append(as_read(block))
    return Message(
        role, tuple(filter(None, texts)), text_of(call_id), tuple(media), "", text_of(tool), is_error
    )


def _medium(block: Json) -> str:
    """Empty for a document that is given as text."""
    if block.get("type") not in _MEDIA_TYPES and field(block, *_MEDIA_KEYS) is None:
        return ""
    holder: object = block
    while isinstance(holder, dict) and holder.get("type") not in ("text", "content"):
        holder = field(holder, *_MEDIA_VALUES, *_MEDIA_HOLDERS)
    return holder if isinstance(holder, str) else ""
