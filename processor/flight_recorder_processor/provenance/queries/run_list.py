"""Lists runs, newest first, and gives the records of one."""

import heapq
import time
from collections.abc import Iterator
from itertools import groupby

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import format_time, parse_time
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import RunPage, RunSummary
from flight_recorder_processor.provenance.influence.taint import taint_and_flags
from flight_recorder_processor.provenance.influence.upstream import Upstream
from flight_recorder_processor.provenance.questions import RunFilter
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import actor_fields, commit_ids, describe_writes
from flight_recorder_processor.provenance.runs.manifests import group_versions
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES

UPSTREAM_RUNS_FOR_TAINT = 50

# A filter that few runs pass ends its page after this many runs, so that every request is short.
_RUNS_PER_FILTERED_PAGE = 2000
# Once a page has cost this many runs, the rest inherit taint from only their nearest upstream runs.
_RUNS_PER_PLAIN_PAGE = 500


def run_records(snapshot: Snapshot, run: str, owner: str | None = None) -> list[Stored]:
    """Every record of a run, in log and seq order: its facts, spans, log events, status events and seals.

    Raises NotFound, or BadInput if several owners have such a run and `owner` does not choose.
    """
    return sorted(RunCatalog(snapshot).only_run(run, owner).records, key=lambda stored: stored.ref)


def list_runs(snapshot: Snapshot, wanted: RunFilter, digest_key: DigestKey | None) -> RunPage:
    """Pages neither repeat nor skip a run while new ones are recorded. Raises BadInput."""
    catalog = RunCatalog(snapshot)
    upstream = Upstream(catalog, all_edges=False)
    claims = _ClaimFilter(wanted, digest_key, catalog.scoped_to)
    needs_taint = bool(wanted.taint or wanted.flag)
    page = RunPage(scoped_to=catalog.scoped_to, runs=[])
    last = b""
    for position, run in _newest_first(catalog, wanted, claims.needles):
        is_full = (
            len(page.runs) >= wanted.limit or catalog.runs_loaded > _RUNS_PER_FILTERED_PAGE + wanted.limit
        )
        if is_full and last and position != last:
            page.next = last.hex()
            break
        last = position
        if claims.passes(run):
            is_cheap = needs_taint or catalog.runs_loaded < _RUNS_PER_PLAIN_PAGE + wanted.limit
            summary = summarise(catalog, upstream, run, UPSTREAM_RUNS_FOR_TAINT if is_cheap else 1)
            if _has_taint(summary, wanted) and (wanted.flag is None or wanted.flag in summary.flags):
                page.runs.append(summary)
    return page


def summarise(catalog: RunCatalog, upstream: Upstream, run: RecordedRun, upstream_limit: int) -> RunSummary:
    taint, flags = taint_and_flags(upstream, run, run.cutoff, upstream_limit)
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


class _ClaimFilter:
    def __init__(self, wanted: RunFilter, digest_key: DigestKey | None, scoped_to: str | None) -> None:
        self._wanted = wanted
        self._principals = _with_pseudonym(wanted.principal, digest_key)
        self._users = _with_pseudonym(wanted.user, digest_key)
        search = (wanted.search or "").strip()
        searched = _with_pseudonym(search, digest_key) or {""}
        self._search_texts = {text.casefold() for text in searched}
        owner = scoped_to or wanted.owner
        exact = self._users or self._principals or self._search_texts - {""}
        self.needles = [*map(index_terms.claim_text, exact)] or [index_terms.tag(owner) if owner else b""]
        """A run that passes has one of these in a listing term."""

    def passes(self, run: RecordedRun) -> bool:
        claims = run.claims
        principal = claims.principal or claims.agent or claims.service
        texts = run.key.name, principal, claims.on_behalf_of, claims.agent, claims.purpose
        return (
            self._wanted.owner in (None, run.key.owner)
            and (not self._principals or principal in self._principals)
            and (not self._users or claims.on_behalf_of in self._users)
            and any(part in text.casefold() for text in texts for part in self._search_texts)
        )


def _with_pseudonym(person: str | None, digest_key: DigestKey | None) -> set[str]:
    if not person:
        return set()
    return {person, digest_key.pseudonym(person)} if digest_key else {person}


def _has_taint(summary: RunSummary, wanted: RunFilter) -> bool:
    level = SENSITIVITIES.get(summary.taint.sensitivity or "", 0)
    if wanted.taint == "external":
        return summary.taint.external
    if wanted.taint == "none":
        return not summary.taint.external and level <= SENSITIVITIES["public"]
    return wanted.taint is None or level >= SENSITIVITIES[wanted.taint]


def _newest_first(
    catalog: RunCatalog, wanted: RunFilter, needles: list[bytes]
) -> Iterator[tuple[bytes, RecordedRun]]:
    """A run has many listing terms. It is listed at its earliest, which later records do not move."""
    low, high = time_range(index_terms.LISTED, wanted.since, wanted.until)
    if wanted.cursor:
        high = min(high, parse_cursor(wanted.cursor, index_terms.LISTED))
    positions: dict[RunKey, bytes | None] = {}
    scans = [catalog.snapshot.terms(low, high, descending=True, containing=needle) for needle in needles]
    for term, refs in heapq.merge(*scans, reverse=True):
        for run in (run for stored in catalog.load(refs) for run in catalog.runs_near(stored)):
            if run.key not in positions:
                positions[run.key] = _position(catalog, run, needles)
            if positions[run.key] == term:
                positions[run.key] = None
                yield term, run


def _position(catalog: RunCatalog, run: RecordedRun, needles: list[bytes]) -> bytes | None:
    # The index cannot tell whose an unstamped span is, so all those of a trace stand in for each other.
    claimed = [stored for stored in run.records if stored.record.run]
    unclaimed = (
        stored
        for trace_id in run.trace_ids
        if run.key.name in (trace := catalog.trace(run.key.owner, trace_id)).members
        for stored in trace.unclaimed
    )
    for records in (claimed, unclaimed) if run.has_activity else ():
        oldest_first = sorted((stored.record for stored in records), key=index_terms.start_of)
        for _, at_once in groupby(oldest_first, index_terms.start_of):
            listed = map(index_terms.listing_term, filter(index_terms.is_activity, at_once))
            if position := min(
                (term for term in listed if any(part in term for part in needles)), default=b""
            ):
                return position
    return None
