"""What is kept for each run, so that each part of its context is worked out and chained once."""

import weakref
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.record_pb2 import ContextItem

# A run may last as long as its process. Past these it forgets, and at worst records something again.
MAX_KEYS = 20_000
MAX_RESULTS = 1000


class Announced(NamedTuple):
    """A request that a framework has handed to its model, which may yet be seen on the wire."""

    time: int
    items: dict[Message, ContextItem]


class RunAccount:
    def __init__(self) -> None:
        self.users: set[str] = set()
        """A run may learn its user only after it has read something."""
        self.chained: set[int] = set()
        self.handed_over: set[int] = set()
        """Items as a framework has them. The wire may have them in another form."""
        self.announced: list[Announced] = []
        self.latest: dict[str, tuple[str, tuple[Read, ...]]] = {}
        """By role, the latest text and what was found in it."""
        self._entries: set[int] = set()
        self._results: dict[Hashable, tuple[Read, ...]] = {}

    def add_entry(self, read: Read) -> bool:
        """True if the run did not have it."""
        is_new = hash(read.encoded) not in self._entries
        if is_new:
            add_keys(self._entries, [hash(read.encoded)])
        return is_new

    def add_result(self, call_id: str, text: str, reads: tuple[Read, ...]) -> None:
        if len(self._results) >= MAX_RESULTS:
            self._results.clear()
        # Some frameworks have no ids, and some make up ids that are not on the wire.
        self._results.update((key, reads) for key in (call_id, text and hash(text)) if key)

    def reads_behind(self, item: Message) -> tuple[Read, ...] | None:
        """What the call read whose result this is, or None if it is no known call's."""
        keys = [item.call_id, *map(hash, item.texts)] if item.role == "tool" else []
        return next((reads for key in keys if (reads := self._results.get(key)) is not None), None)


_accounts: "weakref.WeakKeyDictionary[Run, RunAccount]" = weakref.WeakKeyDictionary()


def account_of(run: Run) -> RunAccount:
    account = _accounts.get(run) or _accounts.setdefault(run, RunAccount())
    account.users.add(run.provenance.on_behalf_of)
    return account


def add_keys(keys: set[int], more: Iterable[int]) -> None:
    if len(keys) >= MAX_KEYS:
        keys.clear()
    keys.update(more)
