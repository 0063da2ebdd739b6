"""The writer's side of `flight-recorder import`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.bulk import BulkFilter
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.ingest.otlp.downloads import requests_in
from flight_recorder_processor.ingest.otlp.from_json import JsonSyntaxError, parse_json, read_json, signals_in
from flight_recorder_processor.ingest.otlp.from_protobuf import read_protobuf, signal_of
from flight_recorder_processor.ingest.otlp.wire import Group, Signal
from flight_recorder_processor.ingest.outcome import Outcome
from flight_recorder_processor.writing.recorder import Recorder


def import_batch(recorder: Recorder, **batch: Any) -> list[dict[str, Any]]:
    """With no server. A server passes its own intake to `import_through`."""
    with closing(Intake(recorder)) as intake:
        return import_through(intake, **batch)


def import_through(intake: Intake, *, layout: list[tuple[int, bool]], payload: bytes) -> list[dict[str, Any]]:
    """`layout` has each document's length in `payload`, and whether it is JSON."""
    return intake.submit(partial(_accept, layout, payload), len(payload)).result()


def _accept(layout: list[tuple[int, bool]], payload: bytes, bulk: BulkFilter) -> list[dict[str, Any]]:
    groups: dict[Signal, list[tuple[Group, Outcome]]] = defaultdict(list)
    outcomes, errors, start = [], {}, 0
    for index, (length, is_json) in enumerate(layout):
        outcomes.append(outcome := Outcome())
        try:
            for signal, group in _groups_in(payload[start : start + length], is_json=is_json):
                groups[signal].append((group, outcome))
        except BadInput as error:
            errors[index] = error
        start += length
    for signal, of_signal in groups.items():
        bulk.accept_groups(signal, OPERATOR, of_signal)
    return [_result(outcome, errors.get(index)) for index, outcome in enumerate(outcomes)]


def _groups_in(data: bytes, *, is_json: bool) -> Iterator[tuple[Signal, Group]]:
    if not is_json or not data:
        yield from ((signal_of(group), group) for group in read_protobuf(data))
        return
    for request in requests_in(parse_json(data)):
        yield from ((signal, group) for signal in signals_in(request) for group in read_json(request, signal))


def _result(outcome: Outcome, error: BadInput | None) -> dict[str, Any]:
    return {
        "accepted": outcome.accepted,
        "duplicates": outcome.duplicates,
        "metric_points": outcome.metric_points,
        "rejected": outcome.rejected,
        "reason": str(error) if error else outcome.explanation(),
        "line": error.line if isinstance(error, JsonSyntaxError) else 1,
    }
