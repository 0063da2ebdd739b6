"""Raises findings as the run index takes records in. The store lets only one record claim a finding's id."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import urlencode

from flight_recorder_processor.base.callers import LOCAL_OWNER
from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.provenance.influence.graph import InfluenceGraph
from flight_recorder_processor.provenance.influence.index import RunIndex, Summariser
from flight_recorder_processor.provenance.influence.labels import label_group, suspects_held
from flight_recorder_processor.provenance.influence.summaries import (
    EXTERNAL,
    WHOLE_RUN,
    Summary,
    suspect_mark,
    suspect_of,
)
from flight_recorder_processor.provenance.rules.exposure import is_file_event
from flight_recorder_processor.provenance.rules.judging import Breach, is_reviewed, judge
from flight_recorder_processor.provenance.rules.wording import SEVERITIES, action_words
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_FINDING, Finding, Record

MOST_ALERTS_OF_THE_PAST = 5
"""For one suspect or rule. More are summed up in one."""
_MOST_SOURCES = 5
_CONSOLE = "console"


class Raising(NamedTuple):
    """What raising findings needs of an open log. A worker process has these, and no writer."""

    config: Config
    store: Store
    origin: str
    append: Callable[[list[NewRecord]], object]
    clock: Callable[[], int]


def raising_summariser(recorder: Recorder) -> Summariser:
    """Whoever can write must summarise with this, since a run is judged only when its summary changes."""
    writer = recorder.writer
    return summariser_for(
        Raising(recorder.config, recorder.store, writer.log.origin, writer.append, writer.clock)
    )


def summariser_for(log: Raising) -> Summariser:
    summariser = Summariser(log.store)
    if log.config.findings.rules:
        summariser.listeners.append(_Raiser(log).raise_findings)
    return summariser


def note_console_address(recorder: Recorder, url: str) -> None:
    """Kept in the store, for the findings that commands raise while no server runs."""
    recorder.store.state.put(_CONSOLE, recorder.writer.log.origin, url.encode())


def _finding_id(key: RunKey, rule: str, suspect: int = 0, secret: str = "") -> str:
    return "fi_" + blake2b(ascii((*key, rule, suspect, secret)).encode(), digest_size=10).hexdigest()


class _Raiser:
    def __init__(self, log: Raising) -> None:
        self._log, self._rules = log, log.config.findings.rules

    def raise_findings(
        self, graph: InfluenceGraph, catalog: RunCatalog, changed: Mapping[bytes, Summary | None]
    ) -> None:
        index, now = RunIndex(catalog, graph), self._log.clock()
        news: list[Record] = []
        past: dict[tuple[str, int], list[Record]] = defaultdict(list)
        for summary in sorted(filter(None, changed.values()), key=lambda each: each.started):
            for breach, run in self._new_breaches(index, summary):
                if breach.suspect:
                    is_past = suspects_held(summary)[suspect_mark(breach.suspect)] < breach.suspect
                else:
                    is_past = summary.cutoff < now - DAY
                (past[breach.rule, breach.suspect] if is_past else news).append(_record(run, breach))
        if news or past:
            self._append(index, news, list(past.values()))

    def _new_breaches(self, index: RunIndex, summary: Summary) -> Iterator[tuple[Breach, RecordedRun]]:
        if rules := [rule for rule in self._rules if self._may_be_new(summary, rule)]:
            index.catalog.release_if_full()
            run = index.catalog.run(summary.key)
            for breach in judge(index, run, rules):
                is_due = not breach.is_reviewed and not _rests_on_file_events(run, summary, breach)
                if is_due and self._is_new(summary.key, breach.rule, breach.suspect, breach.secret):
                    yield breach, run

    def _may_be_new(self, summary: Summary, rule: str) -> bool:
        """From the summary alone, so that ordinary runs are not read again."""
        if rule == "suspect":
            return any(
                not is_reviewed(summary, mark, since) and self._is_new(summary.key, rule, suspect_of(mark))
                for mark, since in suspects_held(summary).items()
            )
        if not summary.last_act or (rule in ("no_intent", "incomplete") and rule not in summary.flags):
            return False
        if rule == "secret_exposure":
            return EXTERNAL in summary.own and "secret" in summary.own
        return self._is_new(summary.key, rule)

    def _is_new(self, key: RunKey, rule: str, suspect: int = 0, secret: str = "") -> bool:
        return not self._log.store.records.claim_holder(_finding_id(key, rule, suspect, secret).encode())

    def _append(self, index: RunIndex, news: list[Record], past: list[list[Record]]) -> None:
        console = self._console_address()
        records = [*news, *(record for group in past for record in group)]
        suspects = {record.finding.suspect_unix_nano for record in records} - {0}
        began = {suspect: _first_reached(index, suspect) for suspect in suspects}
        for record in records:
            record.finding.link = f"{console}/run?{urlencode({'id': record.run, 'owner': record.owner})}"
            record.finding.rests_on_unix_nano = began.get(record.finding.suspect_unix_nano, 0)
        # Before the findings that they stand for, so that a crash cannot leave those without an alert.
        sums = [_sum_up(index, group, console) for group in past if len(group) > MOST_ALERTS_OF_THE_PAST]
        for some in chunks([*sums, *records]):
            self._log.append([*map(_claiming, some)])

    def _console_address(self) -> str:
        config, store = self._log.config, self._log.store
        served = store.state.get(_CONSOLE, self._log.origin) or b""
        return (config.findings.console_url or served.decode() or f"http://{config.http}").rstrip("/")


def _record(run: RecordedRun, breach: Breach) -> Record:
    finding = Finding(
        id=_finding_id(run.key, breach.rule, breach.suspect, breach.secret),
        rule=breach.rule,
        severity=SEVERITIES[breach.rule],
        # What was read last is likeliest to have prompted the act.
        sources=breach.sources[-_MOST_SOURCES:],
        secret=breach.secret,
        action=action_words(breach.change),
        suspect_unix_nano=breach.suspect,
    )
    trace_id = next(iter(run.trace_ids), b"")
    return Record(
        owner=run.key.owner,
        kind=KIND_FINDING,
        run=run.key.name,
        trace_id=trace_id,
        provenance=run.claims,
        finding=finding,
    )


def _sum_up(index: RunIndex, group: list[Record], console: str) -> Record:
    first = min((record.finding for record in group), key=lambda finding: finding.id)
    suspect = first.suspect_unix_nano
    finding = Finding(
        id=_finding_id(RunKey("", first.id), first.rule),
        rule=first.rule,
        severity=first.severity,
        sources=[index.catalog.responses.target_of(suspect)] if suspect else [],
        suspect_unix_nano=suspect,
        link=f"{console}/findings",
        runs=len(group),
    )
    for record in group:
        record.finding.summed_up_in = finding.id
    return Record(owner=LOCAL_OWNER, kind=KIND_FINDING, finding=finding)


def _claiming(record: Record) -> NewRecord:
    owner = record.owner
    record.ClearField("owner")
    return NewRecord(record.SerializeToString(), owner, claim=record.finding.id.encode())


def _first_reached(index: RunIndex, suspect: int) -> int:
    """When the earliest run began that holds its mark."""
    return int.from_bytes(next(index.graph.rows.scan(label_group(suspect_mark(suspect))), b"")[:8])


def _rests_on_file_events(run: RecordedRun, summary: Summary, breach: Breach) -> bool:
    """Whether a suspect can only have come by opens that may have been an editor's, or another run's."""
    if not breach.suspect:
        return False
    mark = suspect_mark(breach.suspect)
    inlets = [each for each in summary.parts[WHOLE_RUN].inlets if each.until >= suspects_held(summary)[mark]]
    times = {inlet.time for inlet in inlets}
    paths = {read.path for read in summary.sources if mark in read.suspects}
    reads = (read for read in run.reads if read.time in times or read.access.path in paths)
    return all(inlet.via in ("content", "resource") and not inlet.moves for inlet in inlets) and all(
        is_file_event(run, read) for read in reads
    )
