"""The outcome of a verification, and the copy of the last one that the console shows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.keys import KeyHistory
from flight_recorder_processor.ledger.notes import VerifierKey
from flight_recorder_processor.ledger.walk import LogWalk

LAST_VERIFICATION_FILE = "last-verification.json"

_LAST_PRINTABLE_SECOND = 253_402_300_799
# It may have taken a key, a checkpoint or an anchor to show these.
_SHOWN_FROM_OUTSIDE = ("truncated", "rewritten", "vanished", "key", "signature", "anchor")


@dataclass(frozen=True)
class Request:
    """What the person who verifies brings, and asks for."""

    keys: Sequence[VerifierKey] = ()
    claims: Sequence[SignedCheckpoint] = ()
    day: str | None = None
    chain_only: bool = False
    require_anchor: bool = False
    progress: Callable[[int, int], None] = lambda done, total: None

    def claims_for(self, origin: str) -> list[SignedCheckpoint]:
        own = [claim for claim in self.claims if claim.checkpoint.origin == origin]
        return sorted(own, key=lambda claim: claim.size)


@dataclass(frozen=True)
class OutsideProof:
    """A checkpoint that was kept outside the store, and that the log agrees with."""

    source: str
    size: int
    time: str | None


@dataclass(frozen=True)
class LogReport:
    origin: str
    key: str | None
    first_seq: int
    end_seq: int
    """With `first_seq`, the half-open range that was checked."""
    records: int
    pruned: int
    signed_size: int
    anchored_size: int
    outside_proof: list[OutsideProof]


@dataclass
class VerifyReport:
    ok: bool
    subject: Literal["store", "export", "bundle", "proof"]
    records: int
    anchored_size: int
    """How many records outside proof reaches; over several logs, the sum."""
    problems: list[Problem]
    omitted_problems: int
    warnings: list[str]
    logs: list[LogReport]
    key_given: bool
    day: str | None
    chain_only: bool
    run: str | None = None
    unreachable_anchors: list[str] = field(default_factory=list)
    does_not_prove: list[str] = field(default_factory=list)
    time: str = ""
    checkpoint_given: bool = False


def report_log(
    keys: KeyHistory,
    span: range,
    records: int,
    signed_size: int,
    anchors: Iterable[SignedCheckpoint],
    pruned: int = 0,
) -> LogReport:
    proof = [OutsideProof(claim.source, claim.size, _time_of(claim)) for claim in anchors]
    return LogReport(
        origin=keys.origin,
        key=str(keys.tenures[-1].key) if keys.tenures else None,
        first_seq=span.start,
        end_seq=span.stop,
        records=records,
        pruned=pruned,
        signed_size=signed_size,
        anchored_size=max((item.size for item in proof), default=0),
        outside_proof=proof,
    )


def report_walk(walk: LogWalk, span: range, records: int, pruned: int) -> LogReport:
    return report_log(walk.keys, span, records, walk.signed_size, walk.anchors.values(), pruned)


def conclude(
    subject: Literal["store", "export", "bundle", "proof"],
    request: Request,
    findings: Findings,
    logs: list[LogReport],
) -> VerifyReport:
    if request.require_anchor and not findings.problems:
        for log in logs:
            # A growing log always has a tail that no anchor has seen. A bundle or a proof has none.
            needed = log.end_seq if subject in ("bundle", "proof") else log.first_seq + 1
            if log.anchored_size < needed:
                reason = f"no outside proof reaches record {needed - 1}, and --require-anchor was given"
                findings.add(Problem(log.anchored_size, reason, "unanchored", log.origin))
    return VerifyReport(
        ok=not findings.problems,
        subject=subject,
        records=sum(log.records for log in logs),
        anchored_size=sum(log.anchored_size for log in logs),
        problems=sorted(
            findings.problems, key=lambda problem: (problem.seq is None, problem.log, problem.seq)
        ),
        omitted_problems=findings.omitted,
        warnings=findings.warnings,
        logs=logs,
        key_given=bool(logs) and all(any(key.name == log.origin for key in request.keys) for log in logs),
        day=request.day,
        chain_only=request.chain_only,
    )


def remember(report: VerifyReport, data: Path) -> None:
    """Best effort: evidence is often verified on a copy that cannot be written."""
    last = last_verification(data)
    if last and not last.ok and not _could_find_again(report, last):
        if report.ok:
            return
        report = _both_failures(last, report)
    elif report.day and report.ok:
        return
    with suppress(OSError):
        write_private_file(data / LAST_VERIFICATION_FILE, msgspec.json.encode(report))


def _could_find_again(report: VerifyReport, failure: VerifyReport) -> bool:
    if report.day or report.chain_only > failure.chain_only:
        return False
    return not any(problem.fault in _SHOWN_FROM_OUTSIDE for problem in failure.problems) or (
        report.key_given >= failure.key_given
        and report.checkpoint_given >= failure.checkpoint_given
        and set(report.unreachable_anchors) <= set(failure.unreachable_anchors)
    )


def _both_failures(first: VerifyReport, second: VerifyReport) -> VerifyReport:
    return replace(
        first,
        problems=list(dict.fromkeys([*first.problems, *second.problems])),
        day=first.day if first.day == second.day else None,
        chain_only=first.chain_only and second.chain_only,
        key_given=first.key_given or second.key_given,
        checkpoint_given=first.checkpoint_given or second.checkpoint_given,
    )


def last_verification(data: Path) -> VerifyReport | None:
    """The last `verify` of the store from this data folder, or a failure that stands. It is no evidence."""
    try:
        return msgspec.json.decode((data / LAST_VERIFICATION_FILE).read_bytes(), type=VerifyReport)
    except (OSError, ValueError, msgspec.MsgspecError):
        return None


def _time_of(claim: SignedCheckpoint) -> str | None:
    if claim.unix_seconds is None:
        return None
    return format_time(min(claim.unix_seconds, _LAST_PRINTABLE_SECOND) * SECOND)
