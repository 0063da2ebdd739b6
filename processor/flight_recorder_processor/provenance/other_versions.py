"""Influence that hashes cannot show: a file that was appended to, or edited, may keep its earlier text.

These are not edges, so the runs are listed as unknown and are not followed.
"""

from collections.abc import Container, Iterable, Iterator
from itertools import islice

from flight_recorder_processor import terms
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.catalog import Catalog
from flight_recorder_processor.provenance.changes import Written
from flight_recorder_processor.provenance.influence import Feed
from flight_recorder_processor.provenance.membership import RunKey
from flight_recorder_processor.provenance.names import may_be_same_resource, telling_hashes

MAX_RUNS = 20

_EARLIER_WRITES = 10


def later_readers(catalog: Catalog, affected: Iterable[Written], listed: Container[RunKey]) -> list[Unknown]:
    """The runs that read a later version of an affected file, and one more than MAX_RUNS at most."""
    first_writes: dict[tuple[str, str], Written] = {}
    for written in sorted(affected, key=lambda written: written.began):
        if written.is_hashed and telling_hashes(written.access):
            first_writes.setdefault((written.access.repo, written.access.path), written)
    found: dict[RunKey, Unknown] = {}
    for written in first_writes.values():
        scan = catalog.snapshot.terms(
            *terms.reads_since(terms.HASHED_READ, written.access.path, written.began)
        )
        for run, read in catalog.reads_at(scan):
            is_later = read.time >= written.cutoff and may_be_same_resource(written.access, read.access)
            if is_later and run.key not in listed and read.access.sha256 != written.access.sha256:
                detail = f"it read {read.access.path} after a further change, which may have kept the text"
                found.setdefault(run.key, Unknown(run.key.name, "later_version", detail, run.key.owner))
            if len(found) > MAX_RUNS:
                return list(found.values())
    return list(found.values())


def earlier_writers(catalog: Catalog, feeds: Iterable[Feed], listed: Container[RunKey]) -> list[Unknown]:
    """The runs that wrote a file while it only grew, before the version that was read."""
    found: dict[RunKey, Unknown] = {}
    for feed in feeds:
        for key in _while_growing(catalog, feed):
            if feed.access and key not in listed:
                detail = f"it wrote {feed.access.path}, which may then have been appended to"
                found.setdefault(key, Unknown(key.name, "earlier_version", detail, key.owner))
    return list(found.values())


def _while_growing(catalog: Catalog, feed: Feed) -> Iterator[RunKey]:
    if feed.via != "content" or not feed.access:
        return
    size = feed.access.size
    prefix = terms.write_name_prefix(feed.access.path, hashed=True)
    writes = (
        (run, written)
        for run, written in catalog.writes_under([prefix], until=feed.cutoff)
        if written.cutoff < feed.cutoff
        and not written.change.commit
        and may_be_same_resource(written.access, feed.access)
    )
    for run, written in islice(writes, _EARLIER_WRITES):
        if not 0 < written.access.size < size:
            return
        size = written.access.size
        yield run.key
