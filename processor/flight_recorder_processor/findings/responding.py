"""Records what people decide: that a source is suspect, or that a run or a version is sound."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from flight_recorder_processor.base.callers import OPERATOR, Caller
from flight_recorder_processor.base.errors import BadInput, NotFound, Refused
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.findings.requests import ReviewRequest, SuspectRequest
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.provenance import finding_answers as answers
from flight_recorder_processor.provenance.influence.index import IndexHead, open_index, read_head
from flight_recorder_processor.provenance.queries.suspects import (
    describe_review,
    describe_suspect,
    runs_reached,
    suspect_id,
)
from flight_recorder_processor.provenance.questions import QuestionType
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.responses import Responses, reviewed_by
from flight_recorder_processor.provenance.targets.people import recorded_owner
from flight_recorder_processor.provenance.targets.sources import names_a_hash, patterns_of
from flight_recorder_processor.provenance.targets.spelling import hash_named
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.privacy.masking import mask_identifier, mask_text
from flight_recorder_proto.record_pb2 import (
    KIND_REVIEW,
    KIND_SUSPECT,
    Erasable,
    Record,
    SourcePattern,
    Suspect,
)
from flight_recorder_proto.resources import is_url

_Answer = TypeVar("_Answer")

# Each takes its place in the order from those before it.
_ONE_AT_A_TIME = threading.Lock()
# With a longer backlog, the answer does not wait for the run index.
_MOST_RECORDS_WAITED_FOR = 50_000


def add_suspect(recorder: Recorder, caller: Caller, request: SuspectRequest) -> answers.Suspects:
    """The runs that it has reached have their findings when this returns. Raises RecorderError."""
    with _ONE_AT_A_TIME:
        act = _Response(recorder, caller, request.by)
        patterns = act.patterns(request)
        if not patterns:
            raise NotFound(f"No recorded hash starts with {request.target}. Give all 64 digits.")
        stored = next(_with_patterns(act.responses, patterns), None)
        notes = ["It was a suspect already. To mark it anew, remove it first."] if stored else []
        suspect = Suspect(marked_unix_nano=act.time, target=act.masked(request.target), patterns=patterns)
        stored = stored or act.append(Record(kind=KIND_SUSPECT, suspect=suspect), request.reason)
    runs = _reach_of(recorder, stored)
    if runs == 0:
        notes.append("No run has read it so far. If one should have, `impact` shows near matches.")
    return answers.Suspects(suspects=[describe_suspect(Snapshot(recorder.store), stored, runs)], notes=notes)


def standing_suspect(recorder: Recorder, snapshot: Snapshot, request: SuspectRequest) -> str | None:
    """The id of the suspect that marking this would repeat, however it was spelled."""
    naming = _Naming(recorder, snapshot)
    stored = next(_with_patterns(naming.responses, naming.patterns(request)), None)
    return suspect_id(stored.record.suspect.marked_unix_nano) if stored else None


def remove_suspect(recorder: Recorder, caller: Caller, request: SuspectRequest) -> answers.Suspects:
    """The target is what was marked, or the suspect's id. Raises RecorderError."""
    _raise_what_is_due(recorder)
    with _ONE_AT_A_TIME:
        act = _Response(recorder, caller, request.by)
        standing = act.responses.suspects
        found = [stored for time, stored in standing.items() if suspect_id(time) == request.target.strip()]
        found = found or list(_with_patterns(act.responses, act.patterns(request)))
        # Pages that differ only in a masked part have one target, so this must be it as it is listed.
        found = found or [each for each in standing.values() if each.record.suspect.target == request.target]
        if not found:
            raise NotFound(f"{request.target} is not a suspect. `flight-recorder suspect list` shows them.")
        if len({tuple(_serialised(stored.record.suspect.patterns[:])) for stored in found}) > 1:
            ids = ", ".join(suspect_id(stored.record.suspect.marked_unix_nano) for stored in found)
            raise BadInput(f"Several suspects are listed as {request.target}. Give one of these ids: {ids}.")
        for marked in (stored.record.suspect for stored in found):
            removal = Suspect(marked_unix_nano=marked.marked_unix_nano, target=marked.target, removed=True)
            act.append(Record(kind=KIND_SUSPECT, suspect=removal), request.reason)
    return answers.Suspects(suspects=[describe_suspect(act.catalog.snapshot, each, None) for each in found])


def review(recorder: Recorder, caller: Caller, request: ReviewRequest) -> answers.Review:
    """Raises RecorderError."""
    # Or a quick review would leave no trace of what it closed.
    _raise_what_is_due(recorder)
    with _ONE_AT_A_TIME:
        act = _Response(recorder, caller, request.by)
        record = _subject_of(act, request)
        if request.withdraw:
            record = _standing_review(act.responses, record, request.target)
        record.review.made_unix_nano, record.review.withdrawn = act.time, request.withdraw
        return describe_review(act.catalog.snapshot, act.append(record, request.note))


@dataclass(frozen=True)
class Response(Generic[QuestionType, _Answer]):
    """As a `Query`, for what changes the log."""

    path: str
    request_type: type[QuestionType]
    answer_type: type[_Answer]
    make: Callable[[Recorder, Caller, QuestionType], _Answer]


