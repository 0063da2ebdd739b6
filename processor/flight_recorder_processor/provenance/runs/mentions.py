"""Which of the calls in a model's messages count: each once, and none that another record reports."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from flight_recorder_processor.records.index_terms import start_of
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_LOG, Access, Call, Record


def is_mention(record: Record) -> bool:
    return record.kind == KIND_LOG and bool(record.call.mention)


def counted_mentions(mentions: Sequence[Stored], others: Sequence[Record]) -> list[Stored]:
    """`others` are the rest of the run's records."""
    # Our own instrumentation saw the requests themselves.
    if any(record.context for record in others):
        return []
    reported = _ReportedCalls(others)
    same_calls: dict[Hashable, list[Stored]] = defaultdict(list)
    histories = []
    for stored in sorted(mentions, key=lambda stored: start_of(stored.record)):
        call = stored.record.call
        if call.mention == Call.MENTION_HISTORY:
            histories.append(stored)
        elif not reported.covers(call):
            same_calls[call.tool, call.id, call.arguments.hmac, call.occurrence].append(stored)
    counted = [stored for same in same_calls.values() for stored in _distinct(same)]
    # Facts name a file by its repository, so a path from a message could not be matched with theirs.
    if histories and not any(record.kind > KIND_LOG for record in others):
        counted += _news_in(histories, [*others, *(stored.record for stored in counted)])
    return counted


class _ReportedCalls:
    """The calls that tool spans, coding agents' events and facts report."""

    def __init__(self, records: Sequence[Record]) -> None:
        calls = [record.call for record in records if record.call.tool]
        self._ids = {call.id for call in calls if call.id}
        self._arguments = {(call.tool, call.arguments.hmac) for call in calls if call.arguments.hmac}
        self._tools = {call.tool for call in calls}
        self._tools_without_ids = {call.tool for call in calls if not call.id}

    def covers(self, call: Call) -> bool:
        if not call.tool:
            return bool(self._tools)
        if call.id in self._ids or (call.tool, call.arguments.hmac) in self._arguments:
            return True
        # With no ids to compare, a tool that has spans is taken to have one for each call.
        return call.tool in (self._tools_without_ids if call.id else self._tools)


def _distinct(same: list[Stored]) -> list[Stored]:
    """Results that differ are of different calls: ids may be reused, and old messages dropped."""
    answered: dict[Hashable, Stored] = {}
    for stored in same:
        if stored.record.call.mention == Call.MENTION_ANSWERED:
            answered.setdefault((stored.record.call.result, *map(_version_of, stored.record.reads)), stored)
    return list(answered.values()) or same[:1]


def _news_in(histories: list[Stored], counted: list[Record]) -> Iterator[Stored]:
    """Each with only the reads and gaps that no call of this run explains."""
    paths = {read.path for record in counted for read in record.reads}
    tools = {record.call.tool for record in counted}
    versions: set[Hashable] = set()
    for stored in histories:
        record = Record()
        record.CopyFrom(stored.record)
        del record.reads[:], record.gaps[:]
        reads = (read for read in stored.record.reads if read.path not in paths)
        record.reads.extend(read for read in reads if _version_of(read) not in versions)
        record.gaps.extend(gap for gap in stored.record.gaps if gap.detail not in tools)
        versions.update(map(_version_of, record.reads))
        if record.reads or record.gaps:
            yield stored._replace(record=record)


def _version_of(read: Access) -> Hashable:
    return read.path, read.identity.hmac, read.result_sha256, read.result_digest.hmac
