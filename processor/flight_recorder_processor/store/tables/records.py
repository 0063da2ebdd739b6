"""The truth: logs, their blocks of records, their tree nodes and their checkpoints."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from flight_recorder_processor.ledger.merkle import TreeNode
from flight_recorder_processor.store.tables.blocks import RecordBlock
from flight_recorder_processor.store.tables.database import Database, Row, insert_rows

NO_END = 1 << 62
# In the state table, for each log, its writer's mark on the last append.
TAIL_MARKS = "tail-marks"

_BLOCK = "SELECT first_seq, count, pruned, last_hash, data FROM blocks WHERE log = ?"
_BLOCKS_PER_READ = 16
_CHECKPOINTS_PER_READ = 1000


class Log(NamedTuple):
    id: int
    origin: str

    @classmethod
    def named(cls, origin: str) -> "Log":
        # Derived, so that nodes need not agree on numbers; four bytes, because every index row holds it.
        return cls(int.from_bytes(sha256(origin.encode()).digest()[:4]) >> 1, origin)


class ClaimTaken(Exception):
    """Another node has just recorded something under the same dedupe key."""


class RecordTables:
    def __init__(self, database: Database) -> None:
        self.database = database

    def logs(self) -> list[Log]:
        return [Log(*row) for row in self.database.query("SELECT id, origin FROM logs ORDER BY origin")]

    def size(self, log: Log) -> int:
        sql = "SELECT first_seq + count FROM blocks WHERE log = ? ORDER BY first_seq DESC LIMIT 1"
        rows = self.database.query(sql, [log.id])
        return int(rows[0][0]) if rows else 0

    def append(
        self,
        log: Log,
        blocks: Sequence[RecordBlock],
        nodes: Sequence[TreeNode],
        claims: Mapping[bytes, int],
        tail_mark: bytes = b"",
    ) -> None:
        """All or nothing, and durable on return. The primary key refuses a second block at one seq."""
        with self.database.transaction() as transaction:
            if blocks[0].first_seq == 0:
                transaction.execute("INSERT INTO logs VALUES (?, ?)", log)
            rows = [(log.id, *block[:2], int(block.pruned), *block[3:]) for block in blocks]
            insert_rows(transaction, "blocks", rows)
            insert_rows(transaction, "nodes", [(log.id, *node) for node in nodes])
            replacing = "ON CONFLICT (namespace, key) DO UPDATE SET value = excluded.value"
            insert_rows(transaction, "state", [(TAIL_MARKS, log.origin.encode(), tail_mark)], replacing)
            held = [(key, log.id, seq) for key, seq in sorted(claims.items())]
            if insert_rows(transaction, "claims", held, "ON CONFLICT DO NOTHING") < len(held):
                raise ClaimTaken

    def block_at(self, log: Log, seq: int) -> RecordBlock | None:
        sql = f"{_BLOCK} AND first_seq <= ? ORDER BY first_seq DESC LIMIT 1"
        blocks = [_block(row) for row in self.database.query(sql, [log.id, min(seq, NO_END)])]
        return blocks[0] if blocks and seq < blocks[0].end_seq else None

    def blocks(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[RecordBlock]:
        """Streams the blocks that hold any of the records [start, end)."""
        if start >= end:
            return
        first = self.block_at(log, start) if start else None
        if first:
            yield first
            if first.end_seq >= end:
                return
        after = first.first_seq if first else start - 1
        sql = f"{_BLOCK} AND first_seq > ? AND first_seq < ? ORDER BY first_seq LIMIT {_BLOCKS_PER_READ}"
        while rows := self.database.query(sql, [log.id, after, end]):
            yield from map(_block, rows)
            after = rows[-1][0]

    def raw_records(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[tuple[int, bytes]]:
        """Streams the seq and bytes of each record in [start, end) that has not been pruned."""
        for block in self.blocks(log, start, end):
            first = max(start, block.first_seq)
            yield from enumerate(block.records()[first - block.first_seq : end - block.first_seq], first)

    def node(self, log: Log, level: int, position: int) -> bytes | None:
        sql = "SELECT hash FROM nodes WHERE log = ? AND level = ? AND position = ?"
        rows = self.database.query(sql, [log.id, level, position])
        return rows[0][0] if rows else None

    def claim_holder(self, key: bytes) -> tuple[Log, int] | None:
        sql = "SELECT id, origin, seq FROM claims JOIN logs ON id = log WHERE key = ?"
        rows = self.database.query(sql, [key])
        return (Log(*rows[0][:2]), rows[0][2]) if rows else None

    def add_checkpoint(self, log: Log, size: int, note: str) -> None:
        with self.database.transaction() as transaction:
            insert_rows(transaction, "checkpoints", [(log.id, size, note.encode())], "ON CONFLICT DO NOTHING")

    def latest_checkpoint(self, log: Log) -> str | None:
        sql = "SELECT note FROM checkpoints WHERE log = ? ORDER BY size DESC LIMIT 1"
        rows = self.database.query(sql, [log.id])
        return _text(rows[0][0]) if rows else None

    def checkpoints(self, log: Log, from_size: int = 0) -> Iterator[tuple[int, str]]:
        """Streams the size and note of each checkpoint, smallest first."""
        sql = "SELECT size, note FROM checkpoints WHERE log = ? AND size >= ? ORDER BY size LIMIT ?"
        while rows := self.database.query(sql, [log.id, from_size, _CHECKPOINTS_PER_READ]):
            yield from ((size, _text(note)) for size, note in rows)
            from_size = rows[-1][0] + 1


def _block(row: Row) -> RecordBlock:
    return RecordBlock(row[0], row[1], bool(row[2]), row[3], row[4])


def _text(note: bytes | str) -> str:
    # SQLite stores whatever type an editor gives it.
    return note if isinstance(note, str) else note.decode(errors="replace")
