"""`export`: a selection of the store as one stream of bytes."""

from collections.abc import Iterator
from itertools import chain

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput, DamagedLog
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.export.formats.cef import cef_line
from flight_recorder_processor.export.formats.csv import COLUMNS, csv_row, csv_rows
from flight_recorder_processor.export.formats.jsonl import section, signed_size
from flight_recorder_processor.export.formats.ocsf import ocsf_json
from flight_recorder_processor.export.formats.outgoing import prepare
from flight_recorder_processor.export.formats.selection import Selected, Selection
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.checkpoints import current_checkpoint

MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "ocsf": "application/x-ndjson",
    "cef": "text/plain; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
}


def check_format(format: str) -> None:
    if format not in MEDIA_TYPES:
        raise BadInput(f"{format!r} is not a format. Choose from {', '.join(MEDIA_TYPES)}.")


def export(
    config: Config, store: Store, caller: Caller, selection: Selection, format: str
) -> Iterator[bytes]:
    """Raises NotFound for an unknown run before it returns; the records are read as the stream is."""
    check_format(format)
    if format == "jsonl":
        return _verifiable(config, store, caller, selection)
    selected = Selected(Snapshot(store, caller), selection)
    snapshot = selected.snapshot
    documents = (
        prepare(snapshot, stored).document() for log in snapshot.logs for stored in selected.records(log)
    )
    if format == "csv":
        return chain([csv_row(COLUMNS)], chain.from_iterable(map(csv_rows, documents)))
    render = cef_line if format == "cef" else ocsf_json
    return (render(document) + b"\n" for document in documents)


def _verifiable(config: Config, store: Store, caller: Caller, selection: Selection) -> Iterator[bytes]:
    sizes = {log: store.records.size(log) for log in store.records.logs()}
    notes: dict[Log, str | None] = {}
    damaged = set()
    for log in sizes:
        try:
            notes[log] = str(current_checkpoint(store, log, config.data).note)
        except DamagedLog:
            # A damaged log is not signed again, but it can still be exported, to be looked into.
            notes[log] = store.records.latest_checkpoint(log)
            damaged.add(log)
    snapshot = Snapshot(store, caller)
    # What arrived after both was not there when the export began, and would only be an unsigned tail.
    snapshot.sizes |= {log: max(sizes[log], signed_size(note)) for log, note in notes.items() if note}
    selected = Selected(snapshot, selection)
    return (
        line for log, note in notes.items() for line in section(selected, log, note, damaged=log in damaged)
    )
