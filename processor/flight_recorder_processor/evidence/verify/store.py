"""Verifies a store: every log in it, against everything that remembers one."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from flight_recorder_processor.anchors.gathering import Gathered, gather
from flight_recorder_processor.base.errors import BadInput, DamagedLog, NotFound, Unavailable
from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.evidence.concurrent_changes import Marks
from flight_recorder_processor.evidence.report import LogReport, Request, VerifyReport, conclude, remember
from flight_recorder_processor.evidence.verify.index_check import subtract_stored_rows
from flight_recorder_processor.evidence.verify.stored_log import Erasures, StoredLog
from flight_recorder_processor.evidence.verify.summary_check import check_summaries
from flight_recorder_processor.ledger.chain import STRUCTURAL_KINDS
from flight_recorder_processor.ledger.day_names import date_of
from flight_recorder_processor.ledger.findings import Fault, Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.notes import ED25519, NoteError
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.own_records import days_of, own_records
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.sqlite.store import INDEX_FILE, RECORDS_FILE
from flight_recorder_processor.store.sqlite.type_check import Misfit, find_misfits, foreign_files
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.database import NoSharedStore
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_processor.writing.tail import ForeignTail, last_written
from flight_recorder_proto.record_pb2 import KIND_ERASURE

_ATTEMPTS = 5
_FOLDER = "the data folder"
_TABLES: dict[str, Fault] = {
    "logs": "unreadable",
    "blocks": "unreadable",
    "state": "unreadable",
    "checkpoints": "signature",
    "nodes": "tree",
    "segments": "index",
    "postings": "index",
    "erasable": "erasable",
}


def verify_store(config: Config, request: Request) -> VerifyReport:
    """Appends nothing. Raises BadInput if there is no store and no sign that there ever was one."""
    foreign = [] if config.store else foreign_files(config.data)
    if not config.store and (RECORDS_FILE in foreign or not (config.data / RECORDS_FILE).exists()):
        report = _verify_once(config, None, request)
        if report.problems:
            return _remembered(report, config, request)
    elif foreign:
        report = conclude("store", request, Findings([*map(_replaced, foreign)]), [])
        return _remembered(report, config, request)
    try:
        with open_store(config) as store:
            report = _verify_open(config, store, request)
    except NoSharedStore:
        report = _verify_once(config, None, request)
        if not report.problems:
            raise
    except DamagedLog as error:
        report = conclude("store", request, Findings([Problem(None, str(error), "unreadable")]), [])
    return _remembered(report, config, request)


def _replaced(file: str) -> Problem:
    reason = f"{file} was emptied, or replaced by another kind of file"
    if file == INDEX_FILE:
        return Problem(None, f"{reason}. Run `flight-recorder reindex`", "index")
    return Problem(None, reason, "erasable")


def _verify_open(config: Config, store: Store, request: Request) -> VerifyReport:
    if misfits := [*map(_misfit_problem, find_misfits(store, _TABLES))]:
        return conclude("store", request, Findings(misfits), [])
    for _ in range(_ATTEMPTS):
        marks = Marks.of(store)
        report = _verify_once(config, store, request)
        if report.ok or not marks.disturbed(store):
            return report
    if all(problem.fault in ("erasable", "index", "prune") for problem in report.problems):
        raise Unavailable("A forget, a prune or a reindex kept overlapping the verification. Try again.")
    return report


def _misfit_problem(misfit: Misfit) -> Problem:
    fault = _TABLES[misfit.table]
    reason = f"a row of the table {misfit.table} was changed: it holds a value that the recorder never writes"
    return Problem(
        misfit.seq, reason + (". Run `flight-recorder reindex`" if fault == "index" else ""), fault
    )


def _verify_once(config: Config, store: Store | None, request: Request) -> VerifyReport:
    findings = Findings()
    gathered = Gathered()
    logs: list[LogReport] = []
    try:
        # Whatever remembers a log is read before the store, so a live one is never found behind it.
        request = replace(request, claims=[*request.claims, *_folder_claims(config, findings)])
        expected = dict(_expected_logs(config, store, request))
        gathered = gather(config, store, list(expected), findings)
        expected |= {claim.checkpoint.origin: claim.source for claim in gathered.claims}
        request = replace(request, claims=[*request.claims, *gathered.claims])
        present = store.records.logs() if store else []
        for origin in sorted(expected.keys() - {log.origin for log in present}):
            where = "the store" if store or config.store else f"{config.data} (for PostgreSQL, give --store)"
            reason = f"the log {origin} was deleted: it is known to {expected[origin]}, but is not in {where}"
            findings.add(Problem(0, reason, "vanished", origin))
        if store and not present and not expected:
            findings.add(Problem(0, "the store holds no log: it was emptied", "vanished"))
        if store and present:
            logs = _verify_logs(store, present, request, findings)
            if not findings.problems:
                _check_tails(store, Keyring(config.data), logs, findings)
            if not (request.chain_only or request.day or findings.problems):
                check_summaries(store, findings)
    except DamagedLog as error:
        findings.add(Problem(error.seq, str(error), "unreadable"))
    report = conclude("store", request, findings, logs)
    report.unreachable_anchors = gathered.unreachable
    if request.require_anchor and gathered.unreachable:
        reasons = [
            f"{name} could not be asked, and --require-anchor was given" for name in gathered.unreachable
        ]
        report.problems += [Problem(None, reason, "unanchored") for reason in reasons if store]
        report.ok = not report.problems
    return report


def _verify_logs(store: Store, logs: list[Log], request: Request, findings: Findings) -> list[LogReport]:
    checks = [StoredLog(store, log, request, findings) for log in logs]
    landmarks = _narrow_to_day(store, checks, request.day) if request.day else {}
    erasures = Erasures({check.log.origin: check.size for check in checks})
    total, done = sum(len(check.span) for check in checks), 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        request.progress(done, total)

    for check in checks:
        check.walk(landmarks.get(check.log, []), erasures, advance)
    if not request.chain_only:
        subtract_stored_rows(store, {check.log.id: check.index for check in checks if check.index})
    reports = [check.finish() for check in checks]
    return [report for report in reports if not request.day or report.first_seq < report.end_seq]


def _check_tails(store: Store, keyring: Keyring, logs: list[LogReport], findings: Findings) -> None:
    """Checks the records that are not yet signed, which is possible only where the signing key is."""
    for log in logs:
        try:
            last_written(store, Log.named(log.origin), keyring, log.key or "", log.end_seq)
        except BadInput:
            continue
        except ForeignTail as error:
            findings.add(Problem(error.seq, error.reason, error.fault, log.origin))


def _narrow_to_day(store: Store, checks: list[StoredLog], day: str) -> dict[Log, list[int]]:
    """Sets each span, and returns the records outside it that the day's own depend on."""
    snapshot = Snapshot(store)
    spans = [_span_of_day(snapshot, check.log, day) for check in checks]
    if all(span is None for span in spans):
        raise NotFound(f"The log has no day {day}. Days are in UTC, by the recorder's clock.")
    for check, span in zip(checks, spans, strict=True):
        check.span = range(min(span.start, check.size), min(span.stop, check.size)) if span else range(0)
    kinds = (*STRUCTURAL_KINDS, KIND_ERASURE)
    return {check.log: [found.seq for found in own_records(snapshot, check.log, *kinds)] for check in checks}