ADD_SUSPECT = Response("/api/v1/suspects", SuspectRequest, answers.Suspects, add_suspect)
REMOVE_SUSPECT = Response("/api/v1/suspects/remove", SuspectRequest, answers.Suspects, remove_suspect)
REVIEW = Response("/api/v1/reviews", ReviewRequest, answers.Review, review)
RESPONSES: list[Response[Any, Any]] = [ADD_SUSPECT, REMOVE_SUSPECT, REVIEW]


def respond_as_operator(recorder: Recorder, path: str, request: dict[str, Any]) -> Any:
    """For the control channel."""
    response = next(each for each in RESPONSES if each.path == path)
    answer = response.make(recorder, OPERATOR, msgspec.convert(request, response.request_type))
    return msgspec.to_builtins(answer)


class _Naming:
    """A target as the log would hold it."""

    def __init__(self, recorder: Recorder, snapshot: Snapshot) -> None:
        self.recorder, self.catalog = recorder, RunCatalog(snapshot)
        self.responses = self.catalog.responses
        self._privacy = Privacy(recorder.config.privacy, recorder.digest_key)

    def masked(self, name: str) -> str:
        name = name.strip()
        return self._privacy.location(name) if _has_query(name) else self._privacy.path(name)

    def patterns(self, request: SuspectRequest) -> list[SourcePattern]:
        """Without those that spell out what the log masks, and so would fit no new read."""
        kept = {}
        for pattern in patterns_of(self.catalog, request.target, request.place, self.recorder.digest_key):
            name = pattern.name
            if is_url(name) and _has_query(name):
                name = pattern.name = self._privacy.path(name)
            mask = mask_text if name.startswith(("http://", "https://")) else mask_identifier
            if mask(name) == name and (is_url(name) or not _has_query(name) or self.masked(name) == name):
                kept[pattern.SerializeToString()] = pattern
        return [kept[key] for key in sorted(kept)]


class _Response(_Naming):
    def __init__(self, recorder: Recorder, caller: Caller, login: str | None) -> None:
        if not caller.may_respond:
            raise Refused(f"This needs a token with the role respond, and this one has {caller.role}.")
        super().__init__(recorder, Snapshot(recorder.store))
        self._caller, self._who = caller, caller.token or login or ""
        self.time = max(recorder.writer.clock(), self.responses.latest + 1)

    def append(self, record: Record, why: str | None) -> Stored:
        """In a block of its own, which a prune can then keep."""
        text = Erasable(summary=self._privacy.prose(why or ""))
        record.provenance.principal = self._privacy.person(self._who, text)
        owner = record.owner or self._caller.owner
        record.ClearField("owner")
        entry = NewRecord(record.SerializeToString(), owner, text if text.ByteSize() else None)
        [receipt] = self.recorder.writer.append([entry], self._caller)
        return Snapshot(self.recorder.store).load([Ref(self.recorder.writer.log, receipt.seq)])[0]


def _has_query(name: str) -> bool:
    return "=" in name.partition("?")[2]


def _serialised(patterns: list[SourcePattern]) -> list[bytes]:
    return [pattern.SerializeToString() for pattern in patterns]


def _with_patterns(responses: Responses, patterns: list[SourcePattern]) -> Iterator[Stored]:
    return (each for each in responses.suspects.values() if each.record.suspect.patterns == patterns)


def _raise_what_is_due(recorder: Recorder) -> bool:
    """Returns False if the run index is too far behind to wait for."""
    head = read_head(recorder.store.summaries)[1] or IndexHead()
    sizes = Snapshot(recorder.store).sizes
    if sum(sizes.values()) - sum(head.covered.values()) > _MOST_RECORDS_WAITED_FOR:
        return False
    raising_summariser(recorder).catch_up(sizes)
    return True


def _reach_of(recorder: Recorder, suspect: Stored) -> int | None:
    if not _raise_what_is_due(recorder):
        return None
    with open_index(Snapshot(recorder.store)) as index:
        return runs_reached(index, suspect.record.suspect.marked_unix_nano)


def _subject_of(act: _Response, request: ReviewRequest) -> Record:
    record, catalog, target = Record(kind=KIND_REVIEW), act.catalog, request.target
    if names_a_hash(target):
        if (digest := hash_named(catalog, target)) is None:
            raise NotFound(f"No recorded hash starts with {target}. Give all 64 digits.")
        record.review.sha256 = digest
    elif request.sha256:
        if catalog.runs_named(target):
            raise BadInput(f"{target} is both a run and a file here. Write ./{target} for the file.")
        record.review.sha256 = bytes.fromhex(request.sha256)
        record.review.path = act.masked(request.path or target)
    elif catalog.runs_named(target):
        run = catalog.only_run(
            target, recorded_owner(catalog.snapshot, request.owner, act.recorder.digest_key)
        )
        record.owner, record.run, record.review.until_unix_nano = run.key.owner, run.key.name, run.cutoff
    else:
        raise NotFound(
            f"{target} is neither a run nor a file here. "
            "For a memory or a file elsewhere, give its sha256:HEX, which `explain` shows."
        )
    return record


def _standing_review(responses: Responses, asked: Record, target: str) -> Record:
    """A file may have changed since its review, and its path then stands for the version reviewed last."""
    if reviewed_by(asked) in responses.reviews:
        return asked
    reviews = [each.record.review for each in responses.reviews.values()]
    if earlier := [each for each in reviews if each.path and each.path == asked.review.path]:
        asked.review.sha256 = max(earlier, key=lambda each: each.made_unix_nano).sha256
        return asked
    raise NotFound(f"{target} has no review to withdraw.")
