"""A record on its way out, with what belongs to it but is kept elsewhere."""

import copy
from typing import NamedTuple

import msgspec

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.manifests import sealed_manifest
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.json_form import (
    Json,
    format_hash,
    message_json,
    present,
    readable_fields,
)
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_MANIFEST, KIND_SPAN


class Outgoing(NamedTuple):
    """A record, with its manifest and its erasable values where those are sent too."""

    stored: Stored
    manifest: Json
    """What a `manifest` record sealed."""
    erasable: Json
    snapshot: Snapshot
    """Where the rest of its run is."""

    def document(self) -> Json:
        """The record's readable JSON, which every format but JSON Lines is made from."""
        stored = self.stored
        document: Json = readable_fields(stored.record) | {
            "hash": format_hash(stored.hash),
            "log": stored.log.origin,
        }
        # The seqs behind a seal can be many, and only `verify` has a use for them.
        document.get("manifest", {}).pop("fed_by", None)
        document.get("erasure", {}).pop("erased", None)
        document.get("suspect", {}).pop("patterns", None)
        # These only give a trace its shape.
        document.pop("spanless_calls", None)
        for read in document.get("reads", ()):
            read.pop("read_by", None)
        return document | self.manifest | present(erasable=self.erasable)


def prepare(snapshot: Snapshot, stored: Stored, *, erasable: bool = False) -> Outgoing:
    record = stored.record
    return Outgoing(
        stored,
        _manifest(snapshot, stored) if record.kind == KIND_MANIFEST else {},
        _erasable(snapshot, stored) if erasable and record.erasable_commitment else {},
        snapshot,
    )


def _manifest(snapshot: Snapshot, seal: Stored) -> Json:
    manifest = msgspec.to_builtins(sealed_manifest(snapshot, seal))
    entries = [
        {key: value for key, value in entry.items() if value is not None and key != "record"}
        for entry in manifest["entries"]
    ]
    fields = {"complete": manifest["complete"], "entries": entries}
    return fields | present(
        gaps=manifest["gaps"], context=manifest["context"], span_id=_outermost_span(snapshot, seal).hex()
    )


def _outermost_span(snapshot: Snapshot, seal: Stored) -> bytes:
    """Under it, a trace viewer shows the manifest inside the run and not as a second root."""
    run = RunCatalog(snapshot).run(RunKey(seal.record.owner, seal.record.run))
    records = [stored.record for stored in run.records if stored.record.trace_id == seal.record.trace_id]
    spans = [record for record in records if record.kind == KIND_SPAN]
    first = min(spans, key=lambda span: (not span.ends_run, span.start_time_unix_nano), default=None)
    return first.span_id if first else b""


def _erasable(snapshot: Snapshot, stored: Stored) -> Json:
    # The operator asked for this destination to have every owner's.
    as_owner = copy.copy(snapshot)
    as_owner.caller = Caller("read", stored.record.owner)
    value = as_owner.erasable([stored]).get(stored.ref)
    if value is None:
        return {}
    value.ClearField("salt")
    value.ClearField("lines")
    fields = message_json(value)
    for key in ("names", "content"):
        if key in fields:
            fields[key] = compact_json({text.get("key", ""): text.get("value", "") for text in fields[key]})
    return fields
