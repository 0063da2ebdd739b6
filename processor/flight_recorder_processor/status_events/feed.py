"""Reads status events, for the HTTP routes and the console."""

import json
import struct
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import msgspec

from flight_recorder_processor.base.errors import BadInput, NotFound, Refused
from flight_recorder_processor.base.times import format_time, parse_time
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.records.status_terms import (
    FEED,
    POSITION,
    filterable_values,
    id_term,
    mark,
    position,
)
from flight_recorder_processor.status_events.names import keyed_name
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.privacy.status_masking import MaskingFailed
from flight_recorder_proto.record_pb2 import KIND_STATUS, Erasable
from flight_recorder_proto.status_events import PEOPLE, mask_name

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
FIELD_FILTERS = ("source", "event_type", "severity", "agent", *PEOPLE, "task_id", "run", "tag", "owner")

_PARAMETERS = (*FIELD_FILTERS, "since", "until", "q", "limit", "cursor")
_ALIASES = {"text": "q", "tags": "tag"}
_LAST_TIME = 2**64 - 1
_BATCH = 128


class StatusEvent(msgspec.Struct, frozen=True):
    id: str
    time: str
    sent_time: str | None
    source: str
    event_type: str
    severity: str
    agent: str | None
    actor: str | None
    on_behalf_of: str | None
    task_id: str | None
    run: str | None
    tags: list[str]
    summary: str | None
    metadata: dict[str, Any] | None
    erasable: Literal["kept", "hidden", "absent"]
    """Of the summary and metadata: `hidden` is another owner's; `absent` was erased or never kept."""
    owner: str
    token: str
    log: str
    seq: int
    hash: str


class EventPage(msgspec.Struct, frozen=True):
    events: list[StatusEvent]
    next_cursor: str | None
    scoped_to: str | None


@dataclass
class _Query:
    values: list[tuple[str, set[str]]] = field(default_factory=list)
    """For each filter, its field and the ways the chain may spell its value."""
    text: str = ""
    low: bytes = FEED
    high: bytes = FEED + b"\xff" * POSITION.size
    limit: int = DEFAULT_LIMIT


def find_events(snapshot: Snapshot, key: DigestKey, parameters: Iterable[tuple[str, str]]) -> EventPage:
    """Newest first. `parameters` are those of `GET /events`; empty ones are ignored. Raises BadInput."""
    query = _parse(parameters, key)
    if snapshot.scoped:
        # Only to skip others' events unread: it is the snapshot that hides them.
        query.values.append(("owner", {snapshot.caller.owner}))
    found = list(islice(_with_text(snapshot, _matching(snapshot, query), query.text), query.limit + 1))
    page = found[: query.limit]
    cursor = position(page[-1][0].record).hex() if len(found) > len(page) else None
    return EventPage([_describe(snapshot, *pair) for pair in page], cursor, scoped_to(snapshot))


def scoped_to(snapshot: Snapshot) -> str | None:
    return snapshot.caller.owner if snapshot.scoped else None


def get_event(snapshot: Snapshot, event_id: str) -> StatusEvent:
    return _describe(snapshot, *_by_id(snapshot, event_id))


def get_payload(snapshot: Snapshot, event_id: str) -> str:
    """The masked payload, as JSON."""
    stored, erasable = _by_id(snapshot, event_id)
    if erasable is not None:
        return erasable.payload_json
    if stored.record.owner != snapshot.caller.owner:
        raise Refused("This event is another owner's, and only they can read its payload.")
    raise NotFound("This event's payload was erased, or the erasable tier was off when it arrived.")


def _by_id(snapshot: Snapshot, event_id: str) -> tuple[Stored, Erasable | None]:
    for stored in snapshot.find(id_term(event_id)):
        if stored.record.kind == KIND_STATUS and stored.record.status.id == event_id:
            return stored, snapshot.erasable([stored]).get(stored.ref)
    raise NotFound("No event has that id." + " This token sees only its owner's events." * snapshot.scoped)


