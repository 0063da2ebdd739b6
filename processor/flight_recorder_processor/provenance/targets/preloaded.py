"""The runs of a process that read a target at start-up, where nobody can tell whether a model saw it."""

from collections.abc import Collection, Iterator

from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.targets.sources import SourceSelector
from flight_recorder_processor.records import index_terms

PRELOADED = "preloaded"
MAX_PRELOADED_RUNS = 50


def runs_that_preloaded(
    catalog: RunCatalog, sources: list[SourceSelector], since: int, listed: Collection[RunKey]
) -> tuple[list[Unknown], bool]:
    """The latest that are not `listed` already, and whether there are more."""
    unknown: dict[RunKey, Unknown] = {}
    for preload_id, path in _preloads_with(catalog, sources):
        for run in catalog.runs_at(catalog.snapshot.refs(index_terms.preload_term(preload_id))[::-1]):
            if run.key in listed or run.key in unknown or run.cutoff <= since:
                continue
            if len(unknown) == MAX_PRELOADED_RUNS:
                return list(unknown.values()), True
            detail = f"its process had read {path}, which a model may have been sent"
            unknown[run.key] = Unknown(run.key.name, PRELOADED, detail, run.key.owner)
    return list(unknown.values()), False


def _preloads_with(catalog: RunCatalog, sources: list[SourceSelector]) -> Iterator[tuple[bytes, str]]:
    for source in sources:
        refs = {
            ref
            for prefix in source.prefixes
            for _, found in catalog.snapshot.terms(
                index_terms.PRELOADED_FILE + prefix, containing=source.containing
            )
            for ref in found
        }
        for ref in sorted(refs, reverse=True):
            for preload in (each for stored in catalog.load([ref]) for each in stored.record.preloads):
                if path := next((file.path for file in preload.files if source.matches(file)), None):
                    yield preload.id, path
