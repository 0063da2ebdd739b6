"""One HTTP exchange that a tool made."""

import hashlib

from flight_recorder_client.resources.accesses import Read, Trust, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED


class Fetch:
    def __init__(self, urls: set[str], status: int | None, began: int) -> None:
        """`urls` are the one asked for and the one that answered. They share the answer's hash."""
        self.began = began
        self.is_complete = False
        self.urls, self._status = urls, status
        self._hash, self._size = hashlib.sha256(), 0

    def add(self, chunk: bytes, *, is_last: bool) -> None:
        if not self.is_complete:
            self._hash.update(chunk)
            self._size += len(chunk)
            self.is_complete = is_last

    def reads(self, trust: Trust) -> list[Read]:
        accesses = [named_access(url, ORIGIN_OBSERVED, trust) for url in sorted(self.urls)]
        for access in accesses:
            if self._status not in (None, 200):
                # An error page or a part is not the resource, though the tool could read it all the same.
                access.unhashed = f"HTTP {self._status}"
            elif self.is_complete:
                access.sha256, access.size = self._hash.digest(), self._size
            else:
                access.unhashed = "streamed, or not read to its end"
        return [Read.of(access) for access in accesses]