def _parse(parameters: Iterable[tuple[str, str]], key: DigestKey) -> _Query:
    query, now = _Query(), time.time_ns()
    for given, value in parameters:
        name, value = _ALIASES.get(given, given), value.strip()
        if name not in _PARAMETERS:
            raise BadInput(f"Events have no filter {given[:64]!r}. There are {', '.join(_PARAMETERS)}.")
        if not value:
            continue
        if name in FIELD_FILTERS:
            query.values.append((name, _spellings(name, value, key)))
        elif name == "q":
            query.text = _folded(value)
        elif name == "limit":
            if not (value.isdecimal() and len(value) < 9 and 0 < int(value) <= MAX_LIMIT):
                raise BadInput(f"limit must be a number from 1 to {MAX_LIMIT}.")
            query.limit = int(value)
        elif name == "cursor":
            query.high = min(query.high, FEED + _cursor(value))
        elif name == "since":
            query.low = _feed_at(value, now)
        else:
            query.high = min(query.high, _feed_at(value, now))
    return query


def _spellings(name: str, value: str, key: DigestKey) -> set[str]:
    """A filter's value may be as the sender had it, or as an answer showed it."""
    spellings = {value}
    with suppress(MaskingFailed):
        spellings.add(keyed_name(key, mask_name(name, value)))
    if name in (*PEOPLE, "owner"):
        spellings |= set(map(key.pseudonym, spellings))
    return spellings


def _feed_at(moment: str, now: int) -> bytes:
    # An unescaped `+01:00` arrives as ` 01:00`.
    moment = moment.replace(" ", "+") if "T" in moment.upper() else moment
    return FEED + POSITION.pack(min(parse_time(moment, now), _LAST_TIME), 0, 0)


def _cursor(text: str) -> bytes:
    try:
        return POSITION.pack(*POSITION.unpack(bytes.fromhex(text)))
    except (ValueError, struct.error):
        raise BadInput("cursor must be the next_cursor of an earlier page.") from None


def _matching(snapshot: Snapshot, query: _Query) -> Iterator[Stored]:
    marks = [[mark(name, value) for value in spellings] for name, spellings in query.values]
    first = next((choices[0] for choices in marks if len(choices) == 1), b"")
    for term, refs in snapshot.terms(query.low, query.high, descending=True, containing=first):
        if all(any(choice in term for choice in choices) for choices in marks):
            for stored in snapshot.load(refs):
                values = set(filterable_values(stored.record))
                if all(any((name, value) in values for value in ways) for name, ways in query.values):
                    yield stored


def _with_text(
    snapshot: Snapshot, records: Iterator[Stored], text: str
) -> Iterator[tuple[Stored, Erasable | None]]:
    while batch := list(islice(records, _BATCH)):
        kept = snapshot.erasable(batch)
        for stored in batch:
            erasable = kept.get(stored.ref)
            if not text or any(text in _folded(part) for part in _searchable(stored, erasable)):
                yield stored, erasable


def _searchable(stored: Stored, erasable: Erasable | None) -> Iterator[str]:
    yield from (value for name, value in filterable_values(stored.record) if name != "owner")
    if erasable is not None:
        yield erasable.summary
        yield from _texts_in(json.loads(erasable.metadata_json or "{}"))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(inner)
    else:
        yield value if isinstance(value, str) else json.dumps(value)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _describe(snapshot: Snapshot, stored: Stored, erasable: Erasable | None) -> StatusEvent:
    record, status, text = stored.record, stored.record.status, erasable or Erasable()
    names = {name.key: name.value for name in text.names}
    person = record.provenance.on_behalf_of
    is_own = record.owner == snapshot.caller.owner
    return StatusEvent(
        id=status.id,
        time=format_time(record.time_unix_nano),
        sent_time=format_time(record.start_time_unix_nano) if record.start_time_unix_nano else None,
        source=status.source,
        event_type=status.event_type,
        severity=status.severity,
        agent=status.agent or None,
        actor=names.get(status.actor, status.actor) or None,
        on_behalf_of=names.get(person, person) or None,
        task_id=status.task_id or None,
        run=record.run or None,
        tags=list(status.tags),
        summary=text.summary or None,
        metadata=json.loads(text.metadata_json) if text.metadata_json else None,
        erasable="kept" if erasable is not None else "absent" if is_own else "hidden",
        owner=record.owner,
        token=record.source.token,
        log=stored.log.origin,
        seq=stored.seq,
        hash=f"sha256:{stored.hash.hex()}",
    )
