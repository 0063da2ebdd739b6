"""Makes a record of each tool call that only a model's messages show.

The model span's own record does not depend on any of this. What is remembered of a trace only saves
records: after a restart a call may be recorded again, and queries still count it once.
"""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from flight_recorder_processor.ingest.dialects.model_messages import MentionedCall, read_mentions
from flight_recorder_processor.ingest.dialects.model_spans import ModelMessages, continues, joined
from flight_recorder_processor.ingest.dialects.steps import ReportedCall
from flight_recorder_processor.ingest.filters.tool_calls import CallReader
from flight_recorder_processor.ingest.otlp.wire import MAX_ITEM_BYTES, MESSAGES
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_proto.record_pb2 import KIND_LOG, Call, Gap, Record
from flight_recorder_proto.tools.values import as_text, structured
from flight_recorder_proto.vocabulary.gap_scopes import CALLS_IN_MESSAGES

logger = logging.getLogger(__name__)

_EVENT_NAME = b"flight_recorder.call_in_messages"
_HISTORY_CALLS_PER_RECORD = 100
# Frameworks have a model give its final answer as a call of one of these. Nothing runs.
_ANSWER_TOOLS = frozenset({"final_answer", "final_result", "set_model_response"})

_Trace = tuple[str, bytes | str]
"""A caller's owner, and a trace id or else a run."""


class ModelItem(NamedTuple):
    """A model's span or log record, with the messages that its record leaves out."""

    record: Record
    exchange: ModelMessages


class CallRecord(NamedTuple):
    record: Record
    erasable: bytes


@dataclass(slots=True)
class TraceNotes:
    """What needs no further record in one trace."""

    recorded: set[Hashable] = field(default_factory=set)
    """Holds no content: ids, names and hashes."""
    asked: dict[Hashable, int] = field(default_factory=dict)
    """When each call was asked for, until its result comes."""


class MessageBatch:
    """The model items and the tool spans of one request to the recorder."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.items: dict[_Trace, list[ModelItem]] = {}
        self.tool_spans: list[Record] = []
        self.notes: dict[_Trace, TraceNotes] = {}

    def add(self, record: Record, exchange: ModelMessages) -> None:
        items = self.items.setdefault((self.owner, record.trace_id or record.run), [])
        # Log records may hold one message each. The reply comes last.
        if record.kind == KIND_LOG and items and items[-1].record.span_id == record.span_id:
            earlier = items[-1]
            if earlier.record.kind == KIND_LOG and earlier.exchange.reply is None:
                parts = [ModelMessages(each, None) for each in _parts(earlier.exchange.request)]
                items[-1] = ModelItem(record, joined([*parts, exchange]))
                return
        items.append(ModelItem(record, exchange))


class MessageCalls:
    def __init__(self, calls: CallReader) -> None:
        self._calls = calls
        self._notes: Cache[_Trace, TraceNotes] = Cache(32 << 20)
        self._histories: Cache[int, bytes] = Cache(8 << 20)

    def records_of(self, batch: MessageBatch) -> Iterator[CallRecord]:
        spanned: dict[bytes | str, list[Call]] = {}
        for record in batch.tool_spans if batch.items or self._notes else ():
            spanned.setdefault(record.trace_id, []).append(record.call)
        for trace in batch.items.keys() | ({(batch.owner, each) for each in spanned} & self._notes.keys()):
            known = self._notes.get(trace) or TraceNotes()
            notes = batch.notes[trace] = TraceNotes(set(known.recorded), dict(known.asked))
            notes.recorded.update(
                ("span", each.tool, each.id) for each in spanned.get(trace[1], ()) if each.id
            )
        for trace, items in batch.items.items():
            waiting: dict[Hashable, tuple[MentionedCall, int, Record]] = {}
            items.sort(key=lambda item: item.record.start_time_unix_nano)
            if (calls := spanned.get(trace[1])) and _all_have_spans(items[-1], calls):
                # The usual case. The last request repeats the others, so they need not be read.
                last = items.pop().exchange.request
                items[:] = [item for item in items if not continues(last, item.exchange.request)]
            for item in items:
                try:
                    yield from list(self._read(item, batch.notes[trace], waiting))
                except Exception as error:
                    # The span is stored already. Only the type is logged: the message could quote content.
                    logger.error("A model's messages could not be read (%s).", type(error).__name__)
                    batch.notes[trace], time = TraceNotes(), item.record.start_time_unix_nano
                    yield _placed(_unknown_call(), Call.MENTION_ANSWERED, item.record, time)
            for call, occurrence, source in waiting.values():
                yield self._asked(call, occurrence, source)

    def remember(self, batch: MessageBatch) -> None:
        """Call it only once the batch's records are durable. It empties the batch."""
        for trace, notes in batch.notes.items():
            if trace[1]:
                self._notes.put(trace, notes, 200 * (len(notes.recorded) + len(notes.asked)))
        batch.items, batch.tool_spans, batch.notes = {}, [], {}

    def _read(
        self, item: ModelItem, notes: TraceNotes, waiting: dict[Hashable, tuple[MentionedCall, int, Record]]
    ) -> Iterator[CallRecord]:
        """`waiting` has the calls that this batch has asked for, and not yet answered."""
        source, mentions, recorded = item.record, read_mentions(item.exchange), notes.recorded
        counts: Counter[Hashable] = Counter()
        history = []
        sent_at = source.start_time_unix_nano
        for place, call in enumerate(mentions.sent + mentions.asked, -len(mentions.sent)):
            if ("span", call.tool, call.id) in recorded or call.tool in _ANSWER_TOOLS:
                continue
            if call.arguments is None and call.id:
                # The provider kept the conversation, so the request has the result alone.
                asked = next((each for each, _, _ in waiting.values() if each.id == call.id), call)
                call.tool, call.arguments = asked.tool, asked.arguments
            name = call.tool, call.id or hash(_arguments_of(call))
            key = *name, (occurrence := counts[name])
            counts[name] += 1
            if call.turn < 0:
                is_new = place >= 0 or not call.id or key not in recorded
                if is_new and (mark := (key, hash(_arguments_of(call)))) not in recorded:
                    recorded.add(mark)
                    notes.asked[key] = _replied_at(source)
                    waiting[key, mark] = call, occurrence, source
            elif call.turn == mentions.last_turn or key in notes.asked:
                arguments = hash(_arguments_of(call))
                waiting.pop((key, (key, arguments)), None)
                began = notes.asked.pop(key, sent_at)
                if (answer := (key, arguments, hash(as_text(call.result)))) not in recorded:
                    recorded.update((key, (key, arguments), answer))
                    yield self._answered(call, occurrence, source, began, max(sent_at + place, 0))
            elif key not in recorded:
                recorded.add(key)
                history.append(call)
        for start in range(0, len(history), _HISTORY_CALLS_PER_RECORD):
            earlier = history[start : start + _HISTORY_CALLS_PER_RECORD]
            if fragments := b"".join(map(self._reads_of, earlier)):
                time = max(sent_at - len(mentions.sent) - 1, 0)
                yield _placed(Record.FromString(fragments), Call.MENTION_HISTORY, source, time)
        if not mentions.is_whole:
            yield _placed(_unknown_call(), Call.MENTION_ANSWERED, source, max(sent_at - 1, 0))

    def _infer(self, call: MentionedCall) -> tuple[Record, bytes]:
        if not call.tool:
            return _unknown_call(), b""
        record, is_remote = Record(), call.tool.startswith("mcp__")
        reported = ReportedCall(call.tool, call.id, _arguments_of(call), call.result, call.failed, is_remote)
        return record, self._calls.infer(record, reported)

    def _answered(
        self, call: MentionedCall, occurrence: int, source: Record, began: int, ended: int
    ) -> CallRecord:
        record, erasable = self._infer(call)
        record.call.occurrence, record.end_time_unix_nano = occurrence, ended
        return _placed(record, Call.MENTION_ANSWERED, source, min(began, ended), erasable)

    def _asked(self, call: MentionedCall, occurrence: int, source: Record) -> CallRecord:
        record, erasable = self._infer(call)
        record.call.occurrence, record.call.result = occurrence, Call.RESULT_UNKNOWN
        if record.HasField("retrieval"):  # the audit counts a search when its result comes
            record.ClearField("retrieval")
            erasable = b""
        return _placed(record, Call.MENTION_ASKED, source, _replied_at(source), erasable)

    def _reads_of(self, call: MentionedCall) -> bytes:
        """A serialised Record. What the call wrote belongs to the trace in which it was made."""
        key = hash((call.tool, as_text(call.arguments), as_text(call.result), call.failed))
        if (fragment := self._histories.get(key)) is None:
            record, _ = self._infer(call)
            kept = Record(
                reads=record.reads, gaps=record.gaps, taint=record.taint if record.taint.external else None
            )
            fragment = kept.SerializeToString()
            self._histories.put(key, fragment, len(fragment))
        return fragment


