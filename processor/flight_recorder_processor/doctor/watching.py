"""What `doctor` says about work trees that agents could not watch in full."""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.records.index_terms import GAPPED
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.vocabulary.gap_scopes import LOST_EVENTS, TOO_MANY_FOLDERS

_LATEST_GAPS = 1000
_FIXES = {
    LOST_EVENTS: "Raise fs.inotify.max_queued_events with sysctl on the agent's machine, and restart it.",
    TOO_MANY_FOLDERS: (
        "Raise fs.inotify.max_user_watches with sysctl on the agent's machine, to four times the number of "
        "folders, and restart it. A folder that holds a file named CACHEDIR.TAG is left out."
    ),
}


def checks(config: Config, store: Store) -> Iterator[Check]:
    snapshot = Snapshot(store)
    terms = islice(snapshot.terms(GAPPED, descending=True), _LATEST_GAPS)
    places: dict[str, str] = {}
    for stored in snapshot.load(ref for _, refs in terms for ref in refs):
        for gap in stored.record.gaps:
            if gap.detail in _FIXES:
                places.setdefault(gap.detail, gap.within or "its folder")
    for detail, place in places.items():
        yield Check("watching", "warning", f"A recent run found {detail} in {place}.", _FIXES[detail])
