"""Verifies a file by itself: an export, a bundle or a proof."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import msgspec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.evidence.bundle import (
    BUNDLE_VERSION,
    DOES_NOT_PROVE,
    BundleCheck,
    BundleHeader,
)
from flight_recorder_processor.evidence.input_files import MAX_SMALL_FILE_CHARACTERS, open_text
from flight_recorder_processor.evidence.proving import verify_proof
from flight_recorder_processor.evidence.report import Request, VerifyReport, conclude
from flight_recorder_processor.evidence.verify.export_check import ExportCheck
from flight_recorder_processor.export.formats.jsonl_format import MalformedLine, UnsignedLine, parse_line
from flight_recorder_processor.ledger.findings import Findings, Problem
from flight_recorder_processor.ledger.proofs import PROOF_HEADER

_BLANK = " \t\n\xa0\ufeff\x1a"
_LINES_PER_UPDATE = 1024


class _FirstLine(msgspec.Struct, forbid_unknown_fields=True):
    bundle: BundleHeader


def verify_file(path: Path, request: Request, load_config: Callable[[], Config]) -> VerifyReport:
    """The configuration is read only for a proof that needs the store. Raises BadInput."""
    if path.is_dir():
        raise BadInput(f"{path} is a folder. To verify a data folder, write --data {path}.")
    with open_text(path) as (text, position):
        lines = ((number, line) for number, raw in enumerate(text, 1) if (line := raw.strip(_BLANK)))
        first = next(lines, None)
        if first is None:
            raise BadInput(f"{path} is empty.")
        if first[1] == PROOF_HEADER:
            return verify_proof(
                path, f"{PROOF_HEADER}\n{text.read(MAX_SMALL_FILE_CHARACTERS)}", request, load_config
            )
        header = _bundle_header(path, first[1])
        lines_left = lines if header else chain([first], lines)
        return _verify_lines(lines_left, header, request, lambda: request.progress(*position()))


def _bundle_header(path: Path, line: str) -> BundleHeader | None:
    """None for the first line of an export."""
    try:
        header = msgspec.json.decode(line, type=_FirstLine).bundle
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        try:
            parse_line(line)
        except MalformedLine as error:
            raise BadInput(
                f"{path} is not an export, a bundle or a proof. Of its first line, {error}. "
                "A checkpoint goes after --checkpoint, and JSON Lines must keep one document on each line."
            ) from None
        return None
    if header.version > BUNDLE_VERSION:
        raise BadInput(f"{path} was made by a newer version. Upgrade otel-flight-recorder to verify it.")
    return header


def _verify_lines(
    lines: Iterable[tuple[int, str]],
    header: BundleHeader | None,
    request: Request,
    update: Callable[[], None],
) -> VerifyReport:
    findings = Findings()
    bundle = BundleCheck(header, findings) if header else None
    check = ExportCheck(request, findings, bundle.observe if bundle else None)
    for number, line in lines:
        try:
            parsed = parse_line(line)
            if bundle and isinstance(parsed, UnsignedLine):
                raise MalformedLine("a bundle holds no unsigned record")
            check.add(parsed)
        except MalformedLine as error:
            findings.add(Problem(None, f"line {number} cannot be read: {error}", "unreadable"))
        if not number % _LINES_PER_UPDATE:
            update()
    check.finish()
    if bundle:
        bundle.finish()
    report = conclude("bundle" if header else "export", request, findings, list(check.logs.values()))
    if header:
        report.run, report.does_not_prove = header.run, list(DOES_NOT_PROVE)
    elif check.is_partial:
        stated = ", ".join(f"{key} {value}" for key, value in check.selection.items())
        report.does_not_prove = [f"that no record was left out: the file is a selection ({stated})"]
    return report
