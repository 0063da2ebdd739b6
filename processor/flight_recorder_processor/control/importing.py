"""`flight-recorder import` sends a file's requests, in batches, to whichever process writes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from flight_recorder_processor.control.channel import Operate
from flight_recorder_processor.ingest.otlp.files import NOT_UNDERSTOOD, Document

_BATCH_BYTES = 4 << 20
_BATCH_DOCUMENTS = 2000
_PROBLEMS_LISTED = 100


@dataclass
class ImportProblem:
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
class ImportReport:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    """Spans and log records, and one for each request that could not be read at all."""
    metric_points_dropped: int = 0
    problems: list[ImportProblem] = field(default_factory=list)
    problems_unlisted: int = 0
    lines_skipped: int = 0
    """What a program printed between the spans of its console exporter."""

    @property
    def items(self) -> int:
        return self.accepted + self.duplicates + self.rejected + self.metric_points_dropped

    def add_problems(self, other: "ImportReport") -> None:
        for problem in other.problems:
            self.reject(0, problem)
        self.rejected += other.rejected
        self.problems_unlisted += other.problems_unlisted

    def reject(self, count: int, problem: ImportProblem) -> None:
        self.rejected += count
        if len(self.problems) < _PROBLEMS_LISTED:
            self.problems.append(problem)
        else:
            self.problems_unlisted += 1


def import_file(operate: Operate, name: str, documents: Iterable[Document], report: ImportReport) -> None:
    before = report.items
    # What they are is known only once the whole file has been read.
    other_lines = ImportReport()
    is_empty, is_from_console = True, False
    for batch in _batches(documents):
        is_empty = False
        layout = [[len(document.data), document.is_json] for document in batch]
        results = operate("import", layout=layout, payload=b"".join(document.data for document in batch))
        for document, result in zip(batch, results, strict=True):
            report.accepted += result["accepted"]
            report.duplicates += result["duplicates"]
            report.metric_points_dropped += result["metric_points"]
            is_from_console = is_from_console or document.is_from_console
            if reason := document.problem or result["reason"]:
                line = document.line and document.line + result["line"] - 1
                has_items = result["accepted"] or result["duplicates"] or result["rejected"]
                counted_in = other_lines if not has_items and document.may_be_other_output else report
                counted_in.reject(result["rejected"] or 1, ImportProblem(name, line, document.number, reason))
    if is_from_console:
        report.lines_skipped += other_lines.rejected
    elif report.items > before or other_lines.rejected == 1:
        report.add_problems(other_lines)
    elif other_lines.rejected:
        report.reject(1, ImportProblem(name, None, None, NOT_UNDERSTOOD))
    if report.items == before:
        reason = "The file is empty." if is_empty else "No span, log record or metric was found in this file."
        report.reject(1, ImportProblem(name, None, None, reason))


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
