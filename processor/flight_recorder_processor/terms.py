"""Index terms: the byte strings under which a record can be found.

A term only narrows a search. Readers check the records that it leads to, so a term may be cut short
or shared by accident.
"""

from collections import defaultdict
from collections.abc import Iterable

from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN, Record

# Raise this when the terms of any record change: indexes made by other rules are then rebuilt.
INDEX_VERSION = 1

# PostgreSQL limits the size of an index key.
MAX_TERM_BYTES = 512

_FACTS_PER_GROUP = 256


def kind_term(kind: int) -> bytes:
    """Every kind but `span` has one."""
    return b"k%c" % kind


def trace_term(trace_id: bytes) -> bytes:
    return b"t" + trace_id


def run_term(run: str) -> bytes:
    """For records that claim the run."""
    return (b"r" + run.encode())[:MAX_TERM_BYTES]


def resend_term(record: Record) -> bytes | None:
    """A term that a record shares with any resend of it, and with few others. None if it has no ids."""
    kind = record.kind
    if kind == KIND_SPAN:
        return b"t" + record.trace_id
    if kind == KIND_LOG:
        return b"l%x" % (record.start_time_unix_nano >> 30)
    fact_id = record.fact_id
    return b"f%b%x" % (fact_id.stream, fact_id.counter // _FACTS_PER_GROUP) if fact_id.stream else None


def index_records(records: Iterable[tuple[int, Record]]) -> dict[bytes, list[int]]:
    """The ascending seqs under each term. Indexing, verification and readers of the tail all call this."""
    seqs_by_term: dict[bytes, list[int]] = defaultdict(list)
    for seq, record in records:
        for term in _terms_of(record):
            seqs_by_term[term].append(seq)
    return seqs_by_term


def _terms_of(record: Record) -> set[bytes]:
    terms = set()
    if resend := resend_term(record):
        terms.add(resend)
    if record.kind != KIND_SPAN:
        terms.add(kind_term(record.kind))
    if record.trace_id:
        terms.add(trace_term(record.trace_id))
    if record.run:
        terms.add(run_term(record.run))
    return terms
