"""Index terms: the byte strings under which a record can be found.

A term only narrows a search. Readers check the records that it leads to, so a term may be cut short
or shared by accident.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from zlib import crc32

from flight_recorder_processor.records.status_terms import event_terms
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_LOG_START, KIND_SPAN, KIND_STATUS, Access, Record

# Raise this when the terms of any record change: indexes made by other rules are then rebuilt.
INDEX_VERSION = 7

# PostgreSQL limits the size of an index key.
MAX_TERM_BYTES = 512

# The first byte of the terms that are read in order. A time or a seq follows, as `ordinal` writes it.
LISTED = b"a"
"""Where a run first shows a set of claims, which the term repeats so that they can be searched."""
GAPPED = b"g"
"""A record that has a gap, or seals a manifest that has one."""
ACTIVE = b"o"
"""By seq: a run's last record in a segment."""
DOUBTFUL = b"u"
"""By seq: facts that one segment does not show from start to end, so that some may be missing."""

# A resource's name follows these, for reads with and without the hash of their source.
READ_PREFIXES = HASHED_READ, UNHASHED_READ = b"p", b"n"

PRELOADED_FILE = b"P"
"""A term that a read of the file would have follows."""

LAST_ORDINAL = (1 << 64) - 1

_FACTS_PER_GROUP = 256
_NAME_BYTES = 300
_CLAIM_BYTES = 96
# Reads are told apart by a time of about 73 minutes, so that a much-read file has few terms.
_READ_TIME_SHIFT = 42
_READ_TIME_BYTES = 3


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


def ordinal(number: int) -> bytes:
    """Sorts as the number does."""
    return min(number, LAST_ORDINAL).to_bytes(8)


def tag(text: str) -> bytes:
    return crc32(text.encode()).to_bytes(4)


def start_of(record: Record) -> int:
    """By the sender's clock, unless it gave no time."""
    return record.start_time_unix_nano or record.end_time_unix_nano or record.time_unix_nano


def is_activity(record: Record) -> bool:
    """Whether the record shows an agent at work. A trace without any is not listed as a run."""
    if record.kind > KIND_LOG:
        return record.kind < KIND_LOG_START and record.kind != KIND_STATUS
    return bool(
        record.run
        or record.HasField("call")
        or record.HasField("dialect")
        or record.reads
        or record.writes
        or record.HasField("retrieval")
        or record.provenance.agent
    )


def written_by(record: Record) -> Sequence[Access]:
    """What a record says was written, derived or about to be written."""
    writes, kind = record.writes, record.kind
    if writes or kind not in (record_pb2.KIND_DERIVATION, record_pb2.KIND_INTENT):
        return writes
    subject = record.subject
    is_file = subject.origin and (subject.repo or subject.path.startswith("/"))
    return [subject] if is_file or (subject.path and kind == record_pb2.KIND_DERIVATION) else writes


def listing_term(record: Record) -> bytes:
    claims = record.provenance
    name = record.run or "run_" + record.trace_id.hex()
    texts = (claims.principal, claims.on_behalf_of, name, claims.agent or claims.service)
    summary = b"\0".join([*map(claim_text, texts), claims.purpose.casefold().encode()])
    return (LISTED + ordinal(start_of(record)) + tag(record.owner) + summary)[:MAX_TERM_BYTES]


def claim_text(text: str) -> bytes:
    """A claim, or part of one, as `listing_term` holds it."""
    return text.casefold().encode()[:_CLAIM_BYTES]


def name_text(name: str) -> bytes:
    """A resource's name, or part of one, as `read_terms` holds it."""
    return name.encode().lower()[:_NAME_BYTES]


def reads_since(prefix: bytes, name: str, time: int) -> tuple[bytes, bytes]:
    """The range of terms that holds the reads of one name from `time` on."""
    start = prefix + name_text(name) + b"\0"
    return start + (time >> _READ_TIME_SHIFT).to_bytes(_READ_TIME_BYTES), start + b"\xff"