def _all_have_spans(item: ModelItem, spans: list[Call]) -> bool:
    mentions = read_mentions(item.exchange)
    unused = Counter((span.tool, span.id) for span in spans)
    for call in mentions.sent + mentions.asked:
        key = (call.tool, call.id) if unused[call.tool, call.id] else (call.tool, "")
        if not unused[key]:
            return False
        unused[key] -= 1
    return mentions.is_whole


def _parts(request: object) -> list[object]:
    return request if isinstance(request, list) else [request]


def _arguments_of(call: MentionedCall) -> str | None:
    """In one spelling, since a reply often has as text what the next request has as an object."""
    return None if call.arguments is None else as_text(structured(call.arguments))


def _replied_at(source: Record) -> int:
    return source.end_time_unix_nano or source.start_time_unix_nano


def _unknown_call() -> Record:
    return Record(gaps=[Gap(reason=Gap.REASON_UNOBSERVED, detail=CALLS_IN_MESSAGES)])


def _placed(
    record: Record, mention: Call.Mention, source: Record, time: int, erasable: bytes = b""
) -> CallRecord:
    """Makes it a log record in the model's span."""
    record.kind, record.run, record.call.mention = KIND_LOG, source.run, mention
    record.trace_id, record.span_id, record.start_time_unix_nano = source.trace_id, source.span_id, time
    record.dialect.name, record.dialect.version = "messages", 1
    record.provenance.CopyFrom(source.provenance)
    record.otlp.CopyFrom(source.otlp)
    record.otlp.ClearField("span")
    record.otlp.log = MESSAGES["LogRecord"](
        time_unix_nano=time, trace_id=source.trace_id, span_id=source.span_id, event_name=_EVENT_NAME
    ).SerializeToString()
    if record.ByteSize() > MAX_ITEM_BYTES:
        return _placed(_unknown_call(), Call.MENTION_ANSWERED, source, time)
    return CallRecord(record, erasable)
