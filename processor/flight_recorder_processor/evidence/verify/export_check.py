"""Verifies the lines of a JSON Lines export, as export/jsonl_format.py lays them out."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.evidence.report import LogReport, Request, report_walk
from flight_recorder_processor.export.formats.jsonl_format import (
    CheckpointLine,
    ExportRange,
    RecordLine,
    UnsignedLine,
    disagreeing_keys,
    is_by_newer_version,
)
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint, name_records
from flight_recorder_processor.ledger.merkle import covering_nodes, leaf_hash
from flight_recorder_processor.ledger.notes import ED25519, NoteError
from flight_recorder_processor.ledger.seq_sets import SeqSet
from flight_recorder_processor.ledger.walk import LogWalk
from flight_recorder_proto.record_pb2 import KIND_LOG_START, Record

Observer = Callable[[str, Record, bytes], None]


class ExportCheck:
    def __init__(self, request: Request, findings: Findings, observe: Observer | None = None) -> None:
        """`observe` is given each record with its log's origin and its hash."""
        self.logs: dict[str, LogReport] = {}
        self.selection: dict[str, str] = {}
        self.is_partial = False
        self._unsigned_lines = 0
        self._request = request
        self._findings = findings
        self._observe = observe
        self._section: _Section | None = None
        self._compared: set[SignedCheckpoint] = set()
        self._seen: dict[str, SeqSet] = defaultdict(SeqSet)
        self._newer_records = 0

    def add(self, line: ExportRange | RecordLine | UnsignedLine | CheckpointLine) -> None:
        if isinstance(line, ExportRange):
            self.is_partial = True
            self.selection |= line.selection
            self._open(line.log, line)
        elif isinstance(line, RecordLine):
            self._add_record(line)
        elif isinstance(line, UnsignedLine):
            self._unsigned_lines += 1
            self._check_fields(line.record, _seq_of(line.record.raw), "")
        elif self._section:
            self._section.add_checkpoint(line.note)
        else:
            self._open(line.note.partition("\n")[0], None).add_checkpoint(line.note)

    def finish(self) -> None:
        """Raises BadInput if there was nothing to verify."""
        self._close()
        if self._unsigned_lines and not self.logs and not self._findings.problems:
            raise BadInput(
                'Every line of this file is marked "unsigned", so it is not evidence. Its node died before '
                "signing these records. Start that node once and export again, or verify the store."
            )
        for origin, source in self._expected_logs().items():
            if origin not in self.logs:
                reason = f"the file holds nothing of {origin}, which is the log of {source}"
                self._findings.add(Problem(None, reason, "vanished", origin))
        if self._unsigned_lines:
            self._findings.warnings.append(
                f'Lines marked "unsigned", which are not verified or counted: {self._unsigned_lines:,}. '
                "A node that dies leaves such records, but anyone could have added them."
            )
        if self._newer_records:
            self._findings.warnings.append(
                f"Records with readable fields that only a newer version can check: {self._newer_records:,}. "
                "Upgrade otel-flight-recorder."
            )
        for claim in self._request.claims:
            if claim not in self._compared and not self._findings.problems:
                self._findings.warnings.append(
                    f"The checkpoint in {claim.source} could not be compared: this file cannot show the "
                    f"log at {claim.size} records."
                )

    def _expected_logs(self) -> dict[str, str]:
        # An export of several logs that is cut between two is otherwise whole.
        keys = self._request.keys if not self.is_partial or _is_whole(self.selection) else ()
        of_keys = {key.name: "a given key" for key in keys if key.algorithm == ED25519}
        return of_keys | {claim.checkpoint.origin: claim.source for claim in self._request.claims}

    def _add_record(self, line: RecordLine) -> None:
        section = self._section
        # Only record 0 lacks the seq field, whose tag is 8.
        origin = "" if line.raw[:1] == b"\x08" else _origin_started_by(line.raw)
        if origin and not (section and section.walk.origin == origin and section.awaits_record_zero):
            section = self._open(origin, None)
        section = section or self._open("", None)
        digest = leaf_hash(line.raw)
        for record in section.add_record(line.raw, digest):
            self._seen[section.walk.origin].add(record.seq, record.seq + 1)
            self._check_fields(line, record.seq, section.walk.origin)
            if self._observe:
                self._observe(section.walk.origin, record, digest)

    def _check_fields(self, line: RecordLine, seq: int, origin: str) -> None:
        keys = [] if self._request.chain_only else disagreeing_keys(line)
        if keys and is_by_newer_version(line):
            self._newer_records += 1
        elif keys:
            reason = f"the readable fields of record {seq} differ from its bytes: {', '.join(keys)}"
            self._findings.add(Problem(seq, reason, "field", origin))

    def _open(self, origin: str, stated: ExportRange | None) -> "_Section":
        self._close()
        self._section = _Section(origin, stated, self._request, self._findings)
        return self._section

    def _close(self) -> None:
        if not self._section:
            return
        report = self._section.finish()
        self._compared.update(self._section.compared())
        if earlier := self.logs.get(report.origin):
            report = replace(
                report,
                first_seq=min(earlier.first_seq, report.first_seq),
                end_seq=max(earlier.end_seq, report.end_seq),
                # Sections may repeat one another, as they do after a replay.
                records=len(self._seen[report.origin]),
                signed_size=max(earlier.signed_size, report.signed_size),
                anchored_size=max(earlier.anchored_size, report.anchored_size),
                outside_proof=report.outside_proof or earlier.outside_proof,
            )
        self.logs[report.origin] = report
        self._section = None