def name_in(read_term: bytes) -> bytes:
    return read_term[1 : -1 - _READ_TIME_BYTES]


def read_hash_term(sha256: bytes) -> bytes:
    return b"h" + sha256[:8]


def read_terms(access: Access, record: Record) -> list[bytes]:
    latest = max(access.time_unix_nano, record.end_time_unix_nano, start_of(record))
    sha256, result_sha256 = access.sha256, access.result_sha256
    time = (latest >> _READ_TIME_SHIFT).to_bytes(_READ_TIME_BYTES)
    terms = [b"%b%b\0%b" % (HASHED_READ if sha256 else UNHASHED_READ, name_text(access.path), time)]
    if sha256:
        terms.append(read_hash_term(sha256))
    if result_sha256:
        terms.append(read_hash_term(result_sha256))
    return terms


def write_name_prefix(path: str, *, hashed: bool) -> bytes:
    """The time at which a write began follows."""
    return (b"w" if hashed else b"x") + _short_hash(path)


def write_hash_prefix(sha256: bytes) -> bytes:
    """The time at which a write began follows."""
    return b"c" + sha256[:8]


def kept_prefix(sha256: bytes) -> bytes:
    """For the writes that kept this content. The time at which one began follows."""
    return b"K" + sha256[:8]


def whole_term(owner: str, run: str) -> bytes:
    """For a run's complete seals. The GAPPED term of an incomplete one ends with it."""
    return b"W" + _short_hash(f"{owner}\0{run}")


def write_terms(access: Access, record: Record) -> list[bytes]:
    # What an intent expects to write is not known to be what the file then held.
    hashed = bool(access.sha256) and record.kind != record_pb2.KIND_INTENT
    prefixes = {write_name_prefix(access.path, hashed=hashed)}
    prefixes.update(write_hash_prefix(sha256) for sha256 in (access.sha256, access.result_sha256) if sha256)
    if access.kept_sha256:
        prefixes.add(kept_prefix(access.kept_sha256))
    return [prefix + ordinal(start_of(record)) for prefix in prefixes]


def commit_term(commit_id: str) -> bytes:
    """An abbreviated id gives a prefix of the whole id's term."""
    return b"m" + commit_id.encode()[:64]


def patch_term(patch_id: str) -> bytes:
    return b"M" + _short_hash(patch_id)


def conversation_prefix(conversation: bytes, owner: str) -> bytes:
    """The time at which a turn began follows."""
    return b"v" + conversation[:8] + tag(owner)


def children_term(parent_run: str) -> bytes:
    return b"s" + _short_hash(parent_run)


def lease_term(lease_id: str) -> bytes:
    return b"e" + _short_hash(lease_id)


def gate_term(gate_id: str) -> bytes:
    return b"d" + _short_hash(gate_id)


def preload_term(preload_id: bytes) -> bytes:
    return b"P\0" + preload_id[:8]


def lookup_prefix(owner: str) -> bytes:
    """The time of a search, recall or open follows, and then the `tag` of its tool."""
    return b"q" + tag(owner)


def index_records(records: Iterable[tuple[int, Record]]) -> dict[bytes, list[int]]:
    """The ascending seqs under each term. Indexing, verification and readers of the tail all call this.

    Some terms sum up a run's records among those given, so a segment must be given whole.
    """
    seqs_by_term: dict[bytes, list[int]] = defaultdict(list)
    runs = _RunTerms()
    for seq, record in records:
        kind = record.kind
        terms = [trace_term(record.trace_id)] if kind == KIND_SPAN else [*_kind_terms(record)]
        if run := record.run:
            terms.append(run_term(run))
        if record.gaps:
            terms.append(GAPPED + ordinal(start_of(record)) + tag(record.owner))
        if is_activity(record):
            _add_activity_terms(record, terms)
            runs.add(seq, record, kind, run or record.trace_id)
        for term in terms:
            seqs = seqs_by_term[term]
            if not seqs or seqs[-1] != seq:
                seqs.append(seq)
    for seq, term in sorted(set(runs.terms())):
        seqs_by_term[term].append(seq)
    return seqs_by_term


