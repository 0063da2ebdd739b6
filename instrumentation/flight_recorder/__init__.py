"""Records what an agent read before it acted: `import flight_recorder as fr`."""

from importlib import import_module
from typing import TYPE_CHECKING

from flight_recorder_client.base.errors import ConfigurationError, IntentNotRecorded

if TYPE_CHECKING:
    from flight_recorder._api import (
        derivation,
        flush,
        forget,
        gate_decision,
        gate_request,
        instrument,
        intent,
        lease_grant,
        lease_revoke,
        policy_denial,
        read,
        retrieval,
        run,
        uninstrument,
    )
    from flight_recorder._recording.decorator import tool
    from flight_recorder._recording.status import status

__all__ = [
    "ConfigurationError",
    "IntentNotRecorded",
    "derivation",
    "flush",
    "forget",
    "gate_decision",
    "gate_request",
    "instrument",
    "intent",
    "lease_grant",
    "lease_revoke",
    "policy_denial",
    "read",
    "retrieval",
    "run",
    "status",
    "tool",
    "uninstrument",
]

_MODULES = {"status": "_recording.status", "tool": "_recording.decorator"}

if not TYPE_CHECKING:
    # Loaded at first use, because the git hook imports this package and must not pay for the SDK.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES.get(name, '_api')}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
