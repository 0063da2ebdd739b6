"""What a request to a model holds, whichever provider or framework carries it."""

from typing import Literal, NamedTuple

Role = Literal["system", "user", "assistant", "tool", "tool_definition"]


class Item(NamedTuple):
    """One message, one tool's result, or one tool definition."""

    role: Role
    texts: tuple[str, ...] = ()
    """Only what the model reads, so that a message is the same item in each request. JSON is fine."""
    call_id: str = ""
    """For a tool's result, the call that it answers."""
    media: tuple[str | bytes, ...] = ()
    """Parts that are not text, each as it was given: bytes, base64, a URL or a provider's file id."""
    held: str = ""
    """The name of the field by which the provider adds something that this run did not show it, such as
    `previous_response_id`. Never its value. It leaves a gap."""
