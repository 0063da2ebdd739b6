"""Inclusion and consistency proofs (RFC 9162, section 2.1), and the c2sp.org/tlog-proof file.

A proof does not authenticate a size: take size and root together from a verified checkpoint.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from flight_recorder_processor.ledger.checkpoints import parse_decimal
from flight_recorder_processor.ledger.merkle import HASH_SIZE, node_hash
from flight_recorder_processor.ledger.notes import MalformedNote, decode_base64, encode_base64

PROOF_HEADER = "c2sp.org/tlog-proof@v1"
MAX_PROOF_HASHES = 63

# The root over the leaves [start, end).
RangeHash = Callable[[int, int], bytes]


def prove_inclusion(range_hash: RangeHash, index: int, size: int) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    proof = []
    start, end = 0, size
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            proof.append(range_hash(middle, end))
            end = middle
        else:
            proof.append(range_hash(start, middle))
            start = middle
    return proof[::-1]


def check_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or not _are_hashes([leaf, root, *proof]):
        return False
    sides = _sides(index, size - 1)
    if len(sides) != len(proof):
        return False
    for sibling, is_left in zip(proof, sides, strict=True):
        leaf = node_hash(sibling, leaf) if is_left else node_hash(leaf, sibling)
    return leaf == root


def prove_consistency(range_hash: RangeHash, old_size: int, size: int) -> list[bytes]:
    """Empty from size 0, as the witness protocol has it."""
    if not 0 <= old_size <= size:
        raise ValueError(f"a tree of {size} leaves does not extend one of {old_size}")
    if old_size == 0:
        return []
    proof = []
    start, end = 0, size
    while end != old_size:
        middle = _split(start, end)
        if old_size <= middle:
            proof.append(range_hash(middle, end))
            end = middle
        else:
            proof.append(range_hash(start, middle))
            start = middle
    if start:
        proof.append(range_hash(start, end))
    return proof[::-1]


def check_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    """False from size 0, since an empty tree proves nothing."""
    if not 0 < old_size <= size or not _are_hashes([old_root, root, *proof]):
        return False
    if old_size == size:
        return not proof and old_root == root
    # The path starts at the old tree's last whole subtree, which is left out if it is that whole tree.
    level = (old_size & -old_size).bit_length() - 1
    path = [old_root, *proof] if old_size == 1 << level else proof
    sides = _sides((old_size - 1) >> level, (size - 1) >> level)
    if len(path) != len(sides) + 1:
        return False
    old = new = path[0]
    for sibling, is_left in zip(path[1:], sides, strict=True):
        if is_left:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return old == old_root and new == root


def format_hashes(hashes: Iterable[bytes]) -> str:
    return "".join(f"{encode_base64(item)}\n" for item in hashes)


def parse_hashes(lines: Sequence[str]) -> tuple[bytes, ...]:
    """Raises MalformedNote."""
    if len(lines) > MAX_PROOF_HASHES:
        raise MalformedNote(f"a proof has at most {MAX_PROOF_HASHES} hashes")
    hashes = tuple(decode_base64(line, "a hash of the proof") for line in lines)
    if not _are_hashes(hashes):
        raise MalformedNote(f"a hash of the proof is not {HASH_SIZE} bytes long")
    return hashes


class ProofFile(NamedTuple):
    seq: int
    hashes: tuple[bytes, ...]
    checkpoint: str
    extra: bytes | None = None
    """Not authenticated. We put the record's bytes here, where they are asked for."""

    def __str__(self) -> str:
        extra = "" if self.extra is None else f"extra {encode_base64(self.extra)}\n"
        return f"{PROOF_HEADER}\n{extra}index {self.seq}\n{format_hashes(self.hashes)}\n{self.checkpoint}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Leaves the checkpoint unread. Raises MalformedNote."""
        head, blank_line, checkpoint = text.partition("\n\n")
        header, *lines = head.split("\n")
        if header != PROOF_HEADER or not blank_line:
            raise MalformedNote(f"a proof is {PROOF_HEADER}, an index, hashes, a blank line and a checkpoint")
        extra = None
        if lines and lines[0].startswith("extra "):
            extra = decode_base64(lines.pop(0).removeprefix("extra "), "the extra line")
        if not lines or not lines[0].startswith("index "):
            raise MalformedNote("the proof has no index line")
        index = parse_decimal(lines[0].removeprefix("index "), "the index")
        return cls(index, parse_hashes(lines[1:]), checkpoint, extra)


def _split(start: int, end: int) -> int:
    """The left side takes the largest power of two that is less than the whole."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _sides(position: int, last: int) -> list[bool]:
    """For each sibling from a node up to the root, whether it is on the left."""
    sides = []
    while last:
        # A level's last node has no sibling if it is a left child.
        if position & 1 or position < last:
            sides.append(bool(position & 1))
        position >>= 1
        last >>= 1
    return sides


def _are_hashes(items: Iterable[bytes]) -> bool:
    return all(len(item) == HASH_SIZE for item in items)
