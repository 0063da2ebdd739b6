"""A log's Merkle tree, as the store holds it."""

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.merkle import Frontier, covering_nodes, join_subtrees, root_of
from flight_recorder_processor.store.tables.records import Log, RecordTables

# Nodes below this level are not stored: they are computed from at most 32 records.
LOWEST_STORED_LEVEL = 6


class StoredTree:
    """Every method raises DamagedLog where a record or a node is missing."""

    def __init__(self, records: RecordTables, log: Log) -> None:
        self._records = records
        self._log = log

    def leaves(self, start: int, end: int) -> list[bytes]:
        leaves = [
            leaf
            for block in self._records.blocks(self._log, start, end)
            for seq, leaf in enumerate(block.leaf_hashes(), block.first_seq)
            if start <= seq < end
        ]
        if len(leaves) != end - start:
            raise DamagedLog(f"The store lacks some of the records {start} to {end - 1}.", start)
        return leaves

    def subtree(self, level: int, position: int) -> bytes:
        start = position << level
        if level < LOWEST_STORED_LEVEL:
            return root_of(self.leaves(start, start + (1 << level)))
        node = self._records.node(self._log, level, position)
        if node is None:
            raise DamagedLog(f"The store lacks the tree node over the records from {start}.", start)
        return node

    def range_hash(self, start: int, end: int) -> bytes:
        """The root over leaves [start, end), for a range that RFC 6962's recursion reaches."""
        return join_subtrees([self.subtree(*node) for node in covering_nodes(start, end)])

    def frontier(self, size: int) -> Frontier:
        return Frontier(size, [self.subtree(*node) for node in covering_nodes(0, size)])

    def root(self, size: int) -> bytes:
        return self.range_hash(0, size)
