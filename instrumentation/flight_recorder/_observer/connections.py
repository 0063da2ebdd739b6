"""Connections that no observed client accounts for. What passes over them is not seen, so they are gaps."""

import socket
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from flight_recorder._context.scope import current_observation
from flight_recorder._observer.noise import is_runtime_at_work
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls import open_connections
from flight_recorder_client.calls.observation import Observation

# The call whose request an observed HTTP client is sending. Async clients connect in tasks of their own.
sending_for: ContextVar[Observation | None] = ContextVar("flight_recorder_sending", default=None)


def install(patches: Patches) -> None:
    """These connect from C, which raises no audit event."""

    def patch_uvloop(module: ModuleType) -> None:
        for name in ("create_connection", "create_unix_connection"):
            patches.wrap(module.Loop, name, _connect_on_uvloop)

    def patch_psycopg(module: ModuleType) -> None:
        # Every exchange with the server goes through `wait`, whenever the connection was made.
        for name in ("Connection.wait", "AsyncConnection.wait"):
            patches.wrap(module, name, _exchange)

    patches.when_imported("uvloop", patch_uvloop)
    patches.when_imported("psycopg", patch_psycopg)


def audit_handlers() -> dict[str, Callable[..., None]]:
    return {"socket.connect": _on_connect}


def is_tool_at_work(observation: Observation) -> bool:
    """False inside an exporter, a log handler or an import."""
    # Exporters suppress instrumentation around their own requests.
    return is_instrumentation_enabled() and not is_runtime_at_work(observation.call.anchor)


def is_tools_own(observation: Observation) -> bool:
    """Whether this is the tool's traffic, and no observed client's."""
    return sending_for.get() is not observation and is_tool_at_work(observation)


def _on_connect(observation: Observation, connection: socket.socket, address: object) -> None:
    # A datagram socket is connected to send metrics, or only to learn this machine's address.
    if connection.type != socket.SOCK_DGRAM and is_tools_own(observation):
        observation.went_unseen()
        open_connections.sockets.remember(observation.call.name, connection.fileno())


async def _connect_on_uvloop(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    # A socket that is handed over was seen as it connected.
    observation = _note_use() if kwargs.get("sock") is None else None
    connected = await wrapped(*args, **kwargs)
    if observation:
        _remember_transport(observation, connected[0])
    return connected


@harmless
def _remember_transport(observation: Observation, transport: Any) -> None:
    if connection := transport.get_extra_info("socket"):
        open_connections.sockets.remember(observation.call.name, connection.fileno())


def _exchange(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    _note_use()
    return wrapped(*args, **kwargs)


@harmless
def _note_use() -> Observation | None:
    observation = current_observation()
    if observation is None or own_work.depth or not is_tools_own(observation):
        return None
    observation.went_unseen()
    return observation
