"""The witness protocol (c2sp.org/tlog-witness): its request, and when a witness may cosign it."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple, Self

from flight_recorder_processor.ledger.checkpoints import Checkpoint, parse_decimal
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.merkle import EMPTY_ROOT
from flight_recorder_processor.ledger.notes import MalformedNote, Note, NoteError, VerifierKey, verify_note
from flight_recorder_processor.ledger.proofs import check_consistency, format_hashes, parse_hashes

SIZE_CONTENT_TYPE = "text/x.tlog.size"


class WitnessRefusal(Exception):
    """A witness's refusal to cosign. Its text is the body of the HTTP answer."""

    def __init__(self, http_status: int, body: str) -> None:
        super().__init__(body)
        self.http_status = http_status


class AddCheckpoint(NamedTuple):
    """The body of an `add-checkpoint` request."""

    old_size: int
    proof: Sequence[bytes]
    claim: SignedCheckpoint

    def __str__(self) -> str:
        return f"old {self.old_size}\n{format_hashes(self.proof)}\n{self.claim.note}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises MalformedNote."""
        head, blank_line, note = text.partition("\n\n")
        first, *hashes = head.split("\n")
        if not first.startswith("old ") or not blank_line:
            raise MalformedNote("a request is `old SIZE`, a proof, a blank line and a checkpoint")
        old_size = parse_decimal(first.removeprefix("old "), "the old size")
        return cls(old_size, parse_hashes(hashes), SignedCheckpoint.parse(note, "the request"))


def origin_hash(origin: str) -> str:
    """Names a log in the path where a witness shows what it holds."""
    return sha256(origin.encode()).hexdigest()


def admit(request: AddCheckpoint, keys: Sequence[VerifierKey], held: Checkpoint | None) -> Note:
    """Returns the note with only the signatures of `keys`. Raises Refusal, in the specification's order."""
    note, new = request.claim.note, request.claim.checkpoint
    if not keys:
        raise WitnessRefusal(404, "this witness does not know that log")
    try:
        signers = verify_note(note, keys)
    except NoteError as error:
        raise WitnessRefusal(403, f"the checkpoint is not signed by the log's key: {error}") from None
    if request.old_size > new.size:
        raise WitnessRefusal(400, "the old size is larger than the checkpoint's")
    held_size = held.size if held else 0
    if request.old_size != held_size:
        raise WitnessRefusal(409, str(held_size))
    if held and held.size:
        extends = check_consistency(held.size, held.root, new.size, new.root, request.proof)
    else:
        extends = not request.proof and (new.size > 0 or new.root == EMPTY_ROOT)
    if not extends:
        raise WitnessRefusal(422, "the checkpoint does not extend the one that this witness cosigned")
    lines = [line for line in note.signatures if any(map(line.is_by, signers))]
    return Note(note.text, tuple(dict.fromkeys(lines)))
