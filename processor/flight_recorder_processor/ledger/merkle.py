"""The Merkle tree of RFC 6962, section 2.1.

A node is named by its level and index: (level, index) covers the 2**level leaves from index * 2**level.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

HASH_SIZE = 32
EMPTY_ROOT = sha256(b"").digest()


class TreeNode(NamedTuple):
    level: int
    position: int
    hash: bytes


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def covering_nodes(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The (level, position) of the fewest whole subtrees that make up leaves [start, end), left to right."""
    while start < end:
        level = (end - start).bit_length() - 1
        if start:
            level = min(level, (start & -start).bit_length() - 1)
        yield level, start >> level
        start += 1 << level


def join_subtrees(hashes: Sequence[bytes]) -> bytes:
    """The root over whole subtrees of falling size."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


class Frontier:
    """All that is needed to grow a tree: one hash for each set bit of its size, largest subtree first."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self.hashes = list(hashes)
        if len(self.hashes) != size.bit_count():
            raise ValueError(f"a tree of {size} leaves has a frontier of {size.bit_count()} hashes")

    def extend(self, leaves: Iterable[bytes], from_level: int = 64) -> list[TreeNode]:
        """Adds leaves, and returns the inner nodes that they complete at `from_level` and above."""
        completed = []
        hashes, size = self.hashes, self.size
        for subtree in leaves:
            position, level = size, 0
            while position & 1:
                subtree = sha256(b"\x01" + hashes.pop() + subtree).digest()
                position >>= 1
                level += 1
                if level >= from_level:
                    completed.append(TreeNode(level, position, subtree))
            hashes.append(subtree)
            size += 1
        self.size = size
        return completed

    def root(self) -> bytes:
        return join_subtrees(self.hashes)


def root_of(leaves: Iterable[bytes]) -> bytes:
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.root()
