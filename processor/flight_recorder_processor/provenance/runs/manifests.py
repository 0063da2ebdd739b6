"""A run's reads, aggregated: one entry for each resource and version, as of a cut-off."""

from collections.abc import Hashable, Iterable
from hashlib import sha256

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_processor.provenance.answers import Entry, Gap, Manifest, Range
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.context import context_before
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.provenance.runs.gap_scopes import scope_name
from flight_recorder_processor.provenance.runs.gaps import PRUNED, ManifestGap
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.ranges import merge_ranges
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access
from flight_recorder_proto.vocabulary.gap_scopes import GapScope
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id, parse_manifest_id
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITY_NAMES

_ORIGINS: dict[int, str] = {record_pb2.ORIGIN_OBSERVED: "observed", record_pb2.ORIGIN_DECLARED: "declared"}
_MODIFIED: dict[int, bool] = {Access.WORK_TREE_CLEAN: False, Access.WORK_TREE_MODIFIED: True}


def find_manifest(snapshot: Snapshot, run_or_id: str, owner: str | None = None) -> Manifest:
    """Of a whole run, or as of the cut-off in an `rm_` id. Raises NotFound and BadInput."""
    catalog = RunCatalog(snapshot)
    named = parse_manifest_id(run_or_id)
    if named and not catalog.runs_named(run_or_id):
        return manifest_of(catalog, catalog.only_run(named.run, owner), named.cutoff_unix_nano)
    run = catalog.only_run(run_or_id, owner)
    return manifest_of(catalog, run, run.cutoff)


def sealed_manifest(snapshot: Snapshot, seal: Stored) -> Manifest:
    """What a `manifest` record sealed, whatever has arrived since."""
    named = parse_manifest_id(seal.record.read_manifest)
    if named is None:
        raise BadInput(f"Record {seal.seq} does not seal a manifest.")
    catalog = RunCatalog(snapshot)
    fed_by = catalog.load(_sealed_refs(snapshot, seal))
    run = catalog.run(RunKey(seal.record.owner, seal.record.run))
    feeding = {stored.ref for stored in (*run.feeding, *fed_by)}
    context = [
        stored
        for stored in run.records
        if stored.record.time_unix_nano <= seal.record.time_unix_nano and stored.ref not in feeding
    ]
    as_sealed = RecordedRun(run.key, [*fed_by, *context], run.pruned_until)
    manifest = manifest_of(catalog, as_sealed, named.cutoff_unix_nano)
    if len(fed_by) < seal.record.manifest.records:
        manifest.gaps.append(Gap(PRUNED, "some of the sealed records are gone", manifest.as_of))
    elif seal.record.manifest.complete:
        manifest.gaps = []
    elif not manifest.gaps:
        manifest.gaps.append(Gap("unfinished", "facts were still missing when it was sealed", manifest.as_of))
    manifest.complete, manifest.seal = not manifest.gaps, record_id(seal)
    return manifest


def manifest_of(catalog: RunCatalog, run: RecordedRun, cutoff: int) -> Manifest:
    deadlines = _deadlines(run, cutoff)
    gaps = run.gaps_before(cutoff)
    seal = current_seal(run) if cutoff >= run.cutoff else None
    return Manifest(
        scoped_to=catalog.scoped_to,
        id=format_manifest_id(run.key.name, cutoff),
        run=run.key.name,
        owner=run.key.owner,
        as_of=format_time(cutoff),
        complete=not gaps,
        gaps=_describe_gaps(gaps, run.started),
        entries=[_entry(reads, deadlines) for reads in group_versions(run.reads_before(cutoff))],
        seal=record_id(seal) if seal else None,
        context=context_before(run, cutoff),
    )


def group_versions(reads: Iterable[RecordedRead]) -> list[list[RecordedRead]]:
    groups: dict[Hashable, list[RecordedRead]] = {}
    for read in reads:
        groups.setdefault(version_of(read.access), []).append(read)
    return list(groups.values())


