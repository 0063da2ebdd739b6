"""`flight-recorder verify`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flight_recorder_processor.base.errors import BadInput, DamagedLog, Unavailable
from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.base.times import parse_day
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.evidence.input_files import read_checkpoints, read_keys
from flight_recorder_processor.evidence.report import LogReport, Request, VerifyReport
from flight_recorder_processor.evidence.verify.file import verify_file
from flight_recorder_processor.evidence.verify.store import verify_store
from flight_recorder_processor.ledger.findings import name_records


def verify(
    file: Annotated[
        Path | None, typer.Argument(help="A JSONL export, a bundle or a proof. Default: the store.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="VKEY", help="A key that you trust, of the log or a witness. May repeat."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A checkpoint saved earlier. May repeat.")
    ] = None,
    day: Annotated[str | None, typer.Option(metavar="DATE", help="Check only this UTC day.")] = None,
    chain_only: Annotated[
        bool, typer.Option("--chain-only", help="Skip indexes, manifests and erasable values.")
    ] = False,
    require_anchor: Annotated[
        bool, typer.Option("--require-anchor", help="Fail without outside proof, or if an anchor is down.")
    ] = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Check that nothing was changed, removed or added."""
    if file and day:
        raise BadInput("--day is for a store. To hand over one day, export it with --since and --until.")
    with _progress_bar() as progress:
        request = Request(
            keys=[parsed for given in key or () for parsed in read_keys(given)],
            claims=[claim for path in checkpoint or () for claim in read_checkpoints(path)],
            day=None if day is None else parse_day(day),
            chain_only=chain_only,
            require_anchor=require_anchor,
            progress=progress,
        )
        settings = partial(load_config, config, data, store=store)
        report = verify_file(file, request, settings) if file else verify_store(settings(), request)
    if as_json:
        print_json(report)
    else:
        print("\n".join(map(printable, _describe(report))))
    if not report.ok:
        only_unreachable = report.unreachable_anchors and all(
            p.fault == "unanchored" for p in report.problems
        )
        raise typer.Exit(Unavailable.exit_code if only_unreachable else DamagedLog.exit_code)


def _describe(report: VerifyReport) -> Iterator[str]:
    if report.ok:
        scope = f" of {report.run or report.day}" if report.run or report.day else ""
        depth = " (chain and signatures only)" if report.chain_only else ""
        count = counted(report.records, "record")
        yield f"OK: {count}{scope} verified{depth}."
    else:
        count = str(len(report.problems) + report.omitted_problems)
        yield f"FAILED: {count} problem{'' if count == '1' else 's'}."
    for problem in report.problems:
        log = f"{problem.log}, " if len(report.logs) > 1 and problem.log else ""
        seq = "" if problem.seq is None else f"seq {problem.seq}: "
        yield f"  {log}{seq}{problem.reason.rstrip('.')}."
    if report.omitted_problems:
        yield f"  ... and {report.omitted_problems} more."
    for log_report in report.logs if report.ok else ():
        yield from _describe_log(log_report, report)
    yield from (f"Warning: {warning}" for warning in report.warnings)
    if report.ok and report.does_not_prove:
        yield "This does not prove:"
        yield from (f"  - {limit}" for limit in report.does_not_prove)


def _describe_log(log: LogReport, report: VerifyReport) -> Iterator[str]:
    pruned = f", of which {log.pruned:,} are pruned" if log.pruned else ""
    yield f"  Log:     {log.origin}, {name_records(log.first_seq, log.end_seq)}{pruned}"
    unsigned = (
        f"; not yet {name_records(log.signed_size, log.end_seq)}" if log.signed_size < log.end_seq else ""
    )
    signer = (
        "the given key or its successor"
        if report.key_given
        else "the key that the log names (no --key given)"
    )
    yield f"  Signed:  by {signer}{unsigned}"
    for proof in log.outside_proof:
        when = f", at {proof.time[:19]}Z" if proof.time else ""
        yield f"  Outside: proof reaches record {proof.size - 1}, from {proof.source}{when}"
    if not log.outside_proof:
        yield "  Outside: no proof, so a cut tail or a rewrite by the key's holder would not show"


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Verifying", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
