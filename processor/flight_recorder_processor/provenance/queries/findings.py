"""Lists findings. That one was raised is a record; whether it is still open is worked out when asked."""

from collections import Counter
from collections.abc import Iterator

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.times import DAY, format_time
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX
from flight_recorder_processor.provenance.finding_answers import Finding, FindingPage, FindingState
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.labels import suspects_held
from flight_recorder_processor.provenance.influence.summaries import Summary, run_id, suspect_mark
from flight_recorder_processor.provenance.queries.run_list import parse_cursor
from flight_recorder_processor.provenance.queries.suspects import describe_review
from flight_recorder_processor.provenance.questions import FindingFilter
from flight_recorder_processor.provenance.rules.judging import Breach, is_reviewed, judge
from flight_recorder_processor.provenance.rules.wording import action_words
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.index_terms import kind_term, ordinal
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_proto.record_pb2 import KIND_FINDING, Record

_CURSOR = b"f"


def list_findings(snapshot: Snapshot, wanted: FindingFilter) -> FindingPage:
    """Newest first. Raises BadInput."""
    before = parse_cursor(wanted.cursor, _CURSOR) if wanted.cursor else None
    with open_index(snapshot) as index:
        page = FindingPage(scoped_to=index.catalog.scoped_to, findings=[], open=0)
        chosen = []
        for stored, state in _with_states(index, wanted.run):
            page.open += state == "open"
            if (wanted.all or state == "open") and (before is None or _position(stored) < before):
                chosen.append((_position(stored), stored.ref, state))
        chosen.sort(reverse=True)
        for _, ref, state in chosen[: wanted.limit]:
            page.findings += (_described(index, stored, state) for stored in index.catalog.load([ref]))
            index.catalog.release_if_full()
        page.next = chosen[wanted.limit - 1][0].hex() if len(chosen) > wanted.limit else None
        return page


def count_open(snapshot: Snapshot) -> Counter[str]:
    """By rule."""
    if not snapshot.refs(kind_term(KIND_FINDING)):
        return Counter()
    with open_index(snapshot) as index:
        return Counter(each.record.finding.rule for each, state in _with_states(index) if state == "open")


def has_outlived_its_cause(index: RunIndex, run: RunKey) -> bool:
    """Whether a suspect's finding is open, though a prune has taken the records that tied the run to it."""
    summary = index.summary(run) if index.catalog.pruned_until else None
    return summary is not None and any(
        record.owner == run.owner
        and (suspect := record.finding.suspect_unix_nano)
        and suspect_mark(suspect) not in suspects_held(summary)
        and _state(index, record) == "open"
        for record in (stored.record for stored in index.catalog.records_about(run.name))
    )


def _position(stored: Stored) -> bytes:
    record = stored.record
    return _CURSOR + ordinal(record.time_unix_nano) + ordinal(stored.seq) + record.finding.id.encode()


def _key(record: Record) -> RunKey:
    return RunKey(record.owner, record.run)


def _with_states(index: RunIndex, run: str | None = None) -> Iterator[tuple[Stored, FindingState]]:
    snapshot = index.catalog.snapshot
    # A finding is open or not, whoever asks.
    whole = RunIndex(RunCatalog(snapshot.view(OPERATOR)), index.graph)
    for refs in chunks(snapshot.refs(kind_term(KIND_FINDING))):
        found = [each for each in snapshot.load(refs) if each.record.run and run in (None, each.record.run)]
        index.graph.fetch_runs(run_id(_key(stored.record)) for stored in found)
        for stored in found:
            yield stored, _state(whole, stored.record)
            whole.catalog.release_if_full()


def _state(index: RunIndex, record: Record) -> FindingState:
    responses, suspect = index.catalog.responses, record.finding.suspect_unix_nano
    if suspect and suspect not in responses.suspects:
        return "suspect_removed"
    summary = index.summary(_key(record))
    if summary is None:
        return "pruned" if index.catalog.pruned_until else "disproved"
    if suspect:
        return _suspect_state(index, summary, record)
    is_near_a_review = summary.review or any(act.vouched_at for act in summary.acts)
    if not is_near_a_review and not (responses.reviews and record.finding.rule == "rule_of_two"):
        return "open"
    breach = _breach(index, record)
    # A prune may have taken what the finding rested on, and that clears nobody.
    if breach is None and index.catalog.pruned_until and not summary.review:
        return "open"
    return "open" if breach and not breach.is_reviewed else "reviewed"


def _suspect_state(index: RunIndex, summary: Summary, record: Record) -> FindingState:
    mark, pruned_until = suspect_mark(record.finding.suspect_unix_nano), index.catalog.pruned_until
    since = suspects_held(summary).get(mark)
    if since is None and not (pruned_until and record.finding.rests_on_unix_nano < pruned_until + DAY):
        return "reviewed" if index.catalog.responses.reviews else "disproved"
    return "reviewed" if is_reviewed(summary, mark, since or 0) else "open"


def _breach(index: RunIndex, record: Record) -> Breach | None:
    finding = record.finding
    breaches = judge(index, index.catalog.run(_key(record)), [finding.rule])
    subject = finding.suspect_unix_nano, finding.secret
    return next((each for each in breaches if (each.suspect, each.secret) == subject), None)


def _described(index: RunIndex, stored: Stored, state: FindingState) -> Finding:
    catalog, record = index.catalog, stored.record
    finding, claims = record.finding, record.provenance
    # A suspect is found as soon as it is read, which may be before the run acts.
    breach = None if finding.action else _breach(index, record)
    review = catalog.responses.reviews.get(_key(record))

    def person(name: str) -> str | None:
        is_hidden = name.startswith(PSEUDONYM_PREFIX)
        return catalog.person(name, catalog.run(_key(record)).records if is_hidden else ())

    return Finding(
        id=finding.id,
        rule=finding.rule,
        severity=finding.severity,
        run=record.run,
        owner=record.owner,
        principal=person(claims.principal or claims.agent or claims.service),
        on_behalf_of=person(claims.on_behalf_of),
        sources=finding.sources[:],
        secret=finding.secret or None,
        action=finding.action or action_words(breach.change if breach else None) or None,
        time=format_time(record.time_unix_nano),
        link=finding.link,
        state=state,
        reviewed=state == "reviewed",
        review=describe_review(catalog.snapshot, review) if review else None,
        record=record_id(stored),
    )
