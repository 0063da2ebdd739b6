"""The retrieval audit: what agents looked for, and what they kept failing to find.

Queries are in the erasable tier, so only their owner sees any of this. It cannot show a relevant note
that merely ranked low.
"""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import unquote

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance.answers import Audit, BlindSpot, FrequentQuery, Hit, Lookup
from flight_recorder_processor.provenance.queries.run_list import parse_cursor, time_range
from flight_recorder_processor.provenance.questions import AuditFilter
from flight_recorder_processor.provenance.runs.calls import distinct_reports
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import has_failed, status_of
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.privacy.masking import MARKER_PREFIX
from flight_recorder_proto.record_pb2 import Erasable, Record, Retrieval

_OPERATIONS = {
    number: name.removeprefix("OPERATION_").lower() for name, number in Retrieval.Operation.items()
}
_EMPTY_TO_BE_BLIND = 2
_SEARCHED_AT_ONCE = 5000
_CURSOR = b"q"


class _Asked(NamedTuple):
    position: bytes
    stored: Stored
    erasable: Erasable

    @property
    def time(self) -> str:
        return format_time(index_terms.start_of(self.stored.record))


def audit(snapshot: Snapshot, wanted: AuditFilter) -> Audit:
    """Of the caller's own lookups, whatever the caller's role. Raises BadInput."""
    catalog = RunCatalog(snapshot)
    latest = _latest_records(catalog, wanted)
    records = list(islice(latest, wanted.window + 1))
    counted = records[: wanted.window]
    distinct = _distinct(snapshot, counted)
    asked = [each for each in distinct if _passes(catalog, each.stored, wanted)]
    by_query: dict[str, list[_Asked]] = defaultdict(list)
    for each in asked:
        # Queries that differ only in a masked part look alike, and are not one question.
        if (query := fold_query(each.erasable.query)) and MARKER_PREFIX not in query:
            by_query[query].append(each)
    before = parse_cursor(wanted.cursor, _CURSOR) if wanted.cursor else b"\xff"

    def listed(lookups: Iterable[_Asked]) -> list[_Asked]:
        later = (each for each in lookups if each.position < before)
        return [each for each in later if wanted.operation in (None, _operation(each.stored.record))]

    history, older = listed(asked), chain(records[wanted.window :], latest)
    # The window bounds what is counted. The history goes on beyond it.
    while len(history) <= wanted.limit and (more := list(islice(older, _SEARCHED_AT_ONCE))):
        history += listed(each for each in _distinct(snapshot, more) if _passes(catalog, each.stored, wanted))
        catalog.release_if_full()
    blind_spots = [spot for same in by_query.values() if (spot := _blind_spot(same))]
    frequent = sorted(by_query.values(), key=len, reverse=True)[: wanted.limit]
    return Audit(
        scoped_to=snapshot.caller.owner,
        blind_spots=sorted(blind_spots, key=lambda spot: (spot.resolved, -spot.count))[: wanted.limit],
        frequent=[
            FrequentQuery(query=_wording(same), count=len(same), last_asked=same[0].time) for same in frequent
        ],
        history=[_lookup(catalog, each) for each in history[: wanted.limit]],
        lookups=len(asked),
        all_blind_spots=len(blind_spots),
        counted_since=distinct[-1].time if distinct and len(records) > len(counted) else None,
        next=history[wanted.limit - 1].position.hex() if len(history) > wanted.limit else None,
    )


