"""The copies that a forget or a prune cannot delete."""

from typing import Literal

from flight_recorder_processor.export.forwarding.cursors import positions
from flight_recorder_processor.writing.recorder import Recorder


def unreached(recorder: Recorder, act: Literal["forget", "prune"]) -> list[str]:
    config, store = recorder.config, recorder.store
    places = []
    with_values = {settings.label for settings in config.destinations if getattr(settings, "erasable", False)}
    for name in positions(config, store, recorder.writer.log):
        what = "erasable values and records" if name in with_values else "records"
        places.append(f"the {what} that were forwarded to {name}")
    places += [
        "backups, snapshots, exports and bundles made earlier",
        "git trailers, which name a run, its purpose and who it acted for",
        "agents' spool folders, and their own files",
    ]
    if act == "forget":
        places.append("the chain itself: paths, purposes, pseudonyms, and ids that were chained as given")
    if store.shared:
        places.append("PostgreSQL's write-ahead log, its archives and its replicas")
    if store.shared and act == "prune":
        places += [
            "other nodes' logs",
            "the old rows of `blocks`, `claims` and `postings`, until their owner runs VACUUM FULL",
        ]
    return places
