"""What happened to one file while a call listened."""

from flight_recorder_client.watching.events import Author, FileEvent
from flight_recorder_client.watching.kernel import ACCESS, CLOSE_WRITE, CREATE, MODIFY, OPEN
from flight_recorder_client.watching.versions import FileVersion


class FileActivity:
    is_new = False
    is_changed = False
    is_edited = False
    """Its content changed, not only its name."""
    was_read_before = False
    """Before its first change, if it has one."""
    was_read_after = False
    earlier: FileVersion | None = None
    moved_from = ""
    _opener: Author | None = None
    _unexplained_opens = 0
    """An open that is never closed for writing was for reading, even with no read: it may be a mapping."""

    def __init__(self) -> None:
        self.readers: set[Author] = set()
        self.writers: set[Author] = set()
        self.company: list[tuple[object, ...]] = []
        """Who was listening at each event."""

    def add(self, event: FileEvent) -> None:
        kind, author = event.kind, event.author
        if kind == OPEN:
            if author is not Author.PYTHON:
                self._unexplained_opens += 1
                self._opener = author
            elif not self._unexplained_opens:
                self._opener = author
        elif kind == CLOSE_WRITE:
            self._unexplained_opens = max(0, self._unexplained_opens - 1)
        elif kind == ACCESS:
            self._read_by(self._holder(author))
        else:
            self._change(event, self._holder(author) if kind == MODIFY else author)

    def may_be_anothers(self) -> bool:
        return not {Author.OTHER, Author.UNKNOWN}.isdisjoint({self._opener, *self.readers, *self.writers})

    def settle(self) -> None:
        if self._unexplained_opens and self._opener:
            self._read_by(self._opener)

    def _holder(self, author: Author) -> Author | None:
        """Who reads or writes it. A file that C code opened before the call is as likely a log."""
        if author is Author.OTHER or (self._opener is None and author is not Author.NATIVE):
            return author
        is_foreign = author is Author.NATIVE and self._opener is Author.OTHER
        return None if is_foreign else self._opener

    def _read_by(self, author: Author | None) -> None:
        self._unexplained_opens = 0
        if author is not None and author is not Author.PYTHON:
            self.readers.add(author)
            self.was_read_after |= self.is_changed
            self.was_read_before |= not self.is_changed

    def _change(self, event: FileEvent, author: Author | None) -> None:
        if event.kind != MODIFY:
            self.settle()
        self._unexplained_opens = 0
        if not self.is_changed:
            self.is_changed, self.is_new = True, event.kind == CREATE
        self.earlier = self.earlier or event.earlier
        self.is_edited |= event.kind == MODIFY
        if author is not None and author is not Author.PYTHON:
            self.writers.add(author)
