"""Influence that hashes cannot show: a change that nobody watched may have kept a file's earlier text.

These are not edges, so the runs are listed as unknown and are not followed.
"""

from collections.abc import Container, Hashable, Iterable, Iterator
from itertools import islice

from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.influence.appends import Kept, RunWrite
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import (
    is_trivial,
    may_be_same_resource,
    telling_hashes,
)
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access

MAX_RUNS = 20

_EARLIER_WRITES = 10


def later_readers(
    catalog: RunCatalog, affected: Iterable[Written], listed: Container[RunKey]
) -> list[Unknown]:
    """The runs that read a later version of an affected file, and one more than MAX_RUNS at most."""
    versions = _Versions(catalog)
    first_writes: dict[tuple[str, str], Written] = {}
    for written in sorted(affected, key=lambda written: written.began):
        if written.is_hashed and telling_hashes(written.access):
            first_writes.setdefault((written.access.repo, written.access.path), written)
    found: dict[RunKey, Unknown] = {}
    for written in first_writes.values():
        for run, read in catalog.reads_like(written.access, written.began):
            catalog.release_if_full()
            if run.key not in listed and run.key not in found and versions.may_keep(read, written):
                detail = f"it read {read.access.path} after a further change, which may have kept the text"
                found[run.key] = Unknown(run.key.name, "later_version", detail, run.key.owner)
            if len(found) > MAX_RUNS:
                return list(found.values())
    return list(found.values())


def earlier_writers(
    catalog: RunCatalog, reads: Iterable[RecordedRead], listed: Container[RunKey]
) -> list[Unknown]:
    """The runs that wrote an earlier version of a file that was read, and one more than MAX_RUNS at most."""
    versions = _Versions(catalog)
    found: dict[RunKey, Unknown] = {}
    distinct = {(read.access.repo, read.access.path, read.access.sha256): read for read in reads}
    for read in distinct.values():
        for run, written in versions.possibly_kept_by(read):
            if run.key not in listed:
                found.setdefault(run.key, earlier_version(run, written))
            if len(found) > MAX_RUNS:
                return list(found.values())
    return list(found.values())


def earlier_version(run: RecordedRun, written: Written) -> Unknown:
    detail = f"it wrote {written.access.path}, and a further change may have kept the text"
    return Unknown(run.key.name, "earlier_version", detail, run.key.owner)


class _Versions:
    def __init__(self, catalog: RunCatalog) -> None:
        self._catalog, self._kept = catalog, Kept(catalog)
        self._first_seen: dict[bytes, int] = {}
        self._replaced: dict[Hashable, bool] = {}

    def may_keep(self, read: RecordedRead, written: Written) -> bool:
        """Whether nothing rules out that the version that was read holds the write's text."""
        digest = read.access.sha256
        return (
            read.until >= written.cutoff
            and may_be_same_resource(written.access, read.access)
            and digest not in (written.access.sha256, written.access.kept_sha256)
            and bool(telling_hashes(read.access))
            and self._known_since(digest) >= written.began
            and not self._was_replaced(read, written.began)
        )

    def possibly_kept_by(self, read: RecordedRead) -> Iterator[RunWrite]:
        """The last writes of the name that may be in the version that was read, while the file only grew."""
        if not read.access.sha256:
            return
        writes = (
            (run, written)
            for run, written in self._catalog.writes_like(read.access, read.until)
            if not written.change.commit and may_be_same_resource(written.access, read.access)
        )
        size = None
        for run, written in islice(writes, _EARLIER_WRITES):
            if size is not None and not 0 < written.access.size < size:
                return
            size = written.access.size
            if telling_hashes(written.access) and self.may_keep(read, written):
                yield run, written

    def _known_since(self, digest: bytes) -> int:
        """A version that is older than a write cannot hold its text. Another branch may go on reading it."""
        if digest not in self._first_seen:
            snapshot = self._catalog.snapshot
            first_write = islice(snapshot.terms(index_terms.write_hash_prefix(digest)), 1)
            first_read = snapshot.refs(index_terms.read_hash_term(digest))[:1]
            times = [
                written.cutoff
                for term, refs in first_write
                for run in self._catalog.runs_at(refs)
                for written in run.writes_by_term.get(term, ())
                if written.is_hashed and written.access.sha256 == digest
            ]
            times += [
                read.until
                for run in self._catalog.runs_at(first_read)
                for read in run.reads
                if read.access.sha256 == digest
            ]
            self._first_seen[digest] = min(times, default=index_terms.LAST_ORDINAL)
        return self._first_seen[digest]

    def _was_replaced(self, read: RecordedRead, after: int) -> bool:
        """Whether, after that time and on the way to this version, the file was written from nothing."""
        passed: list[Hashable] = []
        access, digest, until, is_replaced = read.access, read.access.sha256, read.until, False
        while until > after:
            # The same content may have been made again, or in another file.
            if (step := (digest, until, after, access.repo, access.path)) in self._replaced:
                is_replaced = self._replaced[step]
                break
            passed.append(step)
            self._replaced[step] = False
            if (maker := self._kept.maker(digest, access, until)) is None:
                break
            run, written = maker
            digest, until = written.kept, written.cutoff - 1
            if not digest or is_trivial(digest):
                is_replaced = written.began > after and (bool(digest) or _was_watched(run, written))
                break
        self._replaced.update(dict.fromkeys(passed, is_replaced))
        return is_replaced


def _was_watched(run: RecordedRun, written: Written) -> bool:
    """Only a process that saw the file being opened knows that nothing in it was kept."""
    access = written.access
    is_observed = access.origin == ORIGIN_OBSERVED and access.change == Access.CHANGE_WRITE
    return is_observed and not run.gaps_before(written.cutoff)
