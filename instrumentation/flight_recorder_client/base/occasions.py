"""Tells afterwards whether some kind of work was in progress, in any thread."""


class Occasions:
    """Tracks one kind of work: hold it around the work, take a `mark`, and later ask `has_run_since`."""

    _started = _ended = 0

    def __enter__(self) -> None:
        self._started += 1

    def __exit__(self, *exception: object) -> None:
        self._ended += 1

    def mark(self) -> int:
        return self._ended

    def has_run_since(self, mark: int) -> bool:
        return self._started > mark
