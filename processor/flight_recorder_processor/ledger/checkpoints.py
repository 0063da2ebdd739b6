"""Checkpoints (c2sp.org/tlog-checkpoint): signed notes whose text is an origin, a size and a root."""

from typing import NamedTuple, Self

from flight_recorder_processor.ledger.merkle import HASH_SIZE
from flight_recorder_processor.ledger.notes import MalformedNote, decode_base64, encode_base64


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{encode_base64(self.root)}\n"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a note's text; extension lines are allowed and ignored. Raises MalformedNote."""
        lines = text.removesuffix("\n").split("\n")
        if len(lines) < 3 or not all(lines):
            raise MalformedNote("a checkpoint is an origin, a size and a root hash, one on each line")
        root = decode_base64(lines[2], "the root hash")
        if len(root) != HASH_SIZE:
            raise MalformedNote(f"the root hash is not {HASH_SIZE} bytes long")
        return cls(lines[0], parse_decimal(lines[1], "the size"), root)


def parse_decimal(text: str, what: str) -> int:
    """ASCII digits with no sign and no leading zero, below 2**64."""
    digits = text.isascii() and text.isdigit() and len(text) <= 20
    if not digits or str(int(text)) != text or int(text) >= 1 << 64:
        raise MalformedNote(f"{what} is not a decimal number")
    return int(text)


def rotation_text(origin: str, seq: int, new_verifier_key: str) -> str:
    """What an old key signs to hand a log to a new one. It cannot be read as a checkpoint."""
    return f"flight-recorder key rotation\n{origin}\n{seq}\n{new_verifier_key}\n"
