"""Decodes and filters telemetry. It touches no store, so a worker process can run it too."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple, Protocol

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.config.ingest import LimitSettings, PrivacySettings
from flight_recorder_processor.ingest.admission import check_count
from flight_recorder_processor.ingest.filters.message_calls import MessageBatch
from flight_recorder_processor.ingest.filters.telemetry import TelemetryFilter
from flight_recorder_processor.ingest.otlp.compression import decompress
from flight_recorder_processor.ingest.otlp.from_json import parse_json, read_json
from flight_recorder_processor.ingest.otlp.from_protobuf import count_points, read_protobuf
from flight_recorder_processor.ingest.otlp.wire import Group, InvalidItem, Signal
from flight_recorder_processor.ingest.outcome import Counts, Notable, Outcome, notable_in
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.tools.rules import ToolRule

logger = logging.getLogger(__name__)

# A large request is appended in parts, so that an intent never waits long for the writer.
# If a later part fails, the sender's retry finds the earlier ones to be duplicates.
_ITEMS_PER_APPEND = 512


class FilterSettings(NamedTuple):
    """All that a filter needs. It holds the digest key, and no other secret."""

    privacy: PrivacySettings
    limits: LimitSettings
    tools: Mapping[str, ToolRule]
    origin: str
    digest_secret: bytes


class BulkPart(NamedTuple):
    """What goes with the entries of one append."""

    caller: Caller
    signal: Signal
    notables: list[Notable | None]
    """One for each entry; or empty for records that the filter added, which no count includes."""


class Sink(Protocol):
    """Where a filter's results go."""

    def append(self, entries: list[NewRecord], part: BulkPart) -> list[bool]:
        """Returns once they are durable, and says which were duplicates. Raises RecorderError."""

    def count(self, counts: Counts) -> None:
        """For the items that are not appended."""


class BulkFilter:
    def __init__(self, settings: FilterSettings, sink: Sink) -> None:
        privacy = Privacy(settings.privacy, DigestKey(settings.digest_secret))
        self._limits, self._sink = settings.limits, sink
        self._telemetry = TelemetryFilter(privacy, settings.limits, settings.tools, settings.origin)

    def accept_request(
        self, signal: Signal, caller: Caller, body: bytes, encoding: str, *, as_json: bool
    ) -> Outcome:
        """Raises BadInput before anything is stored, or Unavailable."""
        body = decompress(body, encoding, self._limits.request_bytes)
        groups, count = [], 0
        for group in read_json(parse_json(body), signal) if as_json else read_protobuf(body):
            groups.append(group)
            check_count(count := count + len(group.items), self._limits)
        outcome = Outcome()
        self.accept_groups(signal, caller, [(group, outcome) for group in groups])
        return outcome

    def accept_groups(self, signal: Signal, caller: Caller, groups: Iterable[tuple[Group, Outcome]]) -> None:
        """Adds what became of each group's items to the outcome beside it."""
        counts = Counts(signal)
        if signal == "metrics":
            for group, outcome in groups:
                outcome.metric_points += (points := sum(map(count_points, group.items)))
                counts.metric_points += points
        else:
            self._append_groups(signal, caller, groups, counts)
        if counts.rejected or counts.metric_points:
            self._sink.count(counts)

    def _append_groups(
        self, signal: Signal, caller: Caller, groups: Iterable[tuple[Group, Outcome]], counts: Counts
    ) -> None:
        batch = MessageBatch(caller.owner)
        filtered = self._filter_groups(signal, caller, groups, batch, counts)
        while items := list(islice(filtered, _ITEMS_PER_APPEND)):
            part = BulkPart(caller, signal, [notable for _, notable, _ in items])
            duplicates = self._sink.append([entry for entry, _, _ in items], part)
            for (_, _, outcome), is_duplicate in zip(items, duplicates, strict=True):
                outcome.accepted += not is_duplicate
                outcome.duplicates += is_duplicate
            calls = self._telemetry.calls_in_messages(batch, caller)
            while entries := list(islice(calls, _ITEMS_PER_APPEND)):
                self._sink.append(entries, BulkPart(caller, signal, []))
            self._telemetry.remember(batch)

    def _filter_groups(
        self,
        signal: Signal,
        caller: Caller,
        groups: Iterable[tuple[Group, Outcome]],
        batch: MessageBatch,
        counts: Counts,
    ) -> Iterator[tuple[NewRecord, Notable | None, Outcome]]:
        filter_item = self._telemetry.filter_span if signal == "traces" else self._telemetry.filter_log
        for group, outcome in groups:
            try:
                emitter = self._telemetry.emitter_of(group)
            except Exception as error:
                _reject(counts, outcome, error, len(group.items))
                continue
            for item in group.items:
                if isinstance(item, InvalidItem):
                    _reject(counts, outcome, item)
                    continue
                try:
                    entry, record = filter_item(item, emitter, caller, batch)
                except Exception as error:
                    _reject(counts, outcome, error)
                else:
                    may_count = record.HasField("taint") or record.HasField("decision") or record.writes
                    yield entry, notable_in(record, entry.owner) if may_count else None, outcome


def _reject(counts: Counts, outcome: Outcome, error: Exception, count: int = 1) -> None:
    if isinstance(error, InvalidItem):
        reason = str(error)
    elif isinstance(error, DecodeError):
        reason = "it is not valid protobuf"
    else:
        # Only the type is logged: the message could quote what was sent.
        reason = f"the recorder failed to filter it ({type(error).__name__}), which is a bug"
        if reason not in outcome.reasons:
            logger.error("An item of %s was rejected: %s.", counts.signal, reason)
    outcome.reasons[reason] += count
    counts.rejected += count
