"""`flight-recorder import`: the command sends a file's requests, in batches, to whichever process writes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.control.channel import Operate
from flight_recorder_processor.ingest.intake import Intake, intake_of
from flight_recorder_processor.ingest.otlp.files import Document
from flight_recorder_processor.ingest.otlp.from_json import JsonSyntaxError, parse_json, read_json, signals_in
from flight_recorder_processor.ingest.otlp.from_protobuf import read_protobuf, signal_of
from flight_recorder_processor.ingest.otlp.wire import Group, Signal
from flight_recorder_processor.ingest.outcome import Outcome
from flight_recorder_processor.writing.recorder import Recorder

_BATCH_BYTES = 4 << 20
_BATCH_DOCUMENTS = 2000
_PROBLEMS_LISTED = 100


@dataclass
class Problem:
    file: str
    line: int | None
    message_number: int | None
    reason: str

    def __str__(self) -> str:
        if self.line:
            return f"{self.file}, line {self.line}: {self.reason}"
        return (
            f"{self.file}{f', message {self.message_number}' if self.message_number else ''}: {self.reason}"
        )


@dataclass
class Report:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    """Spans and log records, and one for each request that could not be read at all."""
    metric_points_dropped: int = 0
    problems: list[Problem] = field(default_factory=list)
    problems_unlisted: int = 0

    def reject(self, count: int, problem: Problem) -> None:
        self.rejected += count
        if len(self.problems) < _PROBLEMS_LISTED:
            self.problems.append(problem)
        else:
            self.problems_unlisted += 1


def import_file(operate: Operate, name: str, documents: Iterable[Document], report: Report) -> None:
    batch = None
    for batch in _batches(documents):
        layout = [[len(document.data), document.is_json] for document in batch]
        results = operate("import", layout=layout, payload=b"".join(document.data for document in batch))
        for document, result in zip(batch, results, strict=True):
            report.accepted += result["accepted"]
            report.duplicates += result["duplicates"]
            report.metric_points_dropped += result["metric_points"]
            if reason := document.problem or result["reason"]:
                line = document.line and document.line + result["line"] - 1
                report.reject(result["rejected"] or 1, Problem(name, line, document.number, reason))
    if batch is None:
        report.reject(1, Problem(name, None, None, "The file is empty."))


def _batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document.data)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_DOCUMENTS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def import_batch(
    recorder: Recorder, *, layout: list[tuple[int, bool]], payload: bytes
) -> list[dict[str, Any]]:
    """The writer's side. `layout` has each document's length in `payload`, and whether it is JSON."""
    intake = intake_of(recorder)
    return intake.bulk_lane.workers.submit(_accept, intake, layout, payload).result()


def _accept(intake: Intake, layout: list[tuple[int, bool]], payload: bytes) -> list[dict[str, Any]]:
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
        intake.accept_groups(signal, OPERATOR, of_signal)
    return [_result(outcome, errors.get(index)) for index, outcome in enumerate(outcomes)]


def _groups_in(data: bytes, *, is_json: bool) -> Iterator[tuple[Signal, Group]]:
    if not is_json or not data:
        yield from ((signal_of(group), group) for group in read_protobuf(data))
        return
    document = parse_json(data)
    for request in document if isinstance(document, list) else [document]:
        if not (signals := signals_in(request)) and request != {}:
            raise BadInput("This JSON is not OTLP: it has no resourceSpans, resourceLogs or resourceMetrics.")
        yield from ((signal, group) for signal in signals for group in read_json(request, signal))


def _result(outcome: Outcome, error: BadInput | None) -> dict[str, Any]:
    return {
        "accepted": outcome.accepted,
        "duplicates": outcome.duplicates,
        "metric_points": outcome.metric_points,
        "rejected": outcome.rejected,
        "reason": str(error) if error else outcome.explanation(),
        "line": error.line if isinstance(error, JsonSyntaxError) else 1,
    }
