"""The one way in: whatever the transport, a request is filtered and made durable here."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from operator import methodcaller
from typing import NamedTuple, TypeVar

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.ingest import metrics
from flight_recorder_processor.ingest.admission import Lane, check_count
from flight_recorder_processor.ingest.bulk import BulkFilter, BulkPart, FilterSettings
from flight_recorder_processor.ingest.fact_queue import Answer, FactQueue, FactRequest
from flight_recorder_processor.ingest.filters.facts import FactFilter, fact_id_of, split_facts
from flight_recorder_processor.ingest.otlp.compression import decompress
from flight_recorder_processor.ingest.otlp.wire import InvalidItem, Signal
from flight_recorder_processor.ingest.outcome import Counts, Outcome, notable_in
from flight_recorder_processor.ingest.workers import Workers
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_INTENT, FactReceipts, Record

_Result = TypeVar("_Result")


class _FilteredFacts(NamedTuple):
    request: FactRequest
    kept: list[tuple[NewRecord, Record]]
    answer: FactReceipts
    """With the refusals; the receipts are added once the rest is durable."""


class Intake:
    """Decodes, filters and appends what senders post. A server has one, so its limits hold for all ports."""

    def __init__(self, recorder: Recorder, workers: int | None = 0) -> None:
        """`workers` is as in the configuration. With any, it must be closed."""
        config, key = recorder.config, recorder.digest_key
        self.limits = config.limits
        self.bulk_lane, self.fact_lane = Lane(config.limits), Lane(config.limits)
        self.fact_queue = FactQueue(self.accept_together, config.limits)
        self._writer = recorder.writer
        self._facts = FactFilter(Privacy(config.privacy, key))
        self._tally = metrics.Tally()
        settings = FilterSettings(
            config.privacy, config.limits, config.tools, self._writer.log.origin, key.secret
        )
        self.workers = Workers(workers, config, settings, self)
        self._bulk_threads = ThreadPoolExecutor(self.workers.count or 1, "bulk")

    def close(self) -> None:
        self._bulk_threads.shutdown(wait=False, cancel_futures=True)
        self.workers.close()
        self._bulk_threads.shutdown()
        self.fact_queue.close()

    def submit(self, task: Callable[[BulkFilter], _Result], size: int) -> Future[_Result]:
        """Queues bulk work on `size` bytes. The task and its result must pickle."""
        return self._bulk_threads.submit(self.workers.run, task, size)

    def submit_otlp(
        self, signal: Signal, caller: Caller, body: bytes, encoding: str = "", *, as_json: bool = False
    ) -> Future[Outcome]:
        """It fails with BadInput before anything is stored, or with Unavailable."""
        return self.submit(
            methodcaller("accept_request", signal, caller, body, encoding, as_json=as_json), len(body)
        )

    def accept_otlp(self, signal: Signal, caller: Caller, body: bytes, *, as_json: bool = False) -> Outcome:
        return self.submit_otlp(signal, caller, body, as_json=as_json).result()

    def append(self, entries: list[NewRecord], part: BulkPart) -> list[bool]:
        """With `count`, the sink of the bulk filters."""
        duplicates = [receipt.duplicate for receipt in self._writer.append(entries, part.caller)]
        counts = Counts(part.signal)
        for notable, is_duplicate in zip(part.notables, duplicates, strict=False):
            counts.add(notable, is_duplicate=is_duplicate)
        self.count(counts)
        return duplicates

    def count(self, counts: Counts) -> None:
        self._tally.count(counts)

    def accept_together(self, requests: Sequence[FactRequest]) -> list[Answer]:
        """Records the facts of several requests in one commit. No request fails for another's fault."""
        answers: list[Answer] = []
        filtered = []
        for request in requests:
            try:
                filtered.append(self._filter_facts(request))
                answers.append(filtered[-1].answer)
            except Exception as error:
                answers.append(error)
        try:
            self._commit_facts(filtered)
        except Exception as error:
            if len(filtered) > 1 and not isinstance(error, Unavailable):
                return [answer for request in requests for answer in self.accept_together([request])]
            return [answer if isinstance(answer, Exception) else error for answer in answers]
        return answers

    def _filter_facts(self, request: FactRequest) -> _FilteredFacts:
        raws = split_facts(decompress(request.body, request.encoding, self.limits.request_bytes))
        check_count(len(raws), self.limits)
        filtered = _FilteredFacts(request, [], FactReceipts())
        for raw in raws:
            try:
                filtered.kept.append(self._facts.filter(raw, request.caller))
            except InvalidItem as error:
                filtered.answer.refusals.add(fact_id=fact_id_of(raw), reason=str(error))
        return filtered

    def _commit_facts(self, filtered: list[_FilteredFacts]) -> None:
        facts = [(each, entry, record) for each in filtered for entry, record in each.kept]
        entries, callers = [entry for _, entry, _ in facts], [each.request.caller for each, _, _ in facts]
        receipts = self._writer.append_together(entries, callers) if facts else []
        counts = Counts("facts", rejected=sum(len(each.answer.refusals) for each in filtered))
        for (each, entry, record), receipt in zip(facts, receipts, strict=True):
            each.answer.receipts.add(fact_id=record.fact_id, **receipt._asdict())
            if record.kind == KIND_INTENT:
                metrics.INTENT_SECONDS.observe(time.perf_counter() - each.request.arrived)
            counts.add(notable_in(record, entry.owner), is_duplicate=receipt.duplicate)
        self.count(counts)
