"""What lines add to `explain`: the writes whose lines a change holds, and the runs that may have such."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.questions import FileState, HashedLine
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.targets.lines.claims import LineAuthor
from flight_recorder_processor.provenance.targets.lines.matching import is_distinctive
from flight_recorder_processor.provenance.targets.lines.search import LineSearch, doubt_about
from flight_recorder_processor.provenance.targets.lines.stored_hunks import StoredHunks
from flight_recorder_processor.provenance.targets.origins import Origin
from flight_recorder_processor.records.index_terms import LAST_ORDINAL

MAX_UNKNOWN = 20


@dataclass
class LineOrigins:
    """For the length of one query."""

    catalog: RunCatalog
    key: DigestKey | None
    unknown: dict[RunKey, Unknown] = field(default_factory=dict)
    """One more than MAX_UNKNOWN at most."""

    def __post_init__(self) -> None:
        self._hunks = StoredHunks(self.catalog)

    def search(self, file: FileState, until: int = LAST_ORDINAL) -> LineSearch:
        return LineSearch(self._hunks, self.key, file, until)

    def of_file(
        self, file: FileState, known: list[Origin], until: int, commit: str = "", *, is_explained: bool
    ) -> list[Origin]:
        """Those that `known` lacks. Unless the file `is_explained`, notes who else may be behind it."""
        search = self.search(file, until)
        authors = search.authors()
        left = lines_left(file, authors)
        if file.lines and file.lines.is_from_work_tree:
            since = file.since * SECOND
            authors = {number: each for number, each in authors.items() if each.write[1].cutoff >= since}
        self.note_rivals(authors.values())
        writes = {id(author.write[1]): author.write for author in authors.values()}
        have = {id(each) for origin in known if origin.evidence != "path" for each in origin.writes}
        found = [as_origin(write, commit) for name, write in writes.items() if name not in have]
        if not is_explained and (left or not authors):
            doubts = search.possible_writers(telling(left), file.since * SECOND, any_write=not authors)
            self.note(doubts, {origin.run.key for origin in (*known, *found)})
        return found

    def note_rivals(self, authors: Iterable[LineAuthor]) -> None:
        self.note((write, "same_time") for author in authors for write in author.rivals)

    def note(self, doubts: Iterable[tuple[RunWrite, str]], listed: Container[RunKey] = ()) -> None:
        has_edited = False
        for write, reason in doubts:
            if len(self.unknown) > MAX_UNKNOWN:
                return
            # Of the writes that left no line, only the last can have been edited beyond recognition.
            if write[0].key not in listed and not (has_edited and reason == "edited"):
                self.unknown.setdefault(write[0].key, doubt_about(write, reason))
            has_edited |= reason == "edited"

    def listed(self) -> tuple[list[Unknown], bool]:
        """The runs that may be behind a line, and whether there are more."""
        return list(self.unknown.values())[:MAX_UNKNOWN], len(self.unknown) > MAX_UNKNOWN


def as_origin(write: RunWrite, commit: str = "") -> Origin:
    run, written = write
    return Origin(run, "lines", written.cutoff, written.change, [written], commit)


def lines_left(file: FileState, authors: Container[int]) -> list[HashedLine]:
    """The asked lines with some text and no author."""
    lines = file.lines.lines if file.lines else ()
    return [line for line in lines if line.is_asked and line.hashes and line.number not in authors]


def telling(lines: list[HashedLine]) -> list[HashedLine]:
    """Among many lines, `}` or `else:` is no reason to doubt a run. A withheld line has no length."""
    return [line for line in lines if not line.length or is_distinctive(line._replace(is_unique=True))]
