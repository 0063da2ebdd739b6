"""Finds the write behind each asked line of one file."""

from collections.abc import Iterable, Iterator
from itertools import chain

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import LineEvidence, Unknown
from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.questions import FileLines, FileState, HashedLine, Place
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.targets.lines.claims import (
    Claimant,
    LineAuthor,
    LineClaims,
    is_older,
)
from flight_recorder_processor.provenance.targets.lines.fingerprints import writes_adding
from flight_recorder_processor.provenance.targets.lines.matching import (
    MOVED_BYTES,
    PresentLines,
)
from flight_recorder_processor.provenance.targets.lines.stored_hunks import StoredHunks, pages
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, start_of, write_name_prefixes
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.lines.hashing import HASH_BYTES, WITHHELD, split_hashes
from flight_recorder_proto.record_pb2 import KIND_COMMIT, KIND_INTENT, Access, AddedLines

NO_KEY = "The digest key is not here, so no line could be compared."

_MAX_RENAMES = 20
_MEMORY_FOR_A_BYTE = 50
# A recent line is found in the latest pages, for less than it costs to remember all of a file's writes.
_PAGES_IN_TURN = 4
_FEW_LINES = 3


class LineSearch:
    def __init__(
        self, hunks: StoredHunks, key: DigestKey | None, file: FileState, until: int = LAST_ORDINAL
    ) -> None:
        """Only writes that began by `until` count. Without the key, or the file's lines, nothing matches."""
        self._hunks, self._catalog, self._file, self._until = hunks, hunks.catalog, file, until
        self._text = file.lines or FileLines()
        self._catalog.snapshot.budget.hold(
            _MEMORY_FOR_A_BYTE * sum(len(line.hashes) for line in self._text.lines)
        )
        self._present = PresentLines(self._text.lines, key) if key and file.lines else None
        self._places = [PlaceMatcher(place) for place in (file.place, *self._text.earlier)]
        self._claims = LineClaims(self._text.lines, self._write_of)
        self._tried: set[Ref] = set()

    def authors(self) -> dict[int, LineAuthor]:
        """By line number. A line that is left out has no recorded author."""
        if self._present is None or not self._claims.wanted:
            return {}
        self._search_own_writes()
        for _ in range(_MAX_RENAMES):
            if not (self._claims.unclaimed() and self._follow_renames()):
                break
            self._search_own_writes()
        left = self._claims.unclaimed()
        if self._may_hold_block(left):
            names = (name for place in self._text.others for name in PlaceMatcher(place).names)
            recent = self._hunks.recently_holding(self._present.anchors)
            prefixes = write_name_prefixes(names, self._file.place.repos)
            for page in pages([*self._hunks.writing(prefixes, 0, self._until), *recent]):
                self._match([ref for ref in page if ref not in self._tried])
        return self._claims.authors()

    def is_compared(self, written: Written) -> bool:
        """Whether every line that the write added was looked for."""
        record = written.stored.record
        lines = self._stored_lines([written.stored]).get(written.stored.ref, {})
        return any(record.writes[n] == written.access and not each.maybe_more for n, each in lines.items())

    def possible_writers(
        self, left: list[HashedLine], since: int, *, any_write: bool = False
    ) -> Iterator[tuple[RunWrite, str]]:
        """The writes that may account for lines with no author, each with a key of `doubt_about`."""
        own_hashes = self._present.own_hashes if self._present else {}
        by_hash = {own_hashes.get(line.number): line for line in sorted(left, key=_latest_last)}
        numbers = {line.number for line in left}
        concluded, intents = set(), []
        for page in pages(self._own_records(since)):
            records = self._catalog.snapshot.load(page)
            stored_lines = self._stored_lines(records)
            for stored in records:
                record = stored.record
                concluded.add((record.intent.stream, record.intent.counter))
                if record.kind == KIND_INTENT:
                    intents.append(((record.fact_id.stream, record.fact_id.counter), stored.ref))
                    continue
                for number in self._own_writes(stored):
                    lines = stored_lines.get(stored.ref, {}).get(number)
                    reason = self._doubt(stored, lines, by_hash, numbers)
                    if (
                        not reason
                        and any_write
                        and not (left and all(is_older(each, stored) for each in left))
                    ):
                        reason = "edited"
                    if reason and (write := self._hunks.write_of(stored, number)):
                        yield write, reason
        unconcluded = [ref for fact, ref in intents if fact not in concluded]
        for stored in self._catalog.load(unconcluded):
            writes = (self._hunks.write_of(stored, number) for number in self._own_writes(stored))
            yield from ((write, "no_lines") for write in writes if write)

    def _doubt(
        self,
        stored: Stored,
        lines: AddedLines | None,
        left: dict[bytes | None, HashedLine],
        numbers: set[int],
    ) -> str:
        """`left` has the lines with no author by their hashes, and `numbers` has all of theirs."""
        if lines is None or lines.maybe_more or self._present is None:
            return "no_lines"
        added = (digest for hunk in lines.hunks for digest in split_hashes(hunk[HASH_BYTES:-HASH_BYTES]))
        same = {
            each
            for each in added
            if each in left and not (lines.maybe_older and is_older(left[each], stored))
        }
        if same:
            return "no_lines" if same == {WITHHELD} else "same_line"
        changed = (line for hunk in lines.hunks for line in self._present.in_place_of(hunk))
        is_changed = any(line.number in numbers and not is_older(line, stored) for line in changed)
        return "changed_line" if is_changed else ""

    def _write_of(self, by: Claimant) -> RunWrite | None:
        write = self._hunks.write_of(by.stored, by.write)
        if write is None or by.evidence != "moved":
            return write
        run, written = write
        versions = written.access.sha256, bytes.fromhex(self._file.sha256 or "")
        is_copy = any(place.was_read_by(run, written.cutoff, versions) for place in self._places)
        return None if is_copy else write

    def _may_hold_block(self, left: list[HashedLine]) -> bool:
        """One asked line may be part of a block, whose other lines were only sent with it."""
        is_all_asked = all(line.is_asked for line in self._text.lines)
        return bool(left) and (not is_all_asked or sum(line.length for line in left) >= MOVED_BYTES)

    def _search_own_writes(self) -> None:
        is_last = False
        for count, page in enumerate(pages(self._own_records(0))):
            if count == _PAGES_IN_TURN and not is_last and (likely := self._likely_writes()) is not None:
                for some in pages(ref for ref in likely if ref not in self._tried):
                    self._match(some)
                return
            has_matched = self._match(page)
            if is_last:
                return
            # One page more has the calls that began earlier, and were still running.
            is_last = has_matched and self._claims.are_settled()

    def _likely_writes(self) -> list[Ref] | None:
        """All that may have added one of a few lines that no commit dates. None where that cannot be told."""
        assert self._present
        wanted = self._claims.wanted
        if self._until < LAST_ORDINAL or len(wanted) > _FEW_LINES:
            return None
        return writes_adding(self._catalog.snapshot, self._own_prefixes(), self._present.hashes_with(wanted))

    def _own_prefixes(self) -> tuple[bytes, ...]:
        each_place = (write_name_prefixes(place.names, place.repos) for place in self._places)
        return tuple(dict.fromkeys(chain.from_iterable(each_place)))

    def _own_records(self, since: int) -> Iterator[Ref]:
        return self._hunks.writing(self._own_prefixes(), since, self._until)

    def _own_writes(self, stored: Stored) -> list[int]:
        return [
            number
            for number, access in enumerate(stored.record.writes if stored.record.kind != KIND_COMMIT else ())
            if self._is_here(access)
            and access.change != Access.CHANGE_REMOVE
            and not access.moved_by_git
            and access.sha256.hex() not in self._file.before
        ]

    def _is_here(self, access: Access) -> bool:
        return any(place.fit(access) for place in self._places)

    def _follow_renames(self) -> bool:
        """Adds the names from which runs renamed it. Returns whether there were new ones."""
        count = len(self._places)
        names = [name for place in self._places for name in place.names]
        for stored in self._hunks.renaming_to(names, self._until):
            for access in stored.record.writes:
                old = Access(path=access.renamed_from, repo=access.repo)
                if old.path and self._is_here(access) and not self._is_here(old):
                    self._places.append(PlaceMatcher(Place(path=old.path, repos=self._file.place.repos)))
        return len(self._places) > count

    def _match(self, refs: list[Ref]) -> bool:
        assert self._present
        self._tried.update(refs)
        has_matched = False
        for ref, added, commitment in self._catalog.snapshot.line_hashes(refs):
            for lines in added:
                matches = [
                    match
                    for hunk in lines.hunks
                    for match in self._present.matches(hunk)
                    if any(line.number in self._claims.wanted for line in match.added)
                ]
                for stored in self._catalog.load([ref]) if matches else ():
                    if stored.record.erasable_commitment == commitment and (
                        by := self._claimant(stored, lines)
                    ):
                        has_matched = True
                        for match in matches:
                            if by.evidence != "moved" or match.is_block:
                                self._claims.add(by, match)
        return has_matched

    def _claimant(self, stored: Stored, lines: AddedLines) -> Claimant | None:
        access, repos = stored.record.writes[lines.write], self._file.place.repos
        if start_of(stored.record) > self._until or (access.repo and repos and access.repo not in repos):
            return None
        here: LineEvidence = "rewritten" if lines.maybe_older else "lines"
        size = sum(map(len, lines.hunks))
        return Claimant(stored, lines.write, here if self._is_here(access) else "moved", size)

    def _stored_lines(self, records: Iterable[Stored]) -> dict[Ref, dict[int, AddedLines]]:
        """Those that can be compared: they exist, are as the record committed to, and the key is here."""
        expected = {each.ref: each.record.erasable_commitment for each in records if self._present}
        return {
            ref: {lines.write: lines for lines in added}
            for ref, added, commitment in self._catalog.snapshot.line_hashes(list(expected))
            if commitment == expected[ref]
        }


_DOUBTS = {
    "no_lines": "it wrote {}, and not all of its lines can be compared",
    "same_line": "it added the same text to {}, but nothing shows that it is this line",
    "changed_line": "it added text at this place of {}, which has been changed since",
    "edited": "it wrote {}, which was then changed too much to tell what is left of that",
    "same_time": "it wrote {} at the same time, and may have added the line",
}


def doubt_about(write: RunWrite, reason: str) -> Unknown:
    run, written = write
    return Unknown(run.key.name, reason, _DOUBTS[reason].format(written.access.path), run.key.owner)


def _latest_last(line: HashedLine) -> int:
    return line.committed or LAST_ORDINAL
