"""A cache whose memory is bounded however large or varied its keys are."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_ENTRY_OVERHEAD_BYTES = 400


class Cache(dict[Key, Value]):
    """A plain dict, so that a hit costs no Python call. It starts afresh when it is full."""

    def __init__(self, max_bytes: int = 8 << 20) -> None:
        super().__init__()
        self._max_bytes = max_bytes
        self._bytes = 0

    def put(self, key: Key, value: Value, size: int) -> Value:
        if size <= self._max_bytes // 64:
            self._bytes += size + _ENTRY_OVERHEAD_BYTES
            if self._bytes > self._max_bytes:
                self.clear()
                self._bytes = 0
            self[key] = value
        return value
