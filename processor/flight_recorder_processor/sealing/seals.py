"""Makes the `manifest` record that seals a run.

`seal_of` says what a seal is. Nearly every span that arrives is sealed, so `plain_seal` gets the same
record more cheaply for the commonest kind of run. A property test keeps the two equal.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.provenance.runs.manifests import group_versions, records_hash
from flight_recorder_processor.provenance.runs.membership import trace_run_name
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, run_term, trace_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored, make_stored
from flight_recorder_proto.record_pb2 import (
    KIND_MANIFEST,
    KIND_SPAN,
    Access,
    Call,
    ManifestSeal,
    Provenance,
    Record,
    SeqRanges,
)
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

# A record with any other field, such as `run`, `gaps` or one added later, is not plain.
_PARSED_FIELDS = (
    *("seq", "time_unix_nano", "owner", "kind", "span_id", "start_time_unix_nano", "end_time_unix_nano"),
    *("call", "reads", "ends_run"),
)
_UNPARSED_FIELDS = (
    *("prev_hash", "source", "erasable_commitment", "trace_id", "parent_span_id"),
    *("provenance", "dialect", "writes", "taint", "otlp"),
)
# An empty read after each record's own shows where they end.
_SEPARATOR = Record(reads=[Access()]).SerializeToString()
_UNPARSED = Record()


def _declare_columns() -> Any:
    """Record with every field repeated: joined records then parse at once, into a list for each field."""
    file = descriptor_pb2.FileDescriptorProto.FromString(Record.DESCRIPTOR.file.serialized_pb)
    record = next(message for message in file.message_type if message.name == "Record")
    columns = file.message_type.add(name="Columns")
    columns.field.extend(field for field in record.field if field.name in _PARSED_FIELDS + _UNPARSED_FIELDS)
    for field in columns.field:
        field.label = field.LABEL_REPEATED
        if field.name in _UNPARSED_FIELDS:
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.Columns"))


_Columns = _declare_columns()


def seal_of(run: RecordedRun) -> Record:
    seal = _seal(run.key.name, run.cutoff, run.claims, run.reads, run.feeding)
    seal.trace_id, seal.start_time_unix_nano = run.trace_ids[0] if run.trace_ids else b"", run.started
    seal.manifest.complete = not run.gaps
    return seal


def plain_seal(snapshot: Snapshot, last: Stored, pruned_until: int) -> Record | None:
    """The first seal of a trace that has ended, has no gap, and holds nothing later than `last`.

    None for any other run, and wherever only `seal_of` could tell.
    """
    trace_id = last.record.trace_id
    name = trace_run_name(trace_id)
    refs = snapshot.refs(trace_term(trace_id)) if trace_id and not last.record.run else []
    if not refs or not refs[0].log == refs[-1].log == last.log or snapshot.refs(run_term(name)):
        return None
    raws = dict(snapshot.raw_records(last.log, map(itemgetter(1), refs)))
    try:
        columns = _Columns.FromString(_SEPARATOR.join([*raws.values(), b""]))
    except DecodeError:
        return None
    if not _is_plain(columns, len(raws), last.record, pruned_until):
        return None
    reads, fed_by = _reads_in(columns, [make_stored((last.log, *each, _UNPARSED)) for each in raws.items()])
    if not reads:
        return None
    starts = columns.start_time_unix_nano[:]
    cutoff = min(max([max(starts) + 1, *columns.end_time_unix_nano[:]]) + 1, LAST_ORDINAL)
    claims = dict.fromkeys(map(itemgetter(1), sorted(zip(starts, columns.provenance[:], strict=True))))
    seal = _seal(name, cutoff, Provenance.FromString(b"".join(reversed(claims))), reads, fed_by)
    seal.trace_id, seal.start_time_unix_nano, seal.manifest.complete = trace_id, min(starts), True
    return seal


def _is_plain(columns: Any, count: int, last: Record, pruned_until: int) -> bool:
    arrivals, calls = columns.time_unix_nano[:], columns.call[:]
    # Calls that each have an id and a span of their own are never merged.
    call_ids = {call.id for call in calls if call.result == Call.RESULT_OK and not call.has_facts}
    return (
        not len(UnknownFieldSet(columns))
        and columns.kind[:] == [KIND_SPAN] * count
        and columns.owner[:] == [last.owner] * count
        and len(arrivals) == len(columns.start_time_unix_nano) == len(columns.provenance) == count
        and len(set(columns.span_id[:])) == count
        and len(call_ids - {""}) == len(calls)
        and bool(columns.ends_run)
        and max(arrivals) == last.time_unix_nano
        and (not pruned_until or min(arrivals) >= pruned_until + DAY)
    )


def _reads_in(columns: Any, records: list[Stored]) -> tuple[list[RecordedRead], list[Stored]]:
    """The reads and the records that hold them; or neither, if a read has no name or has its own time."""
    reads, fed_by, position = [], {}, 0
    for access in columns.reads[:]:
        if not access.path:
            position += 1
        elif position >= len(records) or access.time_unix_nano:
            return [], []
        else:
            fed_by[position] = stored = records[position]
            reads.append(RecordedRead(0, access, stored))
    return (reads, [*fed_by.values()]) if position == len(records) else ([], [])


def _seal(
    name: str, cutoff: int, claims: Provenance, reads: list[RecordedRead], fed_by: list[Stored]
) -> Record:
    return Record(
        kind=KIND_MANIFEST,
        run=name,
        end_time_unix_nano=cutoff,
        provenance=claims,
        read_manifest=format_manifest_id(name, cutoff),
        manifest=ManifestSeal(
            entries=len(group_versions(reads)),
            records=len(fed_by),
            records_sha256=records_hash(fed_by),
            fed_by=_seq_ranges(fed_by),
        ),
    )


def _seq_ranges(records: Iterable[Stored]) -> Iterator[SeqRanges]:
    for log, in_log in groupby(sorted([stored[:2] for stored in records]), itemgetter(0)):
        bounds: list[int] = []
        for _, seq in in_log:
            if bounds and bounds[-1] == seq:
                bounds[-1] = seq + 1
            else:
                bounds += seq, seq + 1
        yield SeqRanges(log=log.origin, bounds=bounds)
