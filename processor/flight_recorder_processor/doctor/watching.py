"""What `doctor` says about work trees that agents could not watch in full."""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.records.index_terms import ACTIVE
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.vocabulary.gap_scopes import LOST_EVENTS, TOO_MANY_FOLDERS

_LATEST_RUNS = 500
_FIXES = {
    LOST_EVENTS: "Raise fs.inotify.max_queued_events with sysctl on the agent's machine, and restart it.",
    TOO_MANY_FOLDERS: (
        "Raise fs.inotify.max_user_watches with sysctl on the agent's machine, to four times the number of "
        "folders, and restart it. A folder that holds a file named CACHEDIR.TAG is left out."
    ),
}


def checks(config: Config, store: Store) -> Iterator[Check]:
    catalog = RunCatalog(Snapshot(store))
    places: dict[str, str] = {}
    for _, refs in islice(catalog.snapshot.terms(ACTIVE, descending=True), _LATEST_RUNS):
        for gap in (gap for run in catalog.runs_at(refs) for gap in run.gaps if gap.detail in _FIXES):
            places.setdefault(gap.detail, gap.scope.within or "its folder")
        catalog.release_if_full()
    for detail, place in places.items():
        yield Check("watching", "warning", f"A recent run found {detail} in {place}.", _FIXES[detail])
