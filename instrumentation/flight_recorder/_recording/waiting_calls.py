"""Calls that a model has asked for, until an adapter or `fr.tool` sees one run and takes it over."""

import os
from typing import TYPE_CHECKING

from flight_recorder._context.scope import current_scope
from flight_recorder._context.spans import request_user
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.profile import Effect

if TYPE_CHECKING:
    from flight_recorder._recording.requested_call import RequestedCall

# Oldest first, each with the user whose request led to it.
waiting: dict["RequestedCall", str] = {}
# What `fr.tool` was told, since a request names a tool and not its function.
declared_effects: dict[str, Effect | None] = {}


def declare(name: str, effect: Effect | None) -> None:
    """Of two tools with one name, either may be the one that runs."""
    declared_effects[name] = effect if declared_effects.get(name, effect) == effect else "consequential"


def claim(name: str, call_id: str, arguments: GivenArguments) -> "RequestedCall | None":
    """The call that a tool is about to carry out. Each is given away once."""
    if not waiting:
        return None
    scope, user = current_scope(), request_user() or ""
    if scope and scope.call and scope.call.observation and scope.call not in waiting:
        return None  # inside a tool that is already running
    ranked = []
    for call, its_user in waiting.copy().items():
        if call.name != name or (call_id and call.call_id and call_id != call.call_id):
            continue
        asked = call.arguments.named
        differing = sum(str(arguments.named.get(key)) != str(value) for key, value in asked.items())
        is_here = scope is not None and scope.run is call.run
        # A reply that came in a task of its own made no run current for its caller.
        is_adrift = call.run.is_recognised and (scope is None or scope.run.is_recognised) and user == its_user
        if is_here or (is_adrift and not differing):
            ranked.append(((not is_here, differing), call))
    for _, call in sorted(ranked, key=lambda pair: pair[0]):
        if waiting.pop(call, None) is not None:
            return call
    return None


os.register_at_fork(after_in_child=waiting.clear)
