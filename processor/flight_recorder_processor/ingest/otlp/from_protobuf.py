"""Splits an OTLP request in protobuf into its items."""

from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.wire import MESSAGES, Group, InvalidItem, Signal

_POINT_KINDS = ("gauge", "sum", "histogram", "exponential_histogram", "summary")


def read_protobuf(body: bytes) -> Iterator[Group]:
    """Raises BadInput."""
    try:
        request = MESSAGES["Request"].FromString(body)
        for resource in map(MESSAGES["ResourceItems"].FromString, request.resources):
            for scope in map(MESSAGES["ScopeItems"].FromString, resource.scopes):
                if items := scope.items[:]:
                    yield Group(resource.resource, resource.schema_url, scope.scope, scope.schema_url, items)
    except DecodeError:
        hint = " It looks like JSON: send that as application/json." if body.startswith(b"{") else ""
        raise BadInput(f"This is not an OTLP export request in protobuf, or it is cut short.{hint}") from None


def count_points(metric: bytes | InvalidItem) -> int:
    if isinstance(metric, bytes):
        with suppress(DecodeError):
            parsed = MESSAGES["Metric"].FromString(metric)
            return sum(len(getattr(parsed, kind).data_points) for kind in _POINT_KINDS)
    return 0


def signal_of(group: Group) -> Signal:
    """Protobuf does not name its type, but the three kinds of item give their fields different wire types."""
    named = False
    for item in group.items:
        with suppress(DecodeError):
            span = MESSAGES["Span"].FromString(item)
            if span.start_time_unix_nano or (len(span.trace_id), len(span.span_id)) == (16, 8):
                return "traces"
            # Field 1 is a metric's name, and in a log record a number.
            named = named or bool(span.trace_id)
    if not named:
        return "logs"
    return "metrics" if any(map(count_points, group.items)) else "traces"