def fold_query(query: str) -> str:
    """Letter case, spacing and Unicode form do not split a query."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", query).casefold())
    return " ".join(folded.split())


def _latest_records(catalog: RunCatalog, wanted: AuditFilter) -> Iterator[Stored]:
    snapshot = catalog.snapshot
    low, high = time_range(index_terms.lookup_prefix(snapshot.caller.owner), wanted.since, wanted.until)
    is_tool = wanted.tool and wanted.tool not in _OPERATIONS.values()
    tool = index_terms.tag(wanted.tool) if wanted.tool and is_tool else b""
    for _, refs in snapshot.terms(low, high, descending=True, containing=tool):
        yield from catalog.load(refs[::-1])


def _distinct(snapshot: Snapshot, records: list[Stored]) -> list[_Asked]:
    """Newest first, one for each call whose query still exists."""
    erasable = snapshot.erasable(records)
    by_trace = defaultdict(list)
    for stored in records:
        if stored.ref in erasable:
            by_trace[stored.record.trace_id].append(stored)
    asked = []
    for of_trace in by_trace.values():
        for report in distinct_reports(of_trace):
            if not report.covered:
                stored = report.stored
                position = _CURSOR + b"".join(
                    map(index_terms.ordinal, (index_terms.start_of(stored.record), stored.seq))
                )
                asked.append(
                    _Asked(position + index_terms.ordinal(stored.log.id), stored, erasable[stored.ref])
                )
    return sorted(asked, key=lambda each: each.position, reverse=True)


def _passes(catalog: RunCatalog, stored: Stored, wanted: AuditFilter) -> bool:
    return wanted.tool in (None, _tool(stored.record)) and (
        not wanted.agent or wanted.agent == _agent(catalog, stored)
    )


def _operation(record: Record) -> str:
    return _OPERATIONS.get(record.retrieval.operation, "search")


def _tool(record: Record) -> str:
    return record.call.tool or _operation(record)


def _agent(catalog: RunCatalog, stored: Stored) -> str | None:
    if stored.record.provenance.agent:
        return stored.record.provenance.agent
    # Most conventions name the agent only on the span around the tool's.
    claims = next((run.claims for run in catalog.runs_at([stored.ref])), stored.record.provenance)
    return claims.agent or claims.principal or claims.service or None


def _result_count(record: Record) -> int | None:
    is_known = record.retrieval.HasField("result_count") and not has_failed(record)
    return record.retrieval.result_count if is_known else None


def _wording(same: list[_Asked]) -> str:
    """As it was first asked."""
    return " ".join(same[-1].erasable.query.split())


def _blind_spot(same: list[_Asked]) -> BlindSpot | None:
    counts = [(each, count) for each in same if (count := _result_count(each.stored.record)) is not None]
    empty = [each for each, count in counts if count == 0]
    if len(empty) < _EMPTY_TO_BE_BLIND:
        return None
    latest_in = {each.stored.record.retrieval.scope: count for each, count in reversed(counts)}
    return BlindSpot(
        query=_wording(same),
        count=len(empty),
        last_empty=empty[0].time,
        resolved=all(latest_in[each.stored.record.retrieval.scope] for each in empty),
        tools=sorted({_tool(each.stored.record) for each in empty}),
    )


def _name_of_hit(record: Record, hit_id: str) -> str:
    """The shortest, because the name of hit 11 also ends with 1."""
    names = (read.path for read in record.reads if read.path == hit_id or unquote(read.path).endswith(hit_id))
    return min(names, key=lambda name: len(unquote(name)), default=hit_id)


def _lookup(catalog: RunCatalog, asked: _Asked) -> Lookup:
    record, titles = asked.stored.record, asked.erasable.hit_titles
    retrieval, key = record.retrieval, catalog.key_of(asked.stored)
    return Lookup(
        time=asked.time,
        operation=_operation(record),
        tool=_tool(record),
        query=asked.erasable.query,
        source=retrieval.source or None,
        scope=retrieval.scope or None,
        class_name=retrieval.class_name or None,
        agent=_agent(catalog, asked.stored),
        run=key.name if key else None,
        result_count=_result_count(record),
        failed=status_of(record) in ("failed", "refused"),
        hits=[
            Hit(
                id=hit.id,
                title=titles[position] or None if position < len(titles) else None,
                score=hit.score if hit.HasField("score") and math.isfinite(hit.score) else None,
                class_name=hit.class_name or None,
                path=_name_of_hit(record, hit.id),
            )
            for position, hit in enumerate(retrieval.hits)
        ],
        record=record_id(asked.stored),
    )