def _kind_terms(record: Record) -> Iterator[bytes]:
    kind = record.kind
    if kind == KIND_STATUS:
        yield from event_terms(record)
    yield kind_term(kind)
    if record.trace_id:
        yield trace_term(record.trace_id)
    if resend := resend_term(record):
        yield resend
    for preload in record.preloads[:]:
        yield preload_term(preload.id)
        yield from (PRELOADED_FILE + term for file in preload.files for term in read_terms(file, record))
    if kind == record_pb2.KIND_COMMIT:
        yield commit_term(record.commit.id)
        if record.commit.patch_id:
            yield patch_term(record.commit.patch_id)
    elif kind in (record_pb2.KIND_LEASE_GRANT, record_pb2.KIND_LEASE_REVOKE):
        yield lease_term(record.lease.id)
    elif kind == record_pb2.KIND_GATE_DECISION:
        yield gate_term(record.decision.gate)
    elif kind == record_pb2.KIND_MANIFEST:
        gapped = b"" if record.manifest.complete else GAPPED + ordinal(start_of(record)) + tag(record.owner)
        yield gapped + whole_term(record.owner, record.run)


def _add_activity_terms(record: Record, terms: list[bytes]) -> None:
    # Slicing a repeated field is quicker than iterating over it, which ends in an exception.
    for access in record.reads[:]:
        terms += read_terms(access, record)
    for access in written_by(record)[:]:
        terms += write_terms(access, record)
    if record.erasable_commitment and record.HasField("retrieval"):
        terms.append(lookup_prefix(record.owner) + ordinal(start_of(record)) + tag(record.call.tool))


def _short_hash(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


@dataclass(slots=True)
class _Stream:
    counters: set[int]
    seq: int
    ended: bool = False


class _RunTerms:
    """The terms that a run has once in a segment, rather than once for each record."""

    def __init__(self) -> None:
        self._earliest: dict[tuple[str, str | bytes, bytes], tuple[int, int, Record]] = {}
        self._last_seqs: dict[tuple[str, str | bytes], int] = {}
        self._streams: dict[tuple[str, str | bytes, bytes], _Stream] = {}
        self._pointing_at_facts: dict[tuple[str, str | bytes], int] = {}

    def add(self, seq: int, record: Record, kind: int, name: str | bytes) -> None:
        if not name:
            return
        owner = record.owner
        self._last_seqs[owner, name] = seq
        key, start = (owner, name, record.provenance.SerializeToString()), start_of(record)
        earliest = self._earliest.get(key)
        if earliest is None or start < earliest[0]:
            self._earliest[key] = start, seq, record
        if kind > KIND_LOG:
            stream = self._streams.setdefault((owner, name, record.fact_id.stream), _Stream(set(), seq))
            stream.counters.add(record.fact_id.counter)
            stream.seq = seq
            stream.ended |= kind == record_pb2.KIND_RUN_END
        elif record.call.has_facts:
            self._pointing_at_facts[owner, name] = seq

    def terms(self) -> Iterator[tuple[int, bytes]]:
        for start, seq, record in self._earliest.values():
            yield seq, listing_term(record)
            if conversation := record.provenance.conversation.hmac:
                yield seq, conversation_prefix(conversation, record.owner) + ordinal(start)
            if record.provenance.parent_run:
                yield seq, children_term(record.provenance.parent_run)
        for seq in self._last_seqs.values():
            yield seq, ACTIVE + ordinal(seq)
        for stream in self._streams.values():
            if not stream.ended or len(stream.counters) <= max(stream.counters):
                yield stream.seq, DOUBTFUL + ordinal(stream.seq)
        with_facts = {key[:2] for key in self._streams}
        for key, seq in self._pointing_at_facts.items():
            if key not in with_facts:
                yield seq, DOUBTFUL + ordinal(seq)
