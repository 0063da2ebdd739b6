"""A route cannot exist without saying who may use it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.access.rules import Rule


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    rule: Rule
    endpoint: Callable[[Request], Awaitable[Response]] | Callable[[Request], Response]
    """A plain function runs in a worker thread. The caller is in `request.state.caller`."""
