"""What an agent gives its model with no tool call: rules files, memory, skills and mentioned files."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from flight_recorder_client.context.accounting import account_for
from flight_recorder_client.context.remembering import ReadBy, remember
from flight_recorder_client.hooks.events import Loaded, Payload, text_at
from flight_recorder_client.resources.accesses import Read, file_access, located_access, named_access
from flight_recorder_client.resources.file_hashes import signature, status_of
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED
from flight_recorder_proto.resources import is_url

# A transcript's times are cut to the millisecond.
_SLACK_NANOSECONDS = 1_000_000


class LoadedFiles:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._noted: set[object] = set()

    def note(self, loaded: Loaded, at: int) -> None:
        """`at` is when it was loaded, which for a row of a transcript may be a while ago."""
        name = loaded.name
        status = status_of(name) if os.path.isabs(name) else None
        version = name, hash(loaded.text) or (status and signature(status))
        if version in self._noted or not (is_url(name) or os.path.isabs(name)):
            return
        self._noted.add(version)
        if is_url(name):
            access = named_access(name, ORIGIN_DECLARED, external=True)
            access.describes_tools = loaded.describes_tools
        elif status and status.st_ctime_ns > at + _SLACK_NANOSECONDS:
            access = located_access(name, ORIGIN_DECLARED)
            access.unhashed = "it changed before it could be hashed"
        else:
            access = file_access(name, ORIGIN_DECLARED)
        self._run.note_read(read := Read.of(access), at)
        if loaded.text:
            remember(loaded.text, [read], ReadBy.recording(self._run))
            account_for(self._run, [Message("system", (loaded.text,))])


class Transcripts:
    """How far each of a session's transcripts has been read. A file keeps that for the next host."""

    def __init__(self, file: Path) -> None:
        self._file, self._offsets = file, dict[str, int]()
        with suppress(OSError, ValueError):
            self._offsets = json.loads(file.read_bytes())
        self.is_known = file.exists()
        """The session has been heard from before."""
        self._save()

    def new_rows(self, path: str) -> Iterator[tuple[Payload, int]]:
        """Each with its time. Raises OSError."""
        with open(path, "rb") as file:
            offset = self._offsets.get(path, 0)
            file.seek(offset if offset <= os.fstat(file.fileno()).st_size else 0)
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written
                    break
                self._offsets[path] = file.tell()
                with suppress(ValueError):
                    if isinstance(row := json.loads(line.decode(errors="replace")), dict):
                        yield row, _time_of(row)
        if self._offsets.get(path, 0) != offset:
            self._save()

    def _save(self) -> None:
        with suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.write_text(json.dumps(self._offsets))


def _time_of(row: Payload) -> int:
    with suppress(ValueError):
        return min(int(datetime.fromisoformat(text_at(row, "timestamp")).timestamp() * 1e9), time.time_ns())
    return time.time_ns()
