"""Where the run index is kept: keys and values, in key order, for all of a store's logs together.

They are rows of `postings` under an id that no log has. So every store has room for them, and whatever
grants, copies, moves or scrubs the index covers them too.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain

from flight_recorder_processor.store.tables.database import (
    Database,
    DatabaseReader,
    chunks,
    insert_rows,
    placeholders,
)

HEAD = b"H"
"""The key whose value changes with every other change."""

_ALL_LOGS = 1 << 31
# No term of a record starts so.
_PREFIX = b"~"
_SELECT = f"SELECT term, offsets FROM postings WHERE log = {_ALL_LOGS} AND"
_DELETE = f"DELETE FROM postings WHERE log = {_ALL_LOGS} AND"
_FIRST_PAGE, _LARGEST_PAGE = 32, 4096
_RANGES_PER_STATEMENT = 64


class SummaryReader:
    def __init__(self, reader: DatabaseReader) -> None:
        self._reader = reader

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {
            term[1:]: value
            for chunk in chunks([_PREFIX + key for key in keys])
            for term, value in self._reader.query(f"{_SELECT} term IN {placeholders(len(chunk))}", chunk)
        }

    def scan(
        self, low: bytes, high: bytes, *, descending: bool = False, containing: bytes = b""
    ) -> Iterator[tuple[bytes, bytes]]:
        """Streams the rows whose keys are in [low, high)."""
        low, high, page = _PREFIX + low, _PREFIX + high, _FIRST_PAGE
        where = "term >= ? AND term < ?" + (f" AND {self._reader.contains('term')}" if containing else "")
        while True:
            rows = self._reader.query(
                f"{_SELECT} {where} ORDER BY term{' DESC' * descending} LIMIT {page}",
                [low, high, containing] if containing else [low, high],
            )
            yield from ((term[1:], value) for term, value in rows)
            if len(rows) < page:
                return
            low, high = (low, rows[-1][0]) if descending else (rows[-1][0] + b"\0", high)
            page = min(4 * page, _LARGEST_PAGE)

    def keys_in(self, ranges: Sequence[tuple[bytes, bytes]]) -> list[bytes]:
        """Many short scans at once, in no order."""
        keys: list[bytes] = []
        for chunk in chunks(ranges, _RANGES_PER_STATEMENT):
            sql = " UNION ALL ".join([f"{_SELECT} term >= ? AND term < ?"] * len(chunk))
            rows = self._reader.query(sql, [_PREFIX + key for key in chain.from_iterable(chunk)])
            keys += [term[1:] for term, _ in rows]
        return keys


class SummaryTable(SummaryReader):
    def __init__(self, database: Database) -> None:
        super().__init__(DatabaseReader(database.query, database.contains))
        self._database = database

    @contextmanager
    def frozen(self) -> Iterator[SummaryReader]:
        """The rows as they are at its first read, whatever is committed meanwhile."""
        with self._database.reading() as reader:
            yield SummaryReader(reader)

    def commit(self, head: bytes, new: Mapping[bytes, bytes], dropped: Sequence[bytes]) -> bool:
        """Drops rows and then adds rows, a new HEAD among them. Returns False if `head` is no longer that."""
        rows = [(_PREFIX + key, _ALL_LOGS, 0, new[key]) for key in sorted(new)]
        with self._database.transaction() as transaction:
            # The head first: it is the lock for which other nodes wait.
            if not transaction.execute(f"{_DELETE} term = ? AND offsets = ?", [_PREFIX + HEAD, head]):
                return False
            for chunk in chunks([_PREFIX + key for key in dropped]):
                transaction.execute(f"{_DELETE} term IN {placeholders(len(chunk))}", chunk)
            insert_rows(transaction, "postings", rows)
        return True

    def restart(self, head: bytes) -> None:
        """Leaves only this head."""
        first = [(_PREFIX + HEAD, _ALL_LOGS, 0, head)]
        with self._database.transaction() as transaction:
            # Until the head is ours, another node may be adding rows that the second DELETE would not see.
            while True:
                transaction.execute(f"{_DELETE} term = ?", [_PREFIX + HEAD])
                if insert_rows(transaction, "postings", first, "ON CONFLICT DO NOTHING"):
                    break
            transaction.execute(f"{_DELETE} term >= ? AND term <> ?", [_PREFIX, _PREFIX + HEAD])
