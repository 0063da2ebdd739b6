"""One HTTP exchange that a tool or the application made."""

import hashlib
from collections.abc import Callable

from flight_recorder_client.context.memory import MAX_TEXT_BYTES
from flight_recorder_client.context.remembering import ReadBy, remember
from flight_recorder_client.resources.accesses import Read, Trust, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED


class Fetch:
    when_complete: Callable[[], None] | None = None

    def __init__(self, urls: set[str], status: int | None, began: int, trust: Trust, reader: ReadBy) -> None:
        """`urls` are the one asked for and the one that answered. They share the answer's hash."""
        self.began = began
        self.is_complete = False
        self.urls, self._status = urls, status
        self._hash, self._size = hashlib.sha256(), 0
        self._trust, self._reader = trust, reader
        self._chunks: list[bytes] = []

    def add(self, chunk: bytes, *, is_last: bool) -> None:
        if self.is_complete:
            return
        self._hash.update(chunk)
        self._size += len(chunk)
        if self._size <= MAX_TEXT_BYTES:
            self._chunks.append(chunk)
        if is_last:
            self.is_complete = True
            body, self._chunks = b"".join(self._chunks), []
            remember(body, self.reads(), self._reader)
            if self.when_complete:
                self.when_complete()

    def reads(self) -> list[Read]:
        accesses = [named_access(url, ORIGIN_OBSERVED, self._trust) for url in sorted(self.urls)]
        for access in accesses:
            if self._status not in (None, 200):
                # An error page or a part is not the resource, though the tool could read it all the same.
                access.unhashed = f"HTTP {self._status}"
            elif self.is_complete:
                access.sha256, access.size = self._hash.digest(), self._size
            else:
                access.unhashed = "streamed, or not read to its end"
        return [Read.of(access) for access in accesses]
