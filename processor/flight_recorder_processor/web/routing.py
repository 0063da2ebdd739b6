"""A route cannot exist without saying who may use it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.callers import Role

Rule = Literal[
    "public",
    # An ingest token, but none while the recorder is bound to loopback, unless that is configured.
    "ingest",
    # An ingest token, always.
    "ingest-token",
    # A read, audit or admin token.
    "read",
    # As "read", but by cookie too, and a browser without one is sent to sign in.
    "console",
]

# The least of them first.
ROLES: dict[Rule, tuple[Role, ...]] = {
    "ingest": ("ingest", "admin"),
    "ingest-token": ("ingest", "admin"),
    "read": ("read", "audit", "admin"),
    "console": ("read", "audit", "admin"),
}


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    rule: Rule
    endpoint: Callable[[Request], Awaitable[Response]] | Callable[[Request], Response]
    """A plain function runs in a worker thread. The caller is in `request.state.caller`."""
