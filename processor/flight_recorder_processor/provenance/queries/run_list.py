"""Lists runs, newest first."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import format_time, parse_time
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX, DigestKey
from flight_recorder_processor.provenance.answers import RunPage, RunSummary
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.labels import ALL, WORDY, label_group, labels_of
from flight_recorder_processor.provenance.influence.search_keys import FEW_KEYS, positions_holding
from flight_recorder_processor.provenance.influence.summaries import ID_BYTES, Summary
from flight_recorder_processor.provenance.influence.taint import taint_and_flags
from flight_recorder_processor.provenance.questions import RunFilter
from flight_recorder_processor.provenance.runs.describe import actor_fields, commit_ids, describe_writes
from flight_recorder_processor.provenance.runs.manifests import group_versions
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.people import latest_people, spellings_of
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES

_CURSOR = b"a"


def list_runs(snapshot: Snapshot, wanted: RunFilter, digest_key: DigestKey | None) -> RunPage:
    """Pages neither repeat nor skip a run while new ones are recorded. Raises BadInput."""
    with open_index(snapshot) as index:
        found = list(islice(_Listing(index, wanted, digest_key), wanted.limit + 1))
        page = RunPage(scoped_to=index.catalog.scoped_to, runs=[])
        for _, summary in found[: wanted.limit]:
            # A prune that is under way has taken runs that the index still knows.
            if (run := index.catalog.run(summary.key)).records:
                page.runs.append(summarise(index, run))
            index.catalog.release()
        page.next = (_CURSOR + found[-2][0]).hex() if len(found) > wanted.limit else None
        return page


def summarise(index: RunIndex, run: RecordedRun) -> RunSummary:
    catalog = index.catalog
    taint, flags = taint_and_flags(index, run, index_terms.LAST_ORDINAL)
    return RunSummary(
        **actor_fields(catalog, run),
        last_active=format_time(run.cutoff),
        ended=run.ended,
        taint=taint,
        flags=flags,
        complete=not run.gaps,
        reads=len(group_versions(run.reads)),
        writes=len(describe_writes(run, run.writes)),
        commits=commit_ids(run.changes),
        trace_ids=[trace_id.hex() for trace_id in run.trace_ids],
    )


def parse_cursor(cursor: str, prefix: bytes) -> bytes:
    try:
        position = bytes.fromhex(cursor)
    except ValueError:
        position = b""
    if not position.startswith(prefix) or len(position) > index_terms.MAX_TERM_BYTES:
        raise BadInput("That cursor was not given by this query. Ask for the first page again.")
    return position


def time_range(prefix: bytes, since: str | None, until: str | None) -> tuple[bytes, bytes]:
    """The terms under `prefix` whose time is from `since` up to, but not including, `until`."""
    now = time.time_ns()
    low = prefix + index_terms.ordinal(parse_time(since, now) if since else 0)
    return low, prefix + (index_terms.ordinal(parse_time(until, now)) if until else b"\xff" * 9)


class _Listing:
    """Goes through the runs that the narrowest filter leaves, and tries each against the others."""

    def __init__(self, index: RunIndex, wanted: RunFilter, digest_key: DigestKey | None) -> None:
        self._index = index
        self._low, self._high = time_range(b"", wanted.since, wanted.until)
        if wanted.cursor:
            self._high = min(self._high, parse_cursor(wanted.cursor, _CURSOR)[len(_CURSOR) :])
        self._texts = {text.casefold() for text in spellings_of(wanted.search, digest_key)}
        self._texts |= {session_run_id(wanted.search.strip())} if wanted.search else set()
        if wanted.search and digest_key:  # the first release's name for a session's run
            self._texts.add(f"run_{digest_key.digest('session', wanted.search.strip()).hmac.hex()}")
        part = (wanted.search or "").strip().casefold()
        if part and not part.startswith(("run_", PSEUDONYM_PREFIX)):
            self._texts |= {each for each, name in latest_people(index).items() if part in name.casefold()}
        choices: dict[str, list[str]] = {
            "flag": [wanted.flag] if wanted.flag else [],
            "user": self._users(spellings_of(wanted.user, digest_key)),
            "principal": spellings_of(wanted.principal, digest_key),
            "taint": _taints_from(wanted.taint),
            "owner": spellings_of(wanted.owner, digest_key),
        }
        self._filters = [{f"{name} {each}" for each in values} for name, values in choices.items() if values]
        """A run must have one label of each. Those that are likely to be rare come first."""

    def __iter__(self) -> Iterator[tuple[bytes, Summary]]:
        """Newest first, each with its position."""
        last = b""
        for rest in self._candidates():
            if (position := rest[: 8 + ID_BYTES]) != last:
                last, summary = position, self._index.graph.run(position[8:])
                if summary and self._passes(summary):
                    yield position, summary

    def _users(self, spellings: list[str]) -> list[str]:
        """If no user has that very id, it may be what comes before the @ of an address."""
        if not spellings or "@" in spellings[0]:
            return spellings
        owner = self._index.catalog.scoped_to
        own = index_terms.tag(owner) if owner else b""
        rows = self._index.graph.rows
        if any(any(rows.scan(label_group(f"user {each}"), containing=own)) for each in spellings):
            return spellings
        start = f"{spellings[0].casefold()}@"
        people = latest_people(self._index).items()
        return [each for each, name in people if name.casefold().startswith(start)] or spellings

    def _candidates(self) -> Iterable[bytes]:
        owner = self._index.catalog.scoped_to
        own = index_terms.tag(owner) if owner else b""
        if not self._texts and not self._filters:
            return self._scan(f"owner {owner}" if owner else ALL)
        choices = [[self._scan(label, own) for label in labels] for labels in self._filters]
        if self._texts:
            choices.insert(0, [self._scan(WORDY, own), *map(self._holding, self._texts)])
        streams = [heapq.merge(*scans, reverse=True) for scans in choices]
        if len(streams) == 1:
            return streams[0]
        crowded = []
        for keys in streams:
            if len(first := list(islice(keys, FEW_KEYS + 1))) <= FEW_KEYS:
                return first
            crowded.append((first[-1], chain(first, keys)))
        # The sparsest, whose first keys go furthest back.
        return min(crowded, key=itemgetter(0))[1]

    def _holding(self, text: str) -> Iterator[bytes]:
        sought = text.encode()
        positions = positions_holding(self._index.graph.rows, sought)
        if positions is None:
            return (key for key in self._scan(ALL, sought) if sought in key[8 + ID_BYTES :])
        return iter(sorted((each for each in positions if self._low <= each < self._high), reverse=True))

    def _scan(self, label: str, containing: bytes = b"") -> Iterator[bytes]:
        return self._index.graph.rows.scan(
            label_group(label), self._low, self._high, descending=True, containing=containing
        )

    def _passes(self, summary: Summary) -> bool:
        labels = set(labels_of(summary, scoped=self._index.scoped)) if self._filters else set()
        texts = summary.name, summary.principal, summary.user, *summary.searchable
        return (
            self._index.sees(summary)
            and all(labels & choice for choice in self._filters)
            and (not self._texts or any(part in text.casefold() for text in texts for part in self._texts))
        )


def _taints_from(taint: str | None) -> list[str]:
    """A sensitivity stands for that level and the higher ones."""
    if taint in SENSITIVITIES:
        return [name for name, level in SENSITIVITIES.items() if level >= SENSITIVITIES[taint]]
    return [taint] if taint else []
