"""The content of the files that were hashed last, in memory only.

A watcher hears of a change once it is made, too late to see which lines the file held before.
"""

import threading
from collections import OrderedDict

MAX_BYTES = 8 << 20

_BYTES_AN_ENTRY = 200


class _RecentContents:
    def __init__(self) -> None:
        self._by_hash: OrderedDict[bytes, bytes] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, sha256: bytes) -> bytes | None:
        return self._by_hash.get(sha256)

    def add(self, sha256: bytes, content: bytes) -> None:
        # Never waited for: a fork or a signal may come while it is held.
        if sha256 in self._by_hash or not self._lock.acquire(blocking=False):
            return
        try:
            self._by_hash[sha256] = content
            self._size += len(content) + _BYTES_AN_ENTRY
            while self._size > MAX_BYTES:
                self._size -= len(self._by_hash.popitem(last=False)[1]) + _BYTES_AN_ENTRY
        finally:
            self._lock.release()


recent_contents = _RecentContents()
