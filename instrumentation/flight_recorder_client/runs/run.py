"""One run as this process knows it: its provenance, its taint, and the reads that are not yet facts."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.base.text import identifier
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.run_context import RunContext, format_taint
from flight_recorder_client.runs.sender import is_worker_process, sender
from flight_recorder_client.runs.unused_answers import RunInputs, UnusedAnswers
from flight_recorder_proto.privacy.digests import format_unkeyed, unkeyed_digest
from flight_recorder_proto.privacy.masking import is_email
from flight_recorder_proto.record_pb2 import (
    KIND_READS,
    KIND_RUN_END,
    KIND_RUN_START,
    Access,
    Erasable,
    FactId,
    Gap,
    Provenance,
    Record,
    SpanlessCall,
    Taint,
)
from flight_recorder_proto.vocabulary import attributes
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope
from flight_recorder_proto.vocabulary.run_spans import stand_in_span_id
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITY_NAMES

MAX_ACCESSES_PER_FACT = 1000
# A run that nothing ends, such as the tool calls of one trace, ends its stream after this long unused.
IDLE_SECONDS = 5.0

Attributes = dict[str, str | bool | int]
SpanIds = tuple[bytes, bytes]
"""A trace's id, which is empty for the run's own, and a span's."""

# Each adds what the process as a whole has to say to the end of every run.
completing_ends: list[Callable[[Record], object]] = []
_runs: "weakref.WeakSet[Run]" = weakref.WeakSet()


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


