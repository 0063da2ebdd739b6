"""Index terms: the byte strings under which a record can be found.

A term only narrows a search. Readers check the records that it leads to, so a term may be cut short
or shared by accident.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from zlib import crc32

from flight_recorder_processor.records.status_terms import event_terms
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_LOG_START, KIND_SPAN, KIND_STATUS, Access, Record

# Raise this when the terms of any record change: indexes made by other rules are then rebuilt.
INDEX_VERSION = 10
# These have the same `kind_term` and `resend_term` as this one, which is all that the writer looks up.
WRITABLE_INDEX_VERSIONS = range(6, INDEX_VERSION + 1)

# PostgreSQL limits the size of an index key.
MAX_TERM_BYTES = 512

ACTIVE = b"o"
"""A run's last record in a segment. Its seq follows, as `ordinal` writes it."""

# A resource's name follows these, for reads with and without the hash of their source.
READ_PREFIXES = HASHED_READ, UNHASHED_READ = b"p", b"n"

WRITTEN_NAME = b"N"
"""The name follows as in a read's term, with no time."""

PRELOADED_FILE = b"P"
"""A term that a read of the file would have follows."""

REPOSITORY_AT = b"G"
"""A repository's identity follows, then a NUL, and a commit that was checked out there."""


ANY_SERVER = bytes(4)
"""In place of a `server_tag`."""

LAST_ORDINAL = (1 << 64) - 1

_FACTS_PER_GROUP = 256
_NAME_BYTES = 300
# Reads are told apart by a time of about 73 minutes, so that a much-read file has few terms.
_READ_TIME_SHIFT = 42
_READ_TIME_BYTES = 3
_REPO_TAG_BYTES = 2
# What follows the name in a read's term: a NUL, the time and the repository's tag.
_AFTER_NAME = bytes(1 + _READ_TIME_BYTES + _REPO_TAG_BYTES)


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


def name_text(name: str) -> bytes:
    """A resource's name, or part of one, as `read_terms` holds it."""
    return name.encode().lower()[:_NAME_BYTES]


def reads_since(prefix: bytes, name: str, time: int) -> tuple[bytes, bytes]:
    """The range of terms that holds the reads of one name from `time` on."""
    start = prefix + name_text(name) + b"\0"
    return start + (time >> _READ_TIME_SHIFT).to_bytes(_READ_TIME_BYTES), start + b"\xff"


def name_in(read_term: bytes) -> bytes:
    return read_term[1 : -len(_AFTER_NAME)]


@lru_cache(maxsize=1024)
def _repo_tag(repo: str) -> bytes:
    """Every repository has a README, so a read's term tells whose it is."""
    return tag(repo)[:_REPO_TAG_BYTES]


def may_be_read(term: bytes, repos: Collection[str], since: int) -> bool:
    """Whether a read with this term may be in one of these repositories, if there are any, and that late."""
    if term[:1] not in READ_PREFIXES:
        return True
    time = int.from_bytes(term[-_READ_TIME_BYTES - _REPO_TAG_BYTES : -_REPO_TAG_BYTES])
    return time >= since >> _READ_TIME_SHIFT and (not repos or term.endswith(tuple(map(_repo_tag, repos))))


def read_hash_term(sha256: bytes) -> bytes:
    return b"h" + sha256[:8]


def server_tag(name: str) -> bytes:
    """What a person calls `memory` may call itself `memory-server` or `mcp-server-memory`."""
    words = [word for word in re.findall(r"[^\W_]+", name.lower()) if word not in ("mcp", "server")]
    return tag(" ".join(words) or name)


def server_reads_since(server: bytes, time: int) -> tuple[bytes, bytes]:
    """The range of terms that holds the reads from the server with this tag, from `time` on."""
    return b"S" + server + (time >> _READ_TIME_SHIFT).to_bytes(_READ_TIME_BYTES), b"S" + server + b"\xff"


def read_terms(access: Access, record: Record) -> list[bytes]:
    latest = max(access.time_unix_nano, record.end_time_unix_nano, start_of(record))
    sha256, result_sha256 = access.sha256, access.result_sha256
    time = (latest >> _READ_TIME_SHIFT).to_bytes(_READ_TIME_BYTES)
    prefix = HASHED_READ if sha256 else UNHASHED_READ
    terms = [b"%b%b\0%b%b" % (prefix, name_text(access.path), time, _repo_tag(access.repo))]
    if sha256:
        terms.append(read_hash_term(sha256))
    if result_sha256:
        terms.append(read_hash_term(result_sha256))
    if access.server:
        tags = [server_tag(access.server), *[ANY_SERVER] * (access.naming == Access.NAMING_ENTITY)]
        terms += (server_reads_since(each, latest)[0] for each in tags)
    return terms


