"""The runs with one entry for a whole folder around a target, as for installed packages or a cache."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import PurePosixPath

from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.questions import Place
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.patterns import term_prefixes
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.provenance.targets.sources import SourceSelector, runs_that_read
from flight_recorder_processor.records.index_terms import write_name_prefixes
from flight_recorder_proto.record_pb2 import Access, SourcePattern
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.vocabulary.gap_scopes import WHOLE_FOLDER

IN_FOLDER = "in_folder"
MAX_FOLDER_RUNS = 50


def readers_around(
    catalog: RunCatalog, place: Place, since: int, listed: Collection[RunKey]
) -> list[Unknown]:
    """The latest that are not `listed` already."""
    folders = _Folders(place)
    source = SourceSelector(term_prefixes([SourcePattern(name=name) for name in folders.names]), folders.fit)
    found = (
        (run, read.access)
        for run in runs_that_read(catalog, source, since)
        if run.key not in listed
        for read in run.reads
        if read.until >= since and folders.fit(read.access)
    )
    return list(islice(_once_each(found, "read"), MAX_FOLDER_RUNS))


def writers_around(catalog: RunCatalog, place: Place) -> list[Unknown]:
    folders = _Folders(place)
    prefixes = write_name_prefixes(folders.names, place.repos, hashed=[False])
    found = ((run, each.access) for run, each in catalog.writes_under(prefixes) if folders.fit(each.access))
    return list(islice(_once_each(found, "changed"), MAX_FOLDER_RUNS))


class _Folders:
    def __init__(self, place: Place) -> None:
        self._matcher = PlaceMatcher(place)
        parents = (PurePosixPath(name).parents[:-1] for name in self._matcher.names if not is_url(name))
        self.names = sorted({str(folder) for each in parents for folder in each})

    def fit(self, access: Access) -> bool:
        is_here = self._matcher.is_in_repository(access.repo) if access.repo else access.path.startswith("/")
        return access.unhashed == WHOLE_FOLDER and access.path in self.names and is_here


def _once_each(found: Iterator[tuple[RecordedRun, Access]], verb: str) -> Iterator[Unknown]:
    seen: set[RunKey] = set()
    for run, access in found:
        if run.key not in seen:
            seen.add(run.key)
            detail = f"it {verb} files under {access.path}/, which are not listed one by one"
            yield Unknown(run.key.name, IN_FOLDER, detail, run.key.owner)
