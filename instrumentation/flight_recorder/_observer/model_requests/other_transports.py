"""Models that are reached over gRPC or WebSocket. What they are sent is not read, so the run has a gap."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from flight_recorder._context.run_scope import recognised_run
from flight_recorder._context.scope import SCOPE, Scope, current_scope
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.context.accounting import note_answer
from flight_recorder_client.context.run_account import account_of
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.model_apis.endpoints import is_model_method, is_model_socket
from flight_recorder_proto.record_pb2 import Gap

OVER_GRPC = "a request to a model over gRPC"
OVER_WEBSOCKET = "a request to a model over WebSocket"

_GRPC_CALLS = {
    "grpc._channel": (
        *(f"_UnaryUnaryMultiCallable.{name}" for name in ("__call__", "with_call", "future")),
        *(f"_{kind}MultiCallable.__call__" for kind in ("UnaryStream", "StreamStream")),
    ),
    "grpc.aio._channel": tuple(
        f"{kind}MultiCallable.__call__" for kind in ("UnaryUnary", "UnaryStream", "StreamStream")
    ),
}

# Audio is sent in many small messages.
_runs_with_gap: "weakref.WeakSet[Run]" = weakref.WeakSet()


def install(patches: Patches) -> None:
    points: list[tuple[str, str, Callable[[Any], None]]]
    points = [(module, name, _grpc_call) for module, names in _GRPC_CALLS.items() for name in names]
    for module in ("websockets.asyncio.client", "websockets.sync.client"):
        points.append((module, "ClientConnection.send", _websockets_message))
    for name in ("send_str", "send_bytes"):
        points.append(("aiohttp", f"ClientWebSocketResponse.{name}", _aiohttp_message))
    for module, name, look in points:
        patches.when_imported(module, partial(patches.wrap, name=name, wrapper=_after(harmless(look))))


def _after(look: Callable[[Any], None]) -> Wrapper:
    def send(wrapped: Callable[..., Any], sender: object, args: Any, kwargs: Any) -> Any:
        if not own_work.depth:
            look(sender)
        return wrapped(*args, **kwargs)

    return send


def _grpc_call(stub: Any) -> None:
    if is_model_method(stub._method.decode()):
        scope = current_scope()
        # A framework has shown the request already, as it handed it to its model.
        if not (scope and not scope.call and account_of(scope.run).handed_over):
            _note_gap(OVER_GRPC)


def _websockets_message(connection: Any) -> None:
    if connection.request and is_model_socket(connection.request.path.partition("?")[0]):
        _note_gap(OVER_WEBSOCKET)


def _aiohttp_message(connection: Any) -> None:
    if is_model_socket(connection._response.url.path):
        _note_gap(OVER_WEBSOCKET)


def _note_gap(detail: str) -> None:
    scope = current_scope()
    if scope is None or scope.run.is_over or scope.run.is_process_run:
        SCOPE.set(scope := Scope(recognised_run(None)))
    if scope.run not in _runs_with_gap:
        _runs_with_gap.add(scope.run)
        scope.run.note_gap(Gap.REASON_UNOBSERVED, detail)
    note_answer(scope.run)
