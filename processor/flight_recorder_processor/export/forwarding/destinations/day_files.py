"""JSON Lines files, one for each day of a log, each of which `verify` accepts by itself.

A write always ends in a checkpoint line. That line says how far a file is, so after a crash whatever
follows it is cut off, and what it covers is not written twice.
"""

import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from flight_recorder_processor.base.files import make_private_directory, write_private_file
from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.config.destinations import JsonlDestination
from flight_recorder_processor.export.formats.jsonl import (
    describe,
    of_kinds,
    record_line,
    runs_of,
    signed_size,
    unsigned_line,
)
from flight_recorder_processor.export.formats.jsonl_format import (
    CheckpointLine,
    MalformedLine,
    format_checkpoint,
    format_range,
    parse_line,
)
from flight_recorder_processor.export.formats.selection import Selection
from flight_recorder_processor.export.forwarding.interface import Hold, Progress
from flight_recorder_processor.ledger.day_names import date_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_proto.durable_files import sync_directory
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, KIND_LOG_START

_RECORDS_PER_WRITE = 10_000


class DayFiles:
    def __init__(
        self, store: Store, log: Log, settings: JsonlDestination, sign: Callable[[], object]
    ) -> None:
        """`sign` stores a checkpoint of the whole log, unless the log's key is gone."""
        self._store = store
        self._log = log
        self._settings = settings
        self._sign = sign
        self._open_section: tuple[Path, int] | None = None
        """The file and the seq at which records may follow with no new range line."""

    def advance(self, position: int, size: int) -> Progress:
        self._sign()
        day, day_end = self._day_of(position)
        path = self._settings.directory / f"{day}.{self._log.id:08x}.jsonl"
        checkpoint = self._checkpoint_after(position, min(day_end, position + _RECORDS_PER_WRITE))
        try:
            make_private_directory(path.parent)
            if checkpoint is None:
                if lines := b"".join(map(unsigned_line, self._records(position, size))):
                    write_private_file(path.with_suffix(".unsigned.jsonl"), lines)
                return Progress(size)
            return Progress(self._append(path, day, position, checkpoint))
        except OSError as error:
            self._open_section = None
            raise Hold(f"{path} cannot be written: {error.strerror}.") from None

    def close(self) -> None:
        pass

    def _append(self, path: Path, day: str, position: int, note: str) -> int:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            offset, written = _last_checkpoint(file)
            file.seek(offset)
            file.truncate()
            if self._open_section != (path, written):
                self._open_section = None
            if written <= position:
                written = signed_size(note)
                file.writelines(self._lines(path, day, position, written, note))
            file.flush()
            os.fsync(file.fileno())
            if not file.tell():
                path.unlink()
        if not offset:
            sync_directory(path.parent)
        return written

    def _lines(self, path: Path, day: str, start: int, end: int, note: str) -> Iterator[bytes]:
        continues, self._open_section = self._open_section == (path, start), None
        held = runs_of(stored.seq for stored in self._records(start, end))
        if not held:
            return
        whole = held == [range(start, end)] and not self._settings.kinds
        if not (whole and continues):
            selection = {"day": day} | Selection(kinds=self._settings.kind_numbers or frozenset()).stated()
            stated = describe(self._store, self._log, held, end, selection)
            yield format_range(msgspec.structs.replace(stated, end=None) if whole else stated)
        yield from map(record_line, self._records(start, end))
        yield format_checkpoint(note)
        self._open_section = (path, end) if whole else None

    def _records(self, start: int, end: int) -> Iterator[Stored]:
        kinds = self._settings.kind_numbers
        records = Snapshot(self._store).scan(self._log, start, end)
        return (stored for stored in records if kinds is None or stored.record.kind in kinds)

    def _day_of(self, seq: int) -> tuple[str, int]:
        """The day that the seals put a record in, and the seq at which it ends."""
        first, *seals = of_kinds(self._store, self._log, KIND_LOG_START, KIND_DAY_SEAL)
        day = utc_day(first.record.time_unix_nano)
        for seal in seals:
            if seq <= seal.seq:
                return date_of(seal.record.day_seal.day), seal.seq + 1
            day = date_of(seal.record.day_seal.next_day)
        return day, NO_END

    def _checkpoint_after(self, position: int, preferably_by: int) -> str | None:
        best = None
        for size, note in self._store.records.checkpoints(self._log, position + 1):
            if best and size > preferably_by:
                break
            best = note
        return best


def _last_checkpoint(file: BinaryIO) -> tuple[int, int]:
    """Where the file's last whole checkpoint line ends, and the size that it signs."""
    if not os.fstat(file.fileno()).st_size:
        return 0, 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        before = len(content)
        while (before := content.rfind(b'\n{"checkpoint":', 0, before)) >= 0:
            end = content.find(b"\n", before + 1) + 1
            try:
                line = parse_line(content[before:end])
            except MalformedLine:
                continue
            if isinstance(line, CheckpointLine):
                return end, signed_size(line.note)
    return 0, 0
