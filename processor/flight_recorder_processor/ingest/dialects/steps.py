"""What a dialect reads, and what it finds there. None of it is filtered yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flight_recorder_proto.record_pb2 import Retrieval


class Event(NamedTuple):
    name: str
    values: dict[str, Any]


@dataclass(slots=True)
class TelemetryItem:
    """A span or a log record, as it was sent but for a span's name, which is masked."""

    name: str
    values: dict[str, Any]
    dropped: int = 0
    failed: bool = False
    events: Sequence[Event] = ()
    body: Any = None
    """A log record's."""


@dataclass(slots=True)
class ReportedCall:
    tool: str
    id: str = ""
    arguments: Any = None
    """None if they were not recorded. Like the result, they may be structured or text."""
    result: Any = None
    failed: bool = False
    remote: bool = False
    """An MCP server's tool, whose content is external."""
    cut_at: int | None = None
    """The length at which this emitter cuts an argument."""
    server: str = ""
    """The MCP server's name, where the emitter gives it."""
    commit: str = ""
    """The id of the commit that it made, perhaps abbreviated."""
    permission: "Permission | None" = None
    milliseconds: int = 0
    """How long before its event it began, if that event is all that tells of its approval."""


@dataclass(slots=True)
class Search:
    query: Any
    documents: Any
    source: str = ""
    count: int | None = None
    operation: Retrieval.Operation = Retrieval.OPERATION_SEARCH


@dataclass(slots=True)
class ResourceRead:
    uri: str


@dataclass(slots=True)
class ReportedMemoryChange:
    store: str
    records: Any
    removed: bool


@dataclass(slots=True)
class Permission:
    tool: str
    id: str
    allowed: bool
    source: str


class Other:
    """The dialect's own, but it neither reads nor writes."""


Step = ReportedCall | Search | ResourceRead | ReportedMemoryChange | Permission | Other


class Dialect(NamedTuple):
    name: str
    version: int
    """Raise it when the same input would give another record."""
    read: Callable[[TelemetryItem], Step | None]
    key: str = ""
    """An attribute that all its items have, if there is one. No other item is then given to `read`."""
