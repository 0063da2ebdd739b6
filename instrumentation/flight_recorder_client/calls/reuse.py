"""Results that a call takes from a cache. What was read to make them is in an earlier call's run.

The call gets those reads, as inferred, where they are known exactly, and a gap where they are not.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from flight_recorder_client.base.text import content_bytes
from flight_recorder_client.calls import cached_functions
from flight_recorder_client.calls.fetches import Fetch
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access

MAX_REMEMBERED = 10_000
MAX_SOURCES = 32
# Unrelated calls return the same short text, such as "No results", so then the arguments must agree too.
MIN_TELLING_LENGTH = 200

_SEVERAL_RUNS = ""


@dataclass
class Sources:
    """What some work read."""

    run: str
    user: str
    found: list[Read] = field(default_factory=list)
    is_whole: bool = True

    def add(self, source: Read | None) -> None:
        if source is None or len(self.found) == MAX_SOURCES:
            self.is_whole = False
        elif source not in self.found:
            self.found.append(source)


class _Reader(NamedTuple):
    sources: Sources
    first_hits: int


_results: dict[int, Sources] = {}
_entries: dict[int, str] = {}
_readers: "WeakKeyDictionary[Any, _Reader]" = WeakKeyDictionary()


def note_stored(key: Hashable, run: Run) -> None:
    """A result went into a cache. `key` names the cache too, and only its hash is kept."""
    _remember(_entries, hash(key), run.id)


def is_from_another_run(key: Hashable, run: Run, *, is_shared: bool) -> bool:
    """An entry that was not seen going in counts only in a cache that `is_shared` with other processes."""
    stored_by = _entries.get(hash(key))
    return is_shared if stored_by is None else stored_by != run.id


class Reuse:
    """One call's part: it remembers what the call read, and finds what it used without reading."""

    _sources: Sources | None = None
    _has_foreign_hit = False

    def __init__(self, run: Run) -> None:
        self._run = run
        self._fetches: list[tuple[Sources, Fetch]] = []
        self._hits = {function: function.cache_info().hits for function in _reading_functions()}

    def saw(self, source: Read | Fetch | None, *, is_late: bool = False) -> None:
        """None is something that was read unseen. If it `is_late`, what read it has left the stack."""
        self._add(self._own_sources(), source)
        for function, is_constant in () if is_late else cached_functions.being_filled():
            if (reader := _readers.get(function)) is None:
                reader = _readers[function] = _Reader(self._no_sources(), function.cache_info().hits)
            self._add(reader.sources, source if is_constant else None)
            if reader.sources.run != self._run.id:
                reader.sources.run = _SEVERAL_RUNS

    def stored(self, key: Hashable) -> None:
        if self._sources or self._has_foreign_hit:
            note_stored(key, self._run)

    def loaded(self, key: Hashable, *, is_shared: bool) -> None:
        self._has_foreign_hit |= is_from_another_run(key, self._run, is_shared=is_shared)

    def settle(self, tool: str, arguments: object, result: object, began: int, *, has_read: bool) -> bool:
        """Notes the reads that the call reused. False if there were some that cannot be named."""
        for sources, fetch in self._fetches:
            for read in fetch.reads():
                sources.add(read)
        if has_read and self._sources is None:
            self._own_sources().is_whole = False
        key = _result_key(tool, arguments, result) if self._sources or _results else None
        # Any cache, a plain dictionary too, shows as a call that read nothing and answered as before.
        earlier = _results.get(key) if key and self._sources is None else None
        if earlier and earlier.is_whole and earlier.user == self._run.provenance.on_behalf_of:
            return self._take(earlier, began)
        used = self._cached_sources()
        taken = [self._take(sources, began) for sources in used]
        is_named = all(taken) and not self._has_foreign_hit
        if earlier:
            return is_named and (earlier.run == self._run.id or bool(used))
        if key and self._sources:
            self._sources.is_whole &= not used and not self._has_foreign_hit
            _remember(_results, key, self._sources)
        return is_named

    def _add(self, sources: Sources, source: Read | Fetch | None) -> None:
        if isinstance(source, Fetch):  # its hash is known only later
            self._fetches.append((sources, source))
        else:
            sources.add(source)

    def _cached_sources(self) -> list[Sources]:
        return [
            reader.sources
            for function in _reading_functions()
            if (reader := _readers.get(function))
            and function.cache_info().hits not in (0, self._hits.get(function, reader.first_hits))
        ]

    def _take(self, sources: Sources, began: int) -> bool:
        if sources.run == self._run.id:
            return True
        for read in sources.found:
            access = Access.FromString(read.encoded)
            access.origin = ORIGIN_INFERRED
            self._run.note_read(Read.of(access), began)
        return sources.is_whole

    def _own_sources(self) -> Sources:
        self._sources = self._sources or self._no_sources()
        return self._sources

    def _no_sources(self) -> Sources:
        return Sources(self._run.id, self._run.provenance.on_behalf_of)


def _reading_functions() -> list[Any]:
    return [function for known in _readers.keyrefs() if (function := known())] if _readers else []


def _result_key(tool: str, arguments: object, result: object) -> int | None:
    content = result if result is None or isinstance(result, str) else content_bytes(result)
    if not content:
        return None
    return hash((tool, content, content_bytes(arguments) if len(content) < MIN_TELLING_LENGTH else None))


def _remember(table: dict[int, Any], key: int, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        for oldest in list(table)[: MAX_REMEMBERED // 10]:
            table.pop(oldest, None)
