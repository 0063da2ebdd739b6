"""The one way in: whatever the transport, a request is filtered and made durable here."""

import logging
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from weakref import WeakValueDictionary

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.errors import TooLarge
from flight_recorder_processor.ingest import metrics
from flight_recorder_processor.ingest.admission import Lane
from flight_recorder_processor.ingest.filters.facts import FactFilter, fact_id_of, split_facts
from flight_recorder_processor.ingest.filters.message_calls import MessageBatch
from flight_recorder_processor.ingest.filters.telemetry import TelemetryFilter
from flight_recorder_processor.ingest.otlp.from_json import parse_json, read_json
from flight_recorder_processor.ingest.otlp.from_protobuf import count_points, read_protobuf
from flight_recorder_processor.ingest.otlp.wire import Group, InvalidItem, Signal
from flight_recorder_processor.ingest.outcome import Outcome
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord, Receipt
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_INTENT, FactReceipts, Record

logger = logging.getLogger(__name__)

# A large request is appended in parts, so that an intent never waits long for the writer.
# If a later part fails, the sender's retry finds the earlier ones to be duplicates.
_ITEMS_PER_APPEND = 512
_FACT_WORKERS = 2

_intakes: WeakValueDictionary[int, "Intake"] = WeakValueDictionary()


def intake_of(recorder: Recorder) -> "Intake":
    """Both ports and `import` share one, and so share its limits."""
    intake = _intakes.get(id(recorder))
    if intake is None:
        intake = _intakes[id(recorder)] = Intake(recorder)
    return intake


class Intake:
    """Decodes, filters and appends what senders post."""

    def __init__(self, recorder: Recorder) -> None:
        config = recorder.config
        privacy = Privacy(config.privacy, recorder.digest_key)
        self.limits = config.limits
        self.bulk_lane = Lane("bulk", config.limits, workers=1)
        self.fact_lane = Lane("facts", config.limits, workers=_FACT_WORKERS)
        self._recorder = recorder
        self._facts = FactFilter(privacy)
        self._telemetry = TelemetryFilter(privacy, config.limits, config.tools, recorder.writer.log.origin)
        self._tally = metrics.Tally()
        self._warned_of_metrics = False

    def accept_otlp(self, signal: Signal, caller: Caller, body: bytes, *, as_json: bool = False) -> Outcome:
        """Raises BadInput before anything is stored, or Unavailable."""
        groups, count = [], 0
        for group in read_json(parse_json(body), signal) if as_json else read_protobuf(body):
            groups.append(group)
            self._check_count(count := count + len(group.items))
        outcome = Outcome()
        self.accept_groups(signal, caller, [(group, outcome) for group in groups])
        if outcome.metric_points and not self._warned_of_metrics:
            self._warned_of_metrics = True
            logger.warning("OTLP metrics are acknowledged and counted, but not kept or forwarded.")
        return outcome

    @in_turn
    def accept_groups(self, signal: Signal, caller: Caller, groups: Iterable[tuple[Group, Outcome]]) -> None:
        """Adds what became of each group's items to the outcome beside it."""
        if signal == "metrics":
            for group, outcome in groups:
                points = sum(map(count_points, group.items))
                outcome.metric_points += points
                metrics.METRIC_POINTS_DROPPED.inc(points)
            return
        batch = MessageBatch(caller.owner)
        filtered = self._filter_groups(signal, caller, groups, batch)
        while part := list(islice(filtered, _ITEMS_PER_APPEND)):
            receipts = self._append(signal, caller, [entry for entry, _, _ in part])
            for (entry, notable, outcome), receipt in zip(part, receipts, strict=True):
                if receipt.duplicate:
                    outcome.duplicates += 1
                    continue
                outcome.accepted += 1
                if notable is not None:
                    self._tally.count(notable, entry.owner)
            self._append_calls_in_messages(batch, caller)

    def accept_facts(self, caller: Caller, body: bytes, *, arrived: float) -> FactReceipts:
        """Every fact is either durable or refused for good. `arrived` is a `perf_counter` time."""
        raws = split_facts(body)
        self._check_count(len(raws))
        answer, kept = FactReceipts(), []
        for raw in raws:
            try:
                kept.append(self._facts.filter(raw, caller))
            except InvalidItem as error:
                answer.refusals.add(fact_id=fact_id_of(raw), reason=str(error))
                metrics.REFUSED.labels("facts", "invalid_item").inc()
        receipts = self._append("facts", caller, [entry for entry, _ in kept]) if kept else []
        for (entry, record), receipt in zip(kept, receipts, strict=True):
            answer.receipts.add(fact_id=record.fact_id, **receipt._asdict())
            if record.kind == KIND_INTENT:
                metrics.INTENT_SECONDS.observe(time.perf_counter() - arrived)
            if not receipt.duplicate:
                self._tally.count(record, entry.owner)
        return answer

    def _check_count(self, count: int) -> None:
        if count > self.limits.items_per_request:
            raise TooLarge(
                f"The request holds more than {self.limits.items_per_request:,} items. "
                "Send smaller batches, or raise limits.items_per_request."
            )

    def _filter_groups(
        self, signal: Signal, caller: Caller, groups: Iterable[tuple[Group, Outcome]], batch: MessageBatch
    ) -> Iterator[tuple[NewRecord, Record | None, Outcome]]:
        """Each item's entry, with its record if that could count as tainted or denied."""
        filter_item = self._telemetry.filter_span if signal == "traces" else self._telemetry.filter_log
        for group, outcome in groups:
            try:
                emitter = self._telemetry.emitter_of(group)
            except Exception as error:
                _reject(signal, outcome, error, len(group.items))
                continue
            for item in group.items:
                if isinstance(item, InvalidItem):
                    _reject(signal, outcome, item)
                    continue
                try:
                    entry, record = filter_item(item, emitter, caller, batch)
                except Exception as error:
                    _reject(signal, outcome, error)
                else:
                    notable = record.HasField("taint") or record.HasField("decision") or record.writes
                    yield entry, record if notable else None, outcome

    def _append_calls_in_messages(self, batch: MessageBatch, caller: Caller) -> None:
        """These are not the sender's items, so no count includes them."""
        entries = self._telemetry.calls_in_messages(batch, caller)
        while part := list(islice(entries, _ITEMS_PER_APPEND)):
            self._recorder.writer.append(part, caller)
        self._telemetry.remember(batch)

    def _append(self, signal: str, caller: Caller, entries: list[NewRecord]) -> list[Receipt]:
        receipts = self._recorder.writer.append(entries, caller)
        duplicates = sum(receipt.duplicate for receipt in receipts)
        metrics.ACCEPTED.labels(signal).inc(len(receipts) - duplicates)
        metrics.DUPLICATES.labels(signal).inc(duplicates)
        return receipts


def _reject(signal: Signal, outcome: Outcome, error: Exception, count: int = 1) -> None:
    if isinstance(error, InvalidItem):
        reason = str(error)
    elif isinstance(error, DecodeError):
        reason = "it is not valid protobuf"
    else:
        # Only the type is logged: the message could quote what was sent.
        reason = f"the recorder failed to filter it ({type(error).__name__}), which is a bug"
        if reason not in outcome.reasons:
            logger.error("An item of %s was rejected: %s.", signal, reason)
    outcome.reasons[reason] += count
    metrics.REFUSED.labels(signal, "invalid_item").inc(count)
