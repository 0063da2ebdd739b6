"""Blocks: consecutive records, compressed together.

A block's data is one zstd frame of `count` little-endian 32-bit lengths and then the records' bytes.
A pruned block's data is only its records' hashes, so the tree over them can still be computed.
"""

import struct
import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import zstandard

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.merkle import HASH_SIZE, leaf_hash

MAX_BLOCK_RECORDS = 128
# A block is closed once it is past this size; one record may be larger.
TARGET_BLOCK_BYTES = 1 << 20
MAX_BLOCK_BYTES = 256 << 20


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


class RecordBlock(NamedTuple):
    first_seq: int
    length: int
    pruned: bool
    last_hash: bytes
    data: bytes

    @property
    def end_seq(self) -> int:
        return self.first_seq + self.length

    def records(self) -> list[bytes]:
        """The exact bytes of each record, or none if the block is pruned. Raises DamagedLog."""
        if self.pruned:
            return []
        try:
            if zstandard.frame_content_size(self.data) > MAX_BLOCK_BYTES:
                raise self._damaged("it is larger than any block that the recorder writes")
            plain = _codecs.decompressor.decompress(self.data)
            lengths = struct.unpack_from(f"<{self.length}I", plain)
        except (zstandard.ZstdError, struct.error, TypeError) as error:
            raise self._damaged(str(error)) from None
        bounds = list(accumulate(lengths, initial=4 * self.length))
        if bounds[-1] != len(plain):
            raise self._damaged("it does not hold the number of records that it claims")
        return [plain[start:end] for start, end in pairwise(bounds)]

    def leaf_hashes(self) -> list[bytes]:
        if not self.pruned:
            return [leaf_hash(raw) for raw in self.records()]
        if len(self.data) != self.length * HASH_SIZE:
            raise self._damaged("it is marked as pruned but does not hold one hash for each record")
        return [self.data[start : start + HASH_SIZE] for start in range(0, len(self.data), HASH_SIZE)]

    def without_records(self) -> "RecordBlock":
        return self._replace(pruned=True, data=b"".join(self.leaf_hashes()))

    def _damaged(self, reason: str) -> DamagedLog:
        return DamagedLog(
            f"The block of records {self.first_seq} to {self.end_seq - 1} cannot be read: {reason}.",
            self.first_seq,
        )


def pack_block(first_seq: int, records: Sequence[bytes]) -> RecordBlock:
    plain = struct.pack(f"<{len(records)}I", *map(len, records)) + b"".join(records)
    return RecordBlock(
        first_seq, len(records), False, leaf_hash(records[-1]), _codecs.compressor.compress(plain)
    )


def pack_blocks(first_seq: int, records: Sequence[bytes]) -> list[RecordBlock]:
    blocks = []
    start = size = 0
    for end, raw in enumerate(records, 1):
        size += len(raw)
        if end - start == MAX_BLOCK_RECORDS or size >= TARGET_BLOCK_BYTES or end == len(records):
            blocks.append(pack_block(first_seq + start, records[start:end]))
            start, size = end, 0
    return blocks
