"""The texts that this process has read, within a bound, and only in its memory.

A text is kept as it came until a request needs it, so a process that asks no model pays for no index.
"""

import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable
from typing import Literal

from flight_recorder_client.context.windows import (
    MIN_WINDOWS,
    WINDOW_BYTES,
    KnownText,
    WindowIndex,
    find_texts,
    short_values,
    squash,
)
from flight_recorder_client.resources.accesses import Read
from flight_recorder_proto.record_pb2 import Access

Pool = Literal["preloaded", "unrecorded", "recorded"]
"""Read at start-up, and kept for good; read later, and in no manifest; already an entry of some run."""

# Apart, so that a tool which searches a whole tree cannot push out the file of a system prompt.
POOL_BYTES: dict[Pool, int] = {"preloaded": 12 << 20, "unrecorded": 8 << 20, "recorded": 4 << 20}
MAX_TEXT_BYTES = 4 << 20
MAX_ANSWERS = 2048
# What a text costs besides its length, so that many small ones are bounded too.
_OVERHEAD_BYTES = 512
_STRUCTURED = (".json", ".jsonl", ".yaml", ".yml", ".toml")


class Remembered:
    __slots__ = ("is_result", "known", "order", "reads", "sha256", "size", "text", "user")

    def __init__(
        self,
        text: str,
        reads: tuple[Read, ...],
        user: str | None,
        *,
        sha256: bytes = b"",
        is_result: bool = False,
    ) -> None:
        """
        user: whose runs it may match, or None for everyone's.
        sha256: of its bytes, by which an image or another attachment is known.
        is_result: a tool returned it, and `reads` are all that the call read.
        """
        self.text, self.reads, self.user, self.sha256, self.is_result = text, reads, user, sha256, is_result
        self.size = len(text) + _OVERHEAD_BYTES * len(reads)
        self.order = 0
        self.known: KnownText | None = None

    @property
    def can_be_found(self) -> bool:
        """False for what is binary, very short or too large. Certain only once a request has been seen."""
        return bool(self.known or self.text)


class _Shelf:
    """The texts of one user, or everyone's."""

    def __init__(self, edition: int) -> None:
        self.index = WindowIndex()
        self.waiting: dict[Remembered, None] = {}
        self.attachments: dict[bytes, Remembered] = {}
        self.count = 0
        self.edition = edition
        """Changes with what a message that was seen before could now match."""

    def add(self, entry: Remembered) -> None:
        self.count += 1
        self.waiting[entry] = None
        if entry.sha256:
            self.attachments[entry.sha256] = entry
        if not entry.is_result:
            self.edition = entry.order

    def remove(self, entry: Remembered) -> None:
        self.count -= 1
        self.waiting.pop(entry, None)
        if self.attachments.get(entry.sha256) is entry:
            del self.attachments[entry.sha256]
        if entry.known:
            self.index.remove(entry.known)

    def indexed(self) -> WindowIndex:
        waiting, self.waiting = self.waiting, {}
        for entry in waiting:
            squashed = squash(entry.text)
            # A short result, such as "the file was saved", says nothing of which call gave it.
            if not entry.is_result or len(squashed) >= MIN_WINDOWS * WINDOW_BYTES:
                name = frozenset(map(_name_of, entry.reads))
                known = KnownText(squashed, entry.reads, name, entry.order, is_result=entry.is_result)
                if not entry.is_result and _is_structured(entry.text, name):
                    known.add_values(short_values(entry.text))
                entry.known = known if self.index.add(known) else None
            entry.text = ""
        return self.index


class TextMemory:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._pools: dict[Pool, OrderedDict[Hashable, Remembered]] = {
            pool: OrderedDict() for pool in POOL_BYTES
        }
        self._sizes = dict.fromkeys(POOL_BYTES, 0)
        self._shelves: dict[str | None, _Shelf] = {}
        self._answers: dict[Hashable, tuple[Read, ...]] = {}
        self._orders = itertools.count(1)
        self.renew_lock()

    def renew_lock(self) -> None:
        # Re-entrant, because collecting an abandoned generator can finish a call at any point.
        self._lock = threading.RLock()

    def refresh(self, key: Hashable, user: str | None) -> bool:
        """Whether that text is remembered for that user. If so, it is now the last to be forgotten."""
        with self._lock:
            if (key, None) in self._pools["preloaded"]:
                return True
            for pool in self._pools.values():
                if (key, user) in pool:
                    pool.move_to_end((key, user))
                    return True
        return False

    def add(self, key: Hashable, entry: Remembered, pool: Pool) -> bool:
        """False if there is no room. Only the preloaded texts never make room."""
        with self._lock:
            if self.refresh(key, entry.user):
                return True
            entries, room = self._pools[pool], POOL_BYTES[pool] - entry.size
            if room < 0 or (pool == "preloaded" and self._sizes[pool] > room):
                return False
            while self._sizes[pool] > room:
                self._forget(entries.popitem(last=False)[1], pool)
            entry.order = next(self._orders)
            entries[key, entry.user] = entry
            self._sizes[pool] += entry.size
            if entry.user not in self._shelves:
                self._shelves[entry.user] = _Shelf(entry.order)
            self._shelves[entry.user].add(entry)
            return True

    def find(self, message: str, users: Collection[str], *, with_results: bool = True) -> tuple[Read, ...]:
        """The reads whose text is in a message."""
        with self._lock:
            shelves = self._shelves_of(users)
            key = hash(message), with_results, *(shelf.edition for shelf in shelves)
            if (reads := self._answers.get(key)) is None:
                indexes = [shelf.indexed() for shelf in shelves]
                texts = find_texts(message, indexes, with_results=with_results) if shelves else []
                if len(self._answers) >= MAX_ANSWERS:
                    self._answers.clear()
                reads = self._answers[key] = tuple(read for text in texts for read in text.reads)
            return reads

    def find_attachment(self, sha256: bytes, users: Collection[str]) -> tuple[Read, ...]:
        with self._lock:
            entries = [shelf.attachments.get(sha256) for shelf in self._shelves_of(users)]
        return tuple(read for entry in entries if entry for read in entry.reads)

    def _shelves_of(self, users: Collection[str]) -> list[_Shelf]:
        return [self._shelves[user] for user in (None, *users) if user in self._shelves]

    def _forget(self, entry: Remembered, pool: Pool) -> None:
        self._sizes[pool] -= entry.size
        shelf = self._shelves[entry.user]
        shelf.remove(entry)
        if not shelf.count:
            del self._shelves[entry.user]


def _is_structured(text: str, names: frozenset[tuple[str, str]]) -> bool:
    return text.startswith(("{", "[")) or any(path.endswith(_STRUCTURED) for _, path in names)


def _name_of(read: Read) -> tuple[str, str]:
    access = Access.FromString(read.encoded)
    return access.repo, access.path


memory = TextMemory()
os.register_at_fork(after_in_child=memory.renew_lock)