class _Section:
    """The lines of one log in an export, as far as they have been read."""

    def __init__(self, origin: str, stated: ExportRange | None, request: Request, findings: Findings) -> None:
        self._claims = request.claims_for(origin)
        self.walk = LogWalk(origin, findings, request.keys, self._claims)
        self._stated = stated
        self._findings = findings
        self._key_given = any(key.name == origin for key in request.keys)
        self._skipped = deque(stated.skipped if stated else ())
        self._held = range(0)
        self.walk.days.complete = stated is None
        try:
            for raw in stated.keys if stated else ():
                self.walk.keys.add(Record.FromString(raw))
        except (DecodeError, NoteError) as error:
            self.walk.report_break(0, f"the keys in the range line are not this log's: {error}", "key")

    @property
    def awaits_record_zero(self) -> bool:
        """Whether a record 0 belongs here, rightly or not, rather than opening the next section."""
        return not self.walk.signed_size

    def add_record(self, raw: bytes, digest: bytes) -> list[Record]:
        if self._skipped:
            self._skip_to(_seq_of(raw))
        records = self.walk.add_records([raw], [digest])
        for record in records:
            self._held = range(self._held.start if self._held else record.seq, record.seq + 1)
        return records

    def add_checkpoint(self, note: str) -> None:
        walk = self.walk
        try:
            claim = SignedCheckpoint.parse(note, "the file")
        except NoteError as error:
            self._findings.add(Problem(None, f"a checkpoint was changed: {error}", "signature", walk.origin))
            return
        self._skip_to(claim.size)
        if claim.size == walk.size:
            walk.check(claim)
        elif claim.size > walk.size:
            lost = name_records(walk.size, claim.size)
            walk.lose(claim.size, f"the file lacks {lost}, which its checkpoint covers", "missing")
        elif walk.intact:
            reason = (
                f"the checkpoint of {claim.size} records comes after {walk.size}: a line was added or moved"
            )
            walk.report_break(claim.size, reason, "inserted")

    def finish(self) -> LogReport:
        walk, stated, held = self.walk, self._stated, self._held
        if stated and walk.intact and (not held or held != range(stated.start, stated.end or held.stop)):
            seq = held.stop if held and held.start == stated.start else stated.start
            walk.report_break(seq, "the file does not hold the range that it states", "missing")
        walk.finish(is_whole=stated is None or _is_whole(stated.selection))
        if stated and _is_whole(stated.selection) and not self._findings.problems:
            self._check_pruned(stated)
        if walk.intact and walk.signed_size < held.stop and not self._findings.problems:
            unsigned = name_records(max(held.start, walk.signed_size), held.stop)
            if self._key_given or not walk.signed_size:
                reason = f"no checkpoint in the file signs {unsigned}: added, or exported before being signed"
                self._findings.add(Problem(walk.signed_size, reason, "signature", walk.origin))
            else:
                self._findings.warnings.append(f"No checkpoint in the file signs {unsigned}.")
        return report_walk(walk, held, walk.records, 0)

    def compared(self) -> list[SignedCheckpoint]:
        passed_over = self.walk.passed_over
        return [claim for claim in self._claims if claim.size <= self.walk.size and claim not in passed_over]

    def _check_pruned(self, stated: ExportRange) -> None:
        limit = self.walk.days.pruned_before(self.walk.signed_size)
        for stretch in stated.skipped:
            if stretch.end > limit:
                start = max(limit, stretch.start)
                reason = f"the file lacks {name_records(start, stretch.end)}, which no signed prune covers"
                self._findings.add(Problem(start, reason, "prune", self.walk.origin))

    def _skip_to(self, seq: int) -> None:
        walk = self.walk
        while self._skipped and self._skipped[0].end <= seq:
            stretch = self._skipped.popleft()
            if stretch.start < walk.size:
                continue
            if stretch.start > walk.size:
                walk.lose(
                    stretch.start, f"the file lacks {name_records(walk.size, stretch.start)}", "missing"
                )
            nodes = list(covering_nodes(stretch.start, stretch.end))
            if len(nodes) != len(stretch.hashes):
                left_out = name_records(stretch.start, stretch.end)
                walk.lose(max(walk.size, stretch.end), f"the proof for {left_out} was changed", "proof")
                continue
            for (level, _), text in zip(nodes, stretch.hashes, strict=True):
                walk.add_subtree(level, bytes.fromhex(text.removeprefix("sha256:")))


def _is_whole(selection: dict[str, str]) -> bool:
    """Whether a range claims to leave out only what the log itself no longer holds."""
    return selection.keys() == {"pruned"}


def _parsed(raw: bytes) -> Record:
    try:
        return Record.FromString(raw)
    except DecodeError:
        return Record()


def _seq_of(raw: bytes) -> int:
    return _parsed(raw).seq


def _origin_started_by(raw: bytes) -> str:
    record = _parsed(raw)
    return record.log_start.origin if record.kind == KIND_LOG_START else ""