def write_name_prefixes(
    names: Iterable[str], repos: Collection[str], *, hashed: Collection[bool] = (True, False)
) -> list[bytes]:
    """For the writes of these names in those repositories or in none; with no `repos`, for all of them.

    The time at which a write began follows.
    """
    places = dict.fromkeys([*repos, ""]) if repos else [None]
    return [_write_name_prefix(name, repo, each) for name in names for repo in places for each in hashed]


def _write_name_prefix(path: str, repo: str | None, hashed: bool) -> bytes:
    return (b"w" if hashed else b"x") + _short_hash(path if repo is None else f"{repo}\0{path}")


def renamed_to_term(path: str) -> bytes:
    return b"R" + _short_hash(path)


def write_hash_prefix(sha256: bytes) -> bytes:
    """The time at which a write began follows."""
    return b"c" + sha256[:8]


def kept_prefix(sha256: bytes) -> bytes:
    """For the writes that kept this content. The time at which one began follows."""
    return b"K" + sha256[:8]


def write_terms(access: Access, record: Record) -> list[bytes]:
    # What an intent expects to write is not known to be what the file then held.
    hashed = bool(access.sha256) and record.kind != record_pb2.KIND_INTENT
    prefixes = {_write_name_prefix(access.path, repo, hashed) for repo in (None, access.repo)}
    prefixes.update(write_hash_prefix(sha256) for sha256 in (access.sha256, access.result_sha256) if sha256)
    if access.kept_sha256:
        prefixes.add(kept_prefix(access.kept_sha256))
    return [prefix + ordinal(start_of(record)) for prefix in prefixes]


def commit_term(commit_id: str) -> bytes:
    """An abbreviated id gives a prefix of the whole id's term."""
    return b"m" + commit_id.encode()[:64]


def repository_term(access: Access) -> bytes:
    return (REPOSITORY_AT + f"{access.repo}\0{access.commit}".encode())[:MAX_TERM_BYTES]


def patch_term(patch_id: str) -> bytes:
    return b"M" + _short_hash(patch_id)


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
    last_seqs: dict[tuple[str, str | bytes], int] = {}
    for seq, record in records:
        kind = record.kind
        terms = [trace_term(record.trace_id)] if kind == KIND_SPAN else [*_kind_terms(record)]
        if run := record.run:
            terms.append(run_term(run))
        if is_activity(record):
            _add_activity_terms(record, terms)
            if name := run or record.trace_id:
                last_seqs[record.owner, name] = seq
        for term in terms:
            seqs = seqs_by_term[term]
            if not seqs or seqs[-1] != seq:
                seqs.append(seq)
    for seq in last_seqs.values():
        seqs_by_term[ACTIVE + ordinal(seq)].append(seq)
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
    if kind == record_pb2.KIND_COMMIT or (kind == KIND_LOG and record.commit.id):
        yield commit_term(record.commit.id)
        if record.commit.patch_id:
            yield patch_term(record.commit.patch_id)
    elif kind in (record_pb2.KIND_LEASE_GRANT, record_pb2.KIND_LEASE_REVOKE):
        yield lease_term(record.lease.id)
    elif kind == record_pb2.KIND_GATE_DECISION:
        yield gate_term(record.decision.gate)


def _add_activity_terms(record: Record, terms: list[bytes]) -> None:
    # Slicing a repeated field is quicker than iterating over it, which ends in an exception.
    for access in record.reads[:]:
        terms += read_terms(access, record)
        if access.commit:
            terms.append(repository_term(access))
    for access in written_by(record)[:]:
        terms += (*write_terms(access, record), WRITTEN_NAME + name_text(access.path) + _AFTER_NAME)
        if access.renamed_from:
            terms.append(renamed_to_term(access.path))
        if access.commit:
            terms.append(repository_term(access))
    if record.erasable_commitment and record.HasField("retrieval"):
        terms.append(lookup_prefix(record.owner) + ordinal(start_of(record)) + tag(record.call.tool))


def _short_hash(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()
