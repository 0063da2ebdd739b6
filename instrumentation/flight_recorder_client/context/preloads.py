"""Work-tree files that were read at start-up, where matching cannot tell whether a model was sent them.

They are no entries and leave no gap. They are recorded once, each run's end refers to that record, and
`impact` on one of them lists those runs as unknown.
"""

import os

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.context.memory import Remembered
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.runs.run import completing_ends
from flight_recorder_proto.record_pb2 import Access, Preload, Record

MAX_PRELOADED_FILES = 100
# More are kept than are recorded, as it is not yet known which of them can be matched.
_MAX_CANDIDATES = 30_000


class Preloads:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.is_open = True
        """No run has ended yet, and no model was asked."""
        self.has_seen_request = False
        self._files: dict[Read, Remembered | None] = {}
        self._recorded: dict[bool, list[Preload]] = {}

    def add(self, read: Read, entry: Remembered | None) -> None:
        """`entry` is None if its text will not be kept."""
        if len(self._files) < _MAX_CANDIDATES:
            self._files.setdefault(read, entry)

    def note_request(self) -> None:
        self.is_open, self.has_seen_request = False, True

    @harmless
    def add_to_end(self, end: Record) -> None:
        """Until the process shows a request, its model is out of sight, and could be sent any of them."""
        self.is_open, can_match = False, self.has_seen_request
        if can_match in self._recorded:
            end.preloads.extend(self._recorded[can_match])
            return
        doubtful = [
            read
            for read, entry in self._files.copy().items()
            if not (can_match and entry and entry.can_be_found)
        ]
        files = [Access.FromString(read.encoded) for read in doubtful[:MAX_PRELOADED_FILES]]
        self._recorded[can_match] = [Preload(id=os.urandom(32))] if files else []
        end.preloads.extend(Preload(id=each.id, files=files) for each in self._recorded[can_match])


preloads = Preloads()
completing_ends.append(preloads.add_to_end)
