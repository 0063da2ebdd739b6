"""Verifies one log in one pass, from whatever holds it.

1. Each record has the next seq, and names the hash of the one before.
2. Record 0 names the first key, and each later key is endorsed by its predecessor.
3. Each day seal follows the last, and holds the root of the tree before it.
4. Each checkpoint is signed by the key of its time, and holds the root of the tree at its size.
5. Records of which only a hash is left are covered by a signed prune.
"""

from collections.abc import Callable, Iterable, Sequence

from google.protobuf.message import DecodeError

from flight_recorder_processor.ledger.chain import STRUCTURAL_KINDS, genesis_hash
from flight_recorder_processor.ledger.cosignatures import cosigned_at
from flight_recorder_processor.ledger.days import Days
from flight_recorder_processor.ledger.findings import Fault, Findings, Problem, SignedCheckpoint, name_records
from flight_recorder_processor.ledger.keys import KeyHistory
from flight_recorder_processor.ledger.merkle import Frontier, TreeNode, covering_nodes, node_hash
from flight_recorder_processor.ledger.notes import BadSignature, NoteError, VerifierKey, verify_note
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, KIND_PRUNE, Record

_NO_LEVEL = 64


class LogWalk:
    """The state of one pass over a log: its chain, its tree and its keys so far."""

    def __init__(
        self,
        origin: str,
        findings: Findings,
        trusted: Sequence[VerifierKey] = (),
        claims: Iterable[SignedCheckpoint] = (),
        node_level: int = _NO_LEVEL,
    ) -> None:
        """`claims` come smallest first. Tree nodes from `node_level` up collect in `nodes`."""
        self.origin = origin
        self.keys = KeyHistory(origin)
        self.days = Days()
        self.nodes: list[TreeNode] = []
        self.size = self.records = self.pruned = self.signed_size = 0
        self.anchors: dict[str, SignedCheckpoint] = {}
        """For each outside source, its largest checkpoint that the log agrees with."""
        self.passed_over: list[SignedCheckpoint] = []
        """Checkpoints whose size lies inside a subtree that was not seen."""
        self._findings = findings
        self._trusted = trusted
        self._node_level = node_level
        self._claims = (claim for claim in claims if claim.size)
        self._claim = next(self._claims, None)
        self._frontier = Frontier()
        self._last_hash: bytes | None = genesis_hash(origin)
        self._broken = False
        self._skipped_over: tuple[range, Problem] | None = None
        self._mismatches: dict[str, tuple[int, Problem]] = {}
        self._reported: set[str] = set()

    @property
    def intact(self) -> bool:
        """Whether the records so far are the ones that were chained and signed."""
        return not self._broken and not self._mismatches

    @property
    def anchored_size(self) -> int:
        return max((claim.size for claim in self.anchors.values()), default=0)

    def add_records(self, raws: Sequence[bytes], hashes: Sequence[bytes]) -> list[Record]:
        """Takes the next records with their leaf hashes, and returns those that can be read."""
        records = []
        grown = 0
        for index, raw in enumerate(raws):
            try:
                record = Record.FromString(raw)
            except DecodeError:
                self._grow(hashes[grown:index])
                self.lose(self.size + 1, f"record {self.size} was changed, and cannot be read")
                continue
            if record.seq != self.size or record.prev_hash != self._last_hash:
                self._grow(hashes[grown:index])
                grown = index
                if not self._relink(record):
                    continue
            if record.kind in STRUCTURAL_KINDS:
                self._grow(hashes[grown:index])
                grown = index
                self._check_structure(record)
            self.size += 1
            self._last_hash = hashes[index]
            records.append(record)
        self._grow(hashes[grown:])
        self.records += len(raws)
        return records

    def add_pruned(self, first_seq: int, hashes: Sequence[bytes]) -> None:
        if first_seq != self.size:
            self._report_missing(self.size, first_seq)
        self.size = first_seq + len(hashes)
        self.days.dropped(first_seq, self.size)
        self.pruned += len(hashes)
        self._last_hash = hashes[-1] if hashes else None
        self._grow(hashes)

    def skip_to(self, end: int, subtree: Callable[[int, int], bytes]) -> None:
        """Passes over records by the hashes of their subtrees, which later checkpoints must bear out."""
        while self.size < end:
            claim = self._claim
            stop = claim.size if claim and self.size < claim.size < end else end
            for level, position in covering_nodes(self.size, stop):
                self.add_subtree(level, subtree(level, position))

    def add_subtree(self, level: int, subtree: bytes) -> None:
        """The next 2**level records, unseen. The size so far must be a multiple of that."""
        position = self.size >> level
        self.size += 1 << level
        self._last_hash = None
        if not self._broken:
            while position & 1:
                subtree = node_hash(self._frontier.hashes.pop(), subtree)
                position >>= 1
            self._frontier.hashes.append(subtree)
            self._frontier.size = self.size
        self._settle_claims()

    def lose(self, end: int, reason: str, fault: Fault = "unreadable") -> None:
        """Notes that the records up to `end` are missing or unreadable."""
        self.report_break(self.size, reason, fault)
        self.size, self._last_hash = end, None

    def report_break(self, seq: int, reason: str, fault: Fault) -> Problem:
        """Reports a break in the chain. No root can match after one, so roots are no longer compared."""
        problem = Problem(seq, reason, fault, self.origin)
        if self._broken and self._findings.problems[-1:] == [problem]:
            return problem
        # This names the exact record, where a checkpoint that just failed could name only a range.
        self._mismatches = {source: item for source, item in self._mismatches.items() if item[0] <= seq}
        self._broken = True
        self._findings.add(problem)
        return problem

    def report_changed(self, seq: int) -> None:
        self.report_break(
            seq, f"record {seq} was changed: it no longer has the hash it was chained by", "changed"
        )

    def check(self, claim: SignedCheckpoint) -> None:
        """Compares a checkpoint with the records so far, which must be as many as it covers."""
        if self._broken:
            return
        try:
            verify_note(claim.note, [self.keys.key_at(claim.size)])
            claim = with_cosigners(claim, self._trusted)
        except NoteError as error:
            reason = (
                f"{claim.source} has a checkpoint of {claim.size} records that is not this log's: {error}"
            )
            self._report_once(claim.source, Problem(None, reason, "signature", self.origin))
            return
        if claim.checkpoint.root == self._frontier.root():
            self.signed_size = claim.size
            if claim.outside:
                self.anchors[claim.source] = claim
        else:
            # The key's holder can sign a rewritten log, so our signatures cannot outweigh outside proof.
            agreed = self.anchored_size if claim.outside else self.signed_size
            self._mismatch(claim.source, agreed if agreed < claim.size else 0, claim.size)

    def finish(self, *, is_whole: bool = True) -> None:
        """Call it after the last record. `is_whole` says that no later one is being withheld."""
        for _, problem in self._mismatches.values():
            self._findings.add(problem)
        while self._claim:
            self._report_beyond(self._claim, is_whole=is_whole)
            self._claim = next(self._claims, None)
        if not self.intact:
            return
        for seq, reason in self.days.unannounced(self.signed_size):
            self._report(seq, reason, "prune")
        if not self.keys.tenures:
            self._report(0, "record 0, which names the log's key, is missing", "missing")
        elif not self.signed_size and self.size > 1:
            self._report(0, "no checkpoint signs any of these records", "signature")
        elif distrust := self.keys.distrust(self._trusted, self.signed_size):
            self._report(None, distrust, "key")

    def _relink(self, record: Record) -> bool:
        """Says why a record does not follow the last. Returns whether the chain goes on from it."""
        seq, expected = record.seq, self.size
        if seq == expected:
            if self._last_hash is not None:
                self.report_changed(max(0, seq - 1))
            return True
        if record.prev_hash == self._last_hash:
            self.report_changed(expected)
            record.seq = expected
            return True
        if seq > expected:
            self._skipped_over = (range(expected, seq), self._report_missing(expected, seq))
            self.size = seq
            return True
        if self._skipped_over and seq in self._skipped_over[0]:
            gap, missing = self._skipped_over
            if missing in self._findings.problems:
                self._findings.problems.remove(missing)
                self.report_break(
                    gap.start, f"record {seq} comes after record {gap.stop}: they were reordered", "reordered"
                )
        else:
            self.report_break(seq, f"two records claim to be record {seq}: one was inserted", "inserted")
        self._last_hash = None
        return False

    def _report_missing(self, start: int, end: int) -> Problem:
        verb = "is" if end - start <= 1 else "are"
        cause = "" if start else ": the log's head was cut off"
        return self.report_break(start, f"{name_records(start, end)} {verb} missing{cause}", "missing")

    def _check_structure(self, record: Record) -> None:
        if self._broken:
            return
        try:
            self.keys.add(record)
        except NoteError as error:
            self.report_break(record.seq, f"record {record.seq} cannot name the log's key: {error}", "key")
        if record.kind == KIND_DAY_SEAL:
            if reason := self.days.seal(record):
                self._report(record.seq, reason, "seal")
            if record.day_seal.root_hash != self._frontier.root() and self.intact:
                self._mismatch(f"the seal of {record.day_seal.day}", self.signed_size, record.seq)
        elif record.kind == KIND_PRUNE and (reason := self.days.prune(record)):
            self._report(record.seq, reason, "prune")

    def _grow(self, hashes: Sequence[bytes]) -> None:
        frontier = self._frontier
        while hashes and not self._broken:
            count = self._claim.size - frontier.size if self._claim else len(hashes)
            self.nodes += frontier.extend(hashes[:count], self._node_level)
            hashes = hashes[count:]
            self._settle_claims()

    def _settle_claims(self) -> None:
        while self._claim and self._claim.size <= self._frontier.size:
            if self._claim.size == self._frontier.size:
                self.check(self._claim)
            else:
                self.passed_over.append(self._claim)
            self._claim = next(self._claims, None)

    def _mismatch(self, source: str, start: int, end: int) -> None:
        reason = (
            f"the log was rewritten within {name_records(start, end)}: {source} holds another root for them"
        )
        self._mismatches.setdefault(source, (end, Problem(start, reason, "rewritten", self.origin)))

    def _report_beyond(self, claim: SignedCheckpoint, *, is_whole: bool) -> None:
        if claim.size <= self.size:
            return
        try:
            verify_note(claim.note, [tenure.key for tenure in self.keys.tenures])
        except BadSignature as error:
            reason = f"{claim.source} has a checkpoint that is not this log's: {error}"
            self._report_once(claim.source, Problem(None, reason, "signature", self.origin))
            return
        except NoteError:
            pass  # The lost records may have changed the key.
        if is_whole:
            reason = (
                f"the log ends after {self.size} records, but {claim.source} has a checkpoint of "
                f"{claim.size}: its tail was cut off, or it was rolled back"
            )
            self._report_once(claim.source, Problem(self.size, reason, "truncated", self.origin))

    def _report_once(self, source: str, problem: Problem) -> None:
        if f"{problem.fault} {source}" not in self._reported:
            self._reported.add(f"{problem.fault} {source}")
            self._findings.add(problem)

    def _report(self, seq: int | None, reason: str, fault: Fault) -> None:
        self._findings.add(Problem(seq, reason, fault, self.origin))


def with_cosigners(claim: SignedCheckpoint, trusted: Iterable[VerifierKey]) -> SignedCheckpoint:
    """A trusted witness's signature makes a checkpoint outside proof, wherever it was kept.

    Raises BadSignature.
    """
    for key in trusted:
        if (seconds := cosigned_at(claim.note, key)) is not None:
            return claim._replace(source=f"the witness {key.name}", outside=True, unix_seconds=seconds)
    return claim
