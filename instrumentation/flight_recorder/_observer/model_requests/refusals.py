"""An SDK retries what fails. A request whose reply was refused is not sent, and paid for, again in vain."""

import sys
from functools import cache

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.config.current import configuration
from flight_recorder_client.runs.fact_stream import why_intents_fail
from flight_recorder_proto.model_apis.requests import ModelRequest

MAX_REFUSED = 1000

# Why each was refused, by the request's hash.
_refused: dict[int, str] = {}


def remember(request: ModelRequest, refusal: IntentNotRecorded) -> IntentNotRecorded:
    """Returns the error to raise."""
    if len(_refused) >= MAX_REFUSED:
        _refused.clear()
    _refused[hash(request)] = str(refusal)
    return _error(str(refusal))


def was_refused(request: ModelRequest) -> bool:
    return bool(_refused) and hash(request) in _refused


def refuse_again(request: ModelRequest) -> None:
    """Raises IntentNotRecorded unless the recorder is back."""
    if message := _refused.get(hash(request)):
        settings = configuration().settings
        if settings.problems or why_intents_fail(settings):
            raise _error(message)
        _refused.pop(hash(request), None)


def _error(message: str) -> IntentNotRecorded:
    """Anthropic's SDK lets its own errors through, and reports any other as a failed connection."""
    own = getattr(sys.modules.get("anthropic"), "AnthropicError", None)
    return (_also(own) if isinstance(own, type) else IntentNotRecorded)(message)


@cache
def _also(other: type) -> type[IntentNotRecorded]:
    namespace = {"__module__": "flight_recorder", "__reduce__": lambda self: (IntentNotRecorded, self.args)}
    return type(IntentNotRecorded.__name__, (IntentNotRecorded, other), namespace)