def _span_of_day(snapshot: Snapshot, log: Log, date: str) -> range | None:
    """A jump of the clock can split a day in two. What lies between is taken with it."""
    parts = [day.seqs for day in days_of(snapshot, log) if date_of(day.name) == date]
    return range(parts[0].start, parts[-1].stop) if parts else None


def _folder_claims(config: Config, findings: Findings) -> list[SignedCheckpoint]:
    """The data folder's own checkpoint. It is no outside proof, but it exposes a careless rollback."""
    try:
        note = Keyring(config.data).last_checkpoint()
        return [] if note is None else [SignedCheckpoint.parse(note, _FOLDER)]
    except NoteError as error:
        findings.add(Problem(None, f"the checkpoint in {_FOLDER} cannot be read: {error}", "signature"))
    except OSError as error:
        findings.warnings.append(f"The checkpoint in {_FOLDER} could not be read: {error.strerror}.")
    return []


def _expected_logs(config: Config, store: Store | None, request: Request) -> Iterator[tuple[str, str]]:
    """Each origin that should be in the store, and who says so."""
    if store:
        yield from ((origin, "the store's own list of writers") for origin in store.state.items("writers"))
    with suppress(BadInput):
        if signer := Keyring(config.data).current():
            yield signer.verifier.name, _FOLDER
    yield from ((key.name, "the given key") for key in request.keys if key.algorithm == ED25519)
    yield from ((claim.checkpoint.origin, claim.source) for claim in request.claims)


def _remembered(report: VerifyReport, config: Config, request: Request) -> VerifyReport:
    report.time, report.checkpoint_given = format_time(time.time_ns()), bool(request.claims)
    remember(report, config.data)
    return report
