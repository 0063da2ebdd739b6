"""The run behind each line of a file, and the lines that given writes have left in files."""

from collections import defaultdict

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import Blame, BlamedLine, HeldLines, Holdings, LineWriter
from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.influence.hiding_gaps import Hideable, hiding_runs
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.summaries import run_id
from flight_recorder_processor.provenance.influence.taint import taint_and_flags
from flight_recorder_processor.provenance.questions import BlameQuestion, HoldingQuestion
from flight_recorder_processor.provenance.runs.describe import actor_fields, describe_write, record_id
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.targets.lines.claims import latest_write_before
from flight_recorder_processor.provenance.targets.lines.matching import PresentLines
from flight_recorder_processor.provenance.targets.lines.origins import LineOrigins, lines_left, telling
from flight_recorder_processor.provenance.targets.lines.search import NO_KEY
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_proto.lines.hashing import split_hashes
from flight_recorder_proto.record_pb2 import Access


def blame(snapshot: Snapshot, question: BlameQuestion, digest_key: DigestKey | None) -> Blame:
    """Reads no file and starts no program."""
    with open_index(snapshot) as index:
        return _blame(index, question, digest_key)


def _blame(index: RunIndex, question: BlameQuestion, digest_key: DigestKey | None) -> Blame:
    file, until = question.file, latest_write_before(question.committed)
    origins = LineOrigins(index.catalog, digest_key)
    search = origins.search(file, until)
    authors = search.authors()
    answer = Blame(scoped_to=index.catalog.scoped_to, path=file.place.path, lines=[], writers=[])
    positions: dict[int, int] = {}
    for number in (line.number for line in (file.lines.lines if file.lines else ()) if line.is_asked):
        if (author := authors.get(number)) is None:
            answer.lines.append(BlamedLine(line=number))
            continue
        run, written = author.write
        if (position := positions.setdefault(id(written), len(positions))) == len(answer.writers):
            answer.writers.append(_writer(index, author.write))
        answer.lines.append(
            BlamedLine(
                line=number,
                run=run.key.name,
                evidence=author.evidence,
                seq=written.stored.seq,
                writer=position,
            )
        )
    origins.note_rivals(authors.values())
    has_more = False
    if left := lines_left(file, authors):
        is_all_gone = (
            not authors and file.lines is not None and all(line.is_asked for line in file.lines.lines)
        )
        origins.note(search.possible_writers(telling(left) or left, 0, any_write=is_all_gone))
        hidden = Hideable([Sought.at(file.place)], is_write=True, until=until)
        hiding = hiding_runs(index, hidden, set(map(run_id, origins.unknown)))
        answer.unknown, has_more = hiding.unknown, hiding.is_cut
    answer.unknown[:0], is_cut = origins.listed()
    answer.cut = ["unknown"] * (is_cut or has_more)
    answer.complete = not answer.unknown and not answer.cut
    answer.notes = [NO_KEY] * (digest_key is None)
    return answer


def _writer(index: RunIndex, write: RunWrite) -> LineWriter:
    run, written = write
    taint, flags = taint_and_flags(index, run, written.cutoff)
    actor = actor_fields(index.catalog, run, written.stored)
    return LineWriter(**actor, taint=taint, flags=flags, write=describe_write(run, written))


def find_holdings(snapshot: Snapshot, question: HoldingQuestion, digest_key: DigestKey | None) -> Holdings:
    """A write's lines count even where another write has the better claim to them."""
    answer = Holdings(scoped_to=snapshot.caller.owner if snapshot.scoped else None, held=[], compared=[])
    if digest_key is None:
        return answer
    logs = {log.origin: log for log in snapshot.logs}
    refs = sorted({Ref(logs[log], seq) for log, seq in question.records if log in logs})
    records = {stored.ref: stored for stored in snapshot.load(refs)}
    hunks: list[tuple[Stored, Access, bytes]] = []
    holding = defaultdict(list)
    for ref, added, commitment in snapshot.line_hashes(list(records)):
        stored = records[ref]
        for lines in added if commitment == stored.record.erasable_commitment else ():
            access = stored.record.writes[lines.write]
            answer.compared += [(record_id(stored), access.path)] * (not lines.maybe_more)
            for hunk in lines.hunks:
                for digest in split_hashes(hunk):
                    holding[digest].append(len(hunks))
                hunks.append((stored, access, hunk))
    for position, file in enumerate(question.files if hunks else ()):
        snapshot.budget.hold()
        if file.lines is None:
            continue
        present = PresentLines(file.lines.lines, digest_key)
        places = [PlaceMatcher(place) for place in (file.place, *file.lines.earlier)]
        held: dict[tuple[Ref, str], set[int]] = defaultdict(set)
        for candidate in {each for digest in present.anchors for each in holding.get(digest, ())}:
            stored, access, hunk = hunks[candidate]
            for match in present.matches(hunk):
                if match.is_block or any(place.fit(access) for place in places):
                    held[stored.ref, access.path].update(line.number for line in match.added if line.is_asked)
        answer.held += [
            HeldLines(position, record_id(records[ref]), path, sorted(numbers))
            for (ref, path), numbers in sorted(held.items())
            if numbers
        ]
    return answer
