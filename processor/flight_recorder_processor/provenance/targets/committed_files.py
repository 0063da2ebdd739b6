"""What a commit changed, as its record has it, for when no clone can say."""

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.questions import CommitFacts, FileState, Place
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change
from flight_recorder_processor.provenance.runs.identity import is_trivial
from flight_recorder_processor.provenance.targets.origins import writes_at
from flight_recorder_processor.provenance.targets.places import PlaceMatcher


def facts_on_record(catalog: RunCatalog, commit_id: str, change: Change, max_writes: int) -> CommitFacts:
    """A file's last recorded commit stands in for the parent. With none, all its kept text counts."""
    facts = CommitFacts(id=commit_id, committed=change.cutoff // SECOND)
    for access in (written.access for written in change.writes):
        place = Place(path=access.path, repos=[access.repo] if access.repo else [])
        file = FileState(place=place, sha256=access.sha256.hex() or None, trivial=is_trivial(access.sha256))
        for _, earlier in writes_at(catalog, PlaceMatcher(place), max_writes, 0, change.began)[0]:
            if earlier.change.commit and earlier.access.sha256 not in (b"", access.sha256):
                file.before, file.since = [earlier.access.sha256.hex()], earlier.cutoff // SECOND
                break
        facts.files.append(file)
    return facts
