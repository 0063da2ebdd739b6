"""Text that outlives its write: an append, or a change in place, keeps what the file held before.

The run that appended has read nothing by doing so. It is a step on the way, not an affected run.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile

from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import (
    is_trivial,
    may_be_same_resource,
    telling_hashes,
)
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.record_pb2 import Access

RunWrite = tuple[RecordedRun, Written]

_MAX_CANDIDATES = 500


class Kept:
    """Follows appends in both directions, and remembers each step backwards."""

    def __init__(self, catalog: RunCatalog) -> None:
        self._catalog = catalog
        self._steps: dict[int, list[RunWrite]] = {}

    def before(
        self, written: Written, seen: set[int], stop_at: frozenset[bytes] = frozenset()
    ) -> Iterator[RunWrite]:
        """The earlier writes whose text this version keeps, latest first, back to a version in `stop_at`.

        It passes over those in `seen`, and all behind them, and adds the others to it.
        """
        pending = deque([written])
        while pending:
            for run, earlier in self._step_back(pending.popleft()):
                if id(earlier) not in seen and earlier.access.sha256 not in stop_at:
                    seen.add(id(earlier))
                    pending.append(earlier)
                    is_only_moved = written.is_carried and earlier.access.sha256 == written.access.sha256
                    if earlier is not written and not is_only_moved:
                        yield run, earlier

    def versions_holding(self, digest: bytes) -> set[bytes]:
        """The content itself, whoever wrote it, and every later version that kept it.

        There may be any number, so the catalog is released on the way.
        """
        versions, seen = {digest}, set[tuple[Ref, bytes]]()
        pending = deque(self._keeping(digest))
        while pending:
            _, written = pending.popleft()
            if (name := (written.stored.ref, written.access.SerializeToString())) not in seen:
                seen.add(name)
                versions |= telling_hashes(written.access)
                self._catalog.release_if_full()
                pending += self._step_on(written)
        return versions

    def _keeping(self, digest: bytes, since: int = 0) -> list[RunWrite]:
        """The writes, ended after `since`, that kept exactly this content. Earliest first."""
        if not digest or is_trivial(digest):
            return []
        found = self._catalog.writes_under([index_terms.kept_prefix(digest)])
        return [item for item in found if item[1].kept == digest and item[1].cutoff > since][::-1]

    def maker(self, digest: bytes, place: Access, until: int) -> RunWrite | None:
        """The latest write that made this content: at `place` if there is one, else wherever it was."""
        makers = (
            (run, written)
            for run, written in self._catalog.writes_under(
                [index_terms.write_hash_prefix(digest)], until=until
            )
            if written.access.sha256 == digest != written.kept
            and written.is_hashed
            and not written.is_carried
        )
        return best_writer(makers, lambda access: may_be_same_resource(access, place))

    def _step_back(self, written: Written) -> list[RunWrite]:
        access = written.access
        if not written.kept and not (written.is_carried and access.sha256):
            return []
        if id(written) not in self._steps:
            digest = written.kept or access.sha256
            maker = None if is_trivial(digest) else self.maker(digest, access, written.cutoff - 1)
            self._steps[id(written)] = [*self._at_once(written), *filter(None, [maker])]
        return self._steps[id(written)]

    def _step_on(self, written: Written) -> list[RunWrite]:
        if not written.is_hashed:
            return []
        return [*self._at_once(written), *self._keeping(written.access.sha256, written.began)]

    def _at_once(self, written: Written) -> list[RunWrite]:
        """Appends that overlap in time each miss the other's hash, and the file keeps both."""
        if not written.kept:
            return []
        earlier = self._catalog.writes_like(written.access, written.cutoff - 1)
        return [
            (run, other)
            for run, other in takewhile(lambda item: item[1].cutoff > written.began, earlier)
            if other is not written and other.kept and may_be_same_resource(other.access, written.access)
        ]


def best_writer(latest_first: Iterable[RunWrite], is_here: Callable[[Access], bool]) -> RunWrite | None:
    """Of the writes of one content: the latest at the place, else anywhere.

    A subprocess that brings content back, as a checkout does, gives way to the write before it.
    """
    best: dict[bool, RunWrite] = {}
    for run, written in islice(latest_first, _MAX_CANDIDATES):
        here = is_here(written.access)
        if here not in best or best[here][1].is_unwatched:
            best[here] = run, written
        if here and not written.is_unwatched:
            break
    found = [best[here] for here in (True, False) if here in best]
    if len(found) == 2 and found[0][1].is_unwatched and found[1][1].cutoff < found[0][1].cutoff:
        return found[1]
    return found[0] if found else None