def version_of(access: Access) -> Hashable:
    version = access.sha256 or (access.result_sha256, access.result_digest.hmac)
    return access.repo, access.path, access.identity.hmac, version


def records_hash(records: Iterable[Stored]) -> bytes:
    return sha256(b"".join(sorted([leaf_hash(stored.raw) for stored in records]))).digest()


def current_seal(run: RecordedRun) -> Stored | None:
    """The run's latest seal, unless later records have outdated it."""
    if not run.seals:
        return None
    seal = run.seals[-1].record.manifest
    is_current = seal.complete == (not run.gaps) and seal.records_sha256 == records_hash(run.feeding)
    return run.seals[-1] if is_current else None


def _sealed_refs(snapshot: Snapshot, seal: Stored) -> list[Ref]:
    logs = {log.origin: log for log in snapshot.logs}
    return [
        Ref(log, seq)
        for ranges in seal.record.manifest.fed_by
        if (log := logs.get(ranges.log))
        for start, end in zip(ranges.bounds[::2], ranges.bounds[1::2], strict=False)
        for seq in range(start, min(end, snapshot.sizes[log]))
    ]


def _deadlines(run: RecordedRun, cutoff: int) -> list[tuple[int, int]]:
    """Each a cut-off, and the recorder's time by which the reads before it should have arrived."""
    seals = [(seal.record.end_time_unix_nano, seal.record.time_unix_nano) for seal in run.seals]
    if cutoff >= run.cutoff:
        return seals
    manifest_id = format_manifest_id(run.key.name, cutoff)
    naming = [stored for stored in run.records if stored.record.read_manifest == manifest_id]
    naming += [change.stored for change in run.changes if change.cutoff == cutoff]
    return [(cutoff, min(stored.record.time_unix_nano for stored in naming))] if naming else seals


def _describe_gaps(gaps: list[ManifestGap], started: int) -> list[Gap]:
    first_times: dict[tuple[str, str, GapScope], int] = {}
    for gap in gaps:
        first_times.setdefault((gap.reason, gap.detail, gap.scope), gap.time or started)
    return [
        Gap(reason, detail, format_time(time), scope_name(scope), scope.within or None, scope.folder or None)
        for (reason, detail, scope), time in first_times.items()
    ]


def _times_read(accesses: list[Access]) -> int:
    """A read that a command line foretold is reported again if the call's result shows it."""
    shown = sum(access.count or 1 for access in accesses if access.shown)
    guessed = sum(each.count or 1 for each in accesses if each.origin == ORIGIN_INFERRED and not each.shown)
    return sum(access.count or 1 for access in accesses) - min(shown, guessed)


def _entry(reads: list[RecordedRead], deadlines: list[tuple[int, int]]) -> Entry:
    accesses = [read.access for read in reads]
    best = max(accesses, key=lambda access: access.origin)
    arrival = min(read.stored.record.time_unix_nano for read in reads)
    ranges = [
        Range("byte" if part.unit else "line", part.start, part.end if part.HasField("end") else None)
        for part in merge_ranges(*(access.ranges for access in accesses))
    ]
    return Entry(
        path=best.path,
        repo=best.repo or None,
        commit=best.commit or None,
        modified=_MODIFIED.get(best.work_tree),
        ranges=ranges or None,
        sha256=format_hash(best.sha256),
        result_sha256=format_hash(next((each.result_sha256 for each in accesses if each.result_sha256), b"")),
        result_digest=f"hmac:{best.result_digest.hmac.hex()}" if best.result_digest.hmac else None,
        origin=_ORIGINS.get(best.origin, "inferred"),
        external=any(access.external for access in accesses),
        sensitivity=SENSITIVITY_NAMES.get(max(access.sensitivity for access in accesses)),
        first_read=format_time(reads[0].time),
        count=_times_read(accesses),
        late=any(reads[0].time < cutoff and arrival > due for cutoff, due in deadlines),
        unhashed=best.unhashed or None,
        shown=any(access.shown for access in accesses),
        record=record_id(reads[0].stored),
    )
