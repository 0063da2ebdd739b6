"""A run's evidence in one file: a line that names the run, then a partial export of each log it touched."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from flight_recorder_processor.anchors.status import cosigned_checkpoints
from flight_recorder_processor.base.errors import BadInput, Unavailable
from flight_recorder_processor.evidence.verify.manifest_check import matches
from flight_recorder_processor.export.formats.jsonl import describe, record_line, runs_of
from flight_recorder_processor.export.formats.jsonl_format import (
    Stretch,
    format_checkpoint,
    format_range,
    json_line,
)
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.merkle import covering_nodes
from flight_recorder_processor.ledger.seq_sets import ranges_of
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import trace_run_name
from flight_recorder_processor.records.json_form import format_hash
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.store.tables.tree import StoredTree
from flight_recorder_processor.writing.checkpoints import current_checkpoint
from flight_recorder_proto.record_pb2 import KIND_MANIFEST, Record

BUNDLE_VERSION = 1

DOES_NOT_PROVE = (
    "that the log holds no other record of this run",
    "that the agent reported all that it did, or that its claims, such as who it acted for, are true",
    "that the key's holder did not rewrite the log, unless a witness or your own checkpoint vouches for it",
    "what any file, prompt or query said: the log holds only hashes of content",
)


class BundleHeader(msgspec.Struct, frozen=True):
    version: int
    run: str
    pruned: bool = False
    """Whether the run may have had records on days that were pruned."""
    does_not_prove: Sequence[str] = ()


class Bundle(NamedTuple):
    content: bytes
    owner: str
    records: int


def make_bundle(
    snapshot: Snapshot,
    data: Path,
    name: str,
    owner: str | None = None,
    earlier: Sequence[SignedCheckpoint] = (),
) -> Bundle:
    """The bundle can also be compared with the `earlier` checkpoints. Raises NotFound or Unavailable."""
    catalog = RunCatalog(snapshot)
    run = catalog.only_run(name, owner)
    first_day_is_gone = any(_is_pruned(snapshot.store, stored.record) for stored in run.seals)
    lines = [
        json_line(
            {
                "bundle": msgspec.to_builtins(
                    BundleHeader(BUNDLE_VERSION, name, first_day_is_gone, DOES_NOT_PROVE)
                )
            }
        )
    ]
    for log in sorted({stored.log for stored in run.records}):
        records = sorted(
            (stored for stored in run.records if stored.log == log), key=lambda stored: stored.seq
        )
        lines += _section(snapshot.store, log, data, name, records, earlier)
    return Bundle(b"".join(lines), run.key.owner, len(run.records))


def _section(
    store: Store, log: Log, data: Path, run: str, records: list[Stored], earlier: Sequence[SignedCheckpoint]
) -> Iterator[bytes]:
    last, tree = current_checkpoint(store, log, data), store.tree(log)
    if last.size <= records[-1].seq:
        raise Unavailable(
            f"Record {records[-1].seq} of {log.origin} is not signed yet, and its key is not here. "
            "Try again once that log's recorder has run."
        )
    cosigned = [
        claim for claim in cosigned_checkpoints(store, log) if records[0].seq < claim.size <= last.size
    ]
    checkpoints = sorted([*cosigned, last], key=lambda claim: claim.size)
    given = [claim for claim in earlier if claim.checkpoint.origin == log.origin]
    if beyond := [claim for claim in given if claim.size > last.size]:
        raise BadInput(
            f"{beyond[0].source} covers more records than the log. Run `flight-recorder verify` with it."
        )
    stated = describe(store, log, runs_of(stored.seq for stored in records), last.size, {"run": run})
    sizes = sorted({claim.size for claim in [*cosigned, *given]})
    skipped = [part for stretch in stated.skipped for part in _cut(tree, stretch, sizes)]
    yield format_range(msgspec.structs.replace(stated, skipped=skipped))
    for stored in records:
        while checkpoints[0].size <= stored.seq:
            yield format_checkpoint(str(checkpoints.pop(0).note))
        yield record_line(stored)
    yield from (format_checkpoint(str(claim.note)) for claim in checkpoints)


def _cut(tree: StoredTree, stretch: Stretch, sizes: list[int]) -> list[Stretch]:
    """A verifier can compute the root only where a stretch ends."""
    inside = [size for size in sizes if stretch.start < size < stretch.end]
    if not inside:
        return [stretch]
    return [
        Stretch(start, end, [format_hash(tree.subtree(*node)) for node in covering_nodes(start, end)])
        for start, end in pairwise([stretch.start, *inside, stretch.end])
    ]


def _is_pruned(store: Store, seal: Record) -> bool:
    firsts = [(Log.named(ranges.log), ranges.bounds[0]) for ranges in seal.manifest.fed_by if ranges.bounds]
    return any((block := store.records.block_at(*first)) and block.pruned for first in firsts)


class BundleCheck:
    """What a bundle promises beyond an export: one run, with every record that its manifests name."""

    def __init__(self, header: BundleHeader, findings: Findings) -> None:
        self._header = header
        self._findings = findings
        self._hashes: dict[tuple[str, int], bytes] = {}
        self._seals: list[tuple[str, Record]] = []
        self._names_run = False

    def observe(self, origin: str, record: Record, digest: bytes) -> None:
        self._hashes[origin, record.seq] = digest
        self._names_run |= self._header.run == (record.run or trace_run_name(record.trace_id))
        if record.run not in ("", self._header.run):
            reason = (
                f"record {record.seq} is of the run {record.run}, but the bundle names {self._header.run}"
            )
            self._findings.add(Problem(record.seq, reason, "field", origin))
        if record.kind == KIND_MANIFEST:
            self._seals.append((origin, record))

    def finish(self) -> None:
        if self._findings.problems:
            return
        if not self._names_run:
            self._findings.add(Problem(None, f"no record here is of the run {self._header.run}", "field"))
        for origin, record in self._seals:
            self._check_seal(origin, record)
        if self._header.pruned:
            self._findings.warnings.append("The bundle says that the run's earlier records were pruned.")

    def _check_seal(self, origin: str, record: Record) -> None:
        hashes = []
        for ranges in record.manifest.fed_by:
            for seq in (seq for start, end in ranges_of(ranges.bounds) for seq in range(start, end)):
                if (ranges.log, seq) not in self._hashes:
                    if not self._header.pruned:
                        reason = f"record {seq} fed the run's manifest, but was left out of the bundle"
                        self._findings.add(Problem(seq, reason, "missing", ranges.log))
                    return
                hashes.append(self._hashes[ranges.log, seq])
        if not matches(record.manifest, hashes):
            reason = "the run's manifest does not match the records that fed it"
            self._findings.add(Problem(record.seq, reason, "manifest", origin))