class Run:
    has_any_recorded = False
    """Some run of this process has made a fact."""

    def __init__(self, run_id: str, provenance: Provenance, taint: Taint, *, owned: bool) -> None:
        """`owned` is false where the run began in another process."""
        self.id = run_id
        self.provenance = provenance
        self.external, self.sensitivity = taint.external, taint.sensitivity
        self.trace_id, self.span_id = os.urandom(16), b""
        self.has_own_user = False
        """Its user came from `fr.run` or a request, not from the environment."""
        self.has_fixed_user = False
        """Its user came from `fr.run`, which wins over a request's."""
        self.has_own_principal = bool(provenance.principal)
        self.is_over = False
        self.is_ambient = False
        """It gathers tool calls that are outside any run."""
        self.is_process_run = False
        self.is_recognised = False
        """Nothing opened it: it is known from its requests to a model."""
        self.lapses: Callable[[Run], bool] | None = None
        """Says whether it has stopped being the current run."""
        self.agents_at_work: set[object] = set()
        """The invocations of a framework's agents that are in progress. Their adapters see their calls."""
        self.lasts_until_exit = False
        self.inputs = RunInputs()
        self.unused_answers = UnusedAnswers()
        """Shared with the recognised runs that were current before it, in its thread or task."""
        self._owned = owned
        self._attributes: Attributes | None = None
        self._reset()
        _runs.add(self)

    def _reset(self) -> None:
        # Re-entrant, because collecting an abandoned generator can finish a call at any point.
        self._lock = threading.RLock()
        self._stream: FactStream | None = None
        self._stream_id = ""
        self._opened_at = 0
        self._is_started = False
        self._reads: dict[bytes, list[int]] = {}
        self._read_by: dict[tuple[bytes, SpanIds], None] = {}
        self._spanless: list[SpanlessCall] = []
        self._gaps: dict[bytes, int] = {}
        self._users: set[object] = set()
        self._used_at = time.monotonic()
        self.on_tick: set[Callable[[], object]] = set()
        """Each is called several times a second, on the sender's thread, while the stream is open."""
        self.when_ending: set[Callable[[], object]] = set()
        """Each ends work that has no end of its own, and is called as the run or the process ends."""
        self.unsettled: set[Callable[[], object]] = set()
        """Each notes reads that were held back, and is called before anything waits for the recorder."""

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self._users else time.monotonic() - self._used_at

    @property
    def parent_span_id(self) -> bytes:
        """For work that is in no span."""
        return self.span_id or stand_in_span_id(self.id)

    def hold(self, user: object) -> str:
        """Keeps the stream open until `release`. Returns its id in hex."""
        with self._lock:
            self._users.add(user)
            self._open()
            return self._stream_id

    @harmless
    def release(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            self._used_at = time.monotonic()
            if not self._users and (self.is_over or sender.is_exiting or is_worker_process()):
                self.close()

    def note_read(self, read: Read, began: int, call: SpanIds | None = None) -> None:
        with self._lock:
            if call and call[1]:
                self._read_by[read.encoded, call] = None
            if seen := self._reads.get(read.encoded):
                seen[0] = min(seen[0], began)
                seen[1] += 1
                return
            self._open()
            self._reads[read.encoded] = [began, 1]
            self.inputs.add(self.inputs.reads, read)
            self.add_taint(read)

    def note_spanless(self, span_id: bytes, tool: str, began: int, error_type: str = "") -> None:
        """A call that had no span has ended. The next fact says so."""
        call = SpanlessCall(span_id=span_id, tool=tool, error_type=error_type)
        call.start_time_unix_nano, call.end_time_unix_nano = began, time.time_ns()
        with self._lock:
            self._open()
            self._spanless.append(call)

    def note_gap(
        self, reason: Gap.Reason, detail: str = "", scope: GapScope = ANYTHING, began: int = 0
    ) -> None:
        """`began` is when it opened, if that was earlier than now."""
        gap = Gap(reason=reason, detail=identifier(detail), scope=scope.kind)
        gap.within, gap.folder = identifier(scope.within), identifier(scope.folder)
        self.note_encoded_gap(gap.SerializeToString(), began or time.time_ns())

    def note_encoded_gap(self, encoded: bytes, began: int) -> None:
        with self._lock:
            self._open()
            self.inputs.add(self.inputs.gaps, encoded)
            self._gaps[encoded] = min(began, self._gaps.get(encoded, began))

    def add_taint(self, source: Read | Access | Taint) -> None:
        with self._lock:
            if source.external > self.external or source.sensitivity > self.sensitivity:
                self.external |= source.external
                self.sensitivity = max(self.sensitivity, source.sensitivity)
                self._attributes = None

    def add(self, record: Record, erasable: Erasable | None = None) -> tuple[FactStream, FactId]:
        """Adds a fact, after every read so far."""
        with self._lock:
            stream = self.seal()
            for access in record.reads:
                self.add_taint(access)
                self.inputs.add(self.inputs.reads, Read.of(access))
            self._used_at = time.monotonic()
            return stream, stream.add(self._with_spanless(record), erasable)

    def seal(self) -> FactStream:
        """Turns everything noted so far into facts."""
        for settle in self.unsettled.copy():
            settle()
        with self._lock:
            stream = self._open()
            self._seal(stream)
            return stream

    def update(self, provenance: Provenance) -> None:
        """Fills in what became known after the run opened. Facts so far keep what they had."""
        with self._lock:
            self.provenance.MergeFrom(provenance)
            self._attributes = None
            if self._stream:
                self._stream.common = self._common()

    def tick(self) -> None:
        # Under the lock, or the run's next fact, or its end, could overtake work that is being ended here.
        with self._lock:
            for look in self.on_tick.copy():
                look()
            if self.idle_seconds > IDLE_SECONDS and not self.lasts_until_exit:
                self.close()
            elif self._stream:
                self._seal(self._stream)

    def end_open_work(self) -> None:
        while self.when_ending:
            with suppress(KeyError):  # another thread took the last
                self.when_ending.pop()()

    def close(self) -> None:
        """Ends the stream. A later fact of this run, from a thread that outlived it, opens another."""
        self.end_open_work()
        with self._lock:
            if self._stream is None:
                return
            stream = self.seal()
            self._stream = None
            end = Record(kind=KIND_RUN_END, span_id=self.span_id, ends_run=self._owned, taint=self.taint())
            for complete in completing_ends:
                complete(end)
            stream.add(self._with_spanless(end))
        sender.release(stream)

    def before_exec(self) -> None:
        """Its owner leaves it unfinished. A child only ends its own part, as it would by exiting."""
        with self._lock:
            if not self._owned:
                self.close()
            elif self._stream:
                self.seal()

    def taint(self) -> Taint:
        return Taint(external=self.external, sensitivity=self.sensitivity)

    def context(self, traceparent: str) -> RunContext:
        known = self.provenance
        # A program that asked for no receipts goes on without them, and so do its commits.
        never_waits = self.is_recognised and not configuration().settings.holds_requested_calls
        return RunContext(
            run=self.id,
            principal=known.principal,
            on_behalf_of=known.on_behalf_of,
            lease=known.lease,
            purpose=known.purpose,
            parent_run=known.parent_run,
            taint=format_taint(self.taint()),
            traceparent=traceparent or f"00-{self.trace_id.hex()}-{self.parent_span_id.hex()}-01",
            inherited=True,
            is_process_run=self.is_process_run or never_waits,
        )

    def span_attributes(self) -> Attributes:
        """What every span in the run is stamped with. The same object, until something changes."""
        if stamp := self._attributes:
            return stamp
        with self._lock:
            known = self.provenance
            values = {
                attributes.RUN: self.id,
                attributes.PARENT_RUN: known.parent_run,
                attributes.PRINCIPAL: _hide_address(known.principal),
                attributes.ON_BEHALF_OF: _hide_address(known.on_behalf_of),
                attributes.LEASE: known.lease,
                attributes.PURPOSE: known.purpose,
                attributes.TAINT_SENSITIVITY: SENSITIVITY_NAMES.get(self.sensitivity, ""),
            }
            self._attributes = {key: value for key, value in values.items() if value}
            self._attributes[attributes.TAINT_EXTERNAL] = self.external
            return self._attributes

    def _common(self) -> Record:
        return Record(run=self.id, trace_id=self.trace_id, provenance=self.provenance)

    def _open(self) -> FactStream:
        if self._stream is None:
            Run.has_any_recorded = True
            self._stream = FactStream(configuration().settings, self._common())
            self._stream_id, self._opened_at, self._is_started = self._stream.id.hex(), time.time_ns(), False
            self._used_at = time.monotonic()
            sender.adopt(self._stream, self)
        return self._stream

    def _seal(self, stream: FactStream) -> None:
        if not self._is_started:
            # As late as this, it names the agent and the trace, which are not always known at the start.
            self._is_started, stream.common = True, self._common()
            stream.add(
                Record(kind=KIND_RUN_START, span_id=self.span_id, start_time_unix_nano=self._opened_at)
            )
        reads, self._reads = list(self._reads.items()), {}
        read_by, self._read_by = self._read_by, {}
        gaps, self._gaps = self._gaps, {}
        calls: dict[bytes, list[SpanIds]] = {}
        for encoded, (trace_id, span_id) in read_by:
            is_own = trace_id == stream.common.trace_id
            calls.setdefault(encoded, []).append((b"" if is_own else trace_id, span_id))
        for start in range(0, len(reads), MAX_ACCESSES_PER_FACT):
            stream.add(self._with_spanless(_reads_fact(reads[start : start + MAX_ACCESSES_PER_FACT], calls)))
        if gaps:
            record = Record(kind=KIND_READS, start_time_unix_nano=min(gaps.values()))
            for encoded, began in gaps.items():
                record.gaps.add(time_unix_nano=began).MergeFromString(encoded)
            stream.add(record)

    def _with_spanless(self, record: Record) -> Record:
        if self._spanless:
            ended, self._spanless = self._spanless, []
            record.spanless_calls.extend(ended)
        return record


def taint_of(reads: Iterable[Access]) -> Taint:
    taint = Taint()
    for read in reads:
        taint.external |= read.external
        taint.sensitivity = max(taint.sensitivity, read.sensitivity)
    return taint


def _reads_fact(reads: list[tuple[bytes, list[int]]], calls: dict[bytes, list[SpanIds]]) -> Record:
    record = Record(kind=KIND_READS, end_time_unix_nano=time.time_ns())
    record.start_time_unix_nano = min(first for _, (first, _) in reads)
    for encoded, (first, count) in reads:
        access = record.reads.add(time_unix_nano=first, count=count if count > 1 else 0)
        access.MergeFromString(encoded)
        for trace_id, span_id in calls.get(encoded, ()):
            access.read_by.add(trace_id=trace_id, span_id=span_id)
    record.taint.CopyFrom(taint_of(record.reads))
    return record


def _hide_address(name: str) -> str:
    # Spans may pass through collectors and other backends before the recorder pseudonymises them.
    return format_unkeyed(unkeyed_digest("person", name)) if "@" in name and is_email(name) else name


@harmless
def _after_fork() -> None:
    for run in list(_runs):
        run._reset()
        run._owned = False


os.register_at_fork(after_in_child=_after_fork)
