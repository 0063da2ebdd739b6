"""Retrieval facts, and the hits that an application or an adapter declares. A hit's text is never sent."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple
from urllib.parse import quote

from flight_recorder_client.base.text import as_text, identifier, prose
from flight_recorder_client.calls.plain_data import field_of
from flight_recorder_client.context.remembering import ReadBy, remember
from flight_recorder_client.resources.accesses import Read, Trust, named_access
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.record_pb2 import KIND_RETRIEVAL, Access, Erasable, Origin, Record, Retrieval
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.arguments import is_path_shaped, looks_like_resource
from flight_recorder_proto.tools.search_results import (
    ID_KEYS,
    INNER_KEYS,
    SCORE_KEYS,
)

Operation = Literal["search", "recall", "open"]

OPERATIONS = {
    "search": Retrieval.OPERATION_SEARCH,
    "recall": Retrieval.OPERATION_RECALL,
    "open": Retrieval.OPERATION_OPEN,
}
MAX_LISTED_HITS = 20
MAX_TITLE_LENGTH = 300
MAX_PROSE_ID_LENGTH = 255
_IDS = ("url", "uri", "link", "href", "path", "file_path", "id", "source", *ID_KEYS)
_TEXTS = ("page_content", "text", "content", "document")


class ReportedHit(NamedTuple):
    id: object = ""
    title: object = ""
    score: object = None
    class_name: object = ""
    is_location: bool = False
    """Its id is known to be a path or a URL, whatever it looks like."""
    text: object = ""
    """Only to know it again in a request to a model."""


def as_hit(item: object) -> ReportedHit:
    """From a ReportedHit, an id, a dictionary, a document object or a `(document, score)` pair."""
    if isinstance(item, ReportedHit):
        return item
    if text := as_text(item):
        return ReportedHit(text)
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], float | int):
        return as_hit(item[0])._replace(score=item[1])
    holders = [item]
    for key in INNER_KEYS:
        holders += [inner for holder in holders if (inner := field_of(holder, key)) is not None]

    def first(*keys: str) -> str:
        return next(filter(None, (as_text(field_of(holder, key)) for key in keys for holder in holders)), "")

    scores = (field_of(holder, key) for key in SCORE_KEYS for holder in holders)
    score = next((score for score in scores if score is not None), None)
    # `source` and `key` can as well hold the document itself.
    name = next((name for name in map(first, _IDS) if name and _could_be_id(name)), "")
    return ReportedHit(name, first("title"), score, first("class", "class_name"), text=first(*_TEXTS))


def retrieval_fact(
    operation: Operation,
    *,
    source: object,
    query: object,
    hits: Sequence[ReportedHit] | None,
    origin: Origin,
    trust: Trust,
    scope: object = "",
    class_name: object = "",
) -> tuple[Record, Erasable]:
    """`hits` is None when the call failed or its result is unknown."""
    retrieval = Retrieval(
        operation=OPERATIONS[operation],
        source=identifier(source),
        scope=identifier(scope),
        class_name=identifier(class_name),
        result_count=None if hits is None else len(hits),
    )
    erasable = Erasable(query=prose(query))
    known = [(hit, _hit_access(retrieval, hit, origin, trust)) for hit in hits or () if as_text(hit.id)]
    for hit, access in known[:MAX_LISTED_HITS]:
        shown = access.path if is_url(as_text(hit.id)) else identifier(hit.id)
        retrieval.hits.add(id=shown, score=_score(hit.score), class_name=identifier(hit.class_name))
        erasable.hit_titles.append(prose(hit.title)[:MAX_TITLE_LENGTH])
    record = Record(kind=KIND_RETRIEVAL, retrieval=retrieval, reads=[access for _, access in known])
    if hits is not None and len(known) < len(hits):
        record.reads.append(source_access(retrieval, origin, trust))
    return record, erasable


def remember_hits(record: Record, hits: Sequence[ReportedHit], run: Run) -> None:
    """`record` is the fact of these hits."""
    reads = [Read.of(access) for access in record.reads]
    named = iter(reads)
    for hit in hits:
        read = next(named) if as_text(hit.id) else reads[-1]
        if isinstance(hit.text, str) and hit.text:
            remember(hit.text, [read], ReadBy.recording(run))


def source_access(retrieval: Retrieval, origin: Origin, trust: Trust) -> Access:
    """Stands for what came from a source without an id, so that it still taints the run."""
    access = named_access(_source_uri(retrieval), origin, trust, external=True)
    access.unhashed = "its results have no ids"
    return access


def escape_name(name: str) -> str:
    """For part of an address. A memory's write and its recall must spell it alike."""
    return quote(name, safe="/:@")


def _hit_access(retrieval: Retrieval, hit: ReportedHit, origin: Origin, trust: Trust) -> Access:
    name = as_text(hit.id)
    if not (hit.is_location or _is_resource(name)):
        name = f"{_source_uri(retrieval)}/{escape_name(identifier(name))}"
    return named_access(name, origin, trust, external=True)


def _source_uri(retrieval: Retrieval) -> str:
    source = retrieval.source
    scheme = "memory" if retrieval.operation == Retrieval.OPERATION_RECALL else "retrieval"
    return source.rstrip("/") if is_url(source) else f"{scheme}://{escape_name(source)}"


def _is_resource(name: str) -> bool:
    return looks_like_resource(name) or is_path_shaped(name)


def _could_be_id(text: str) -> bool:
    return "\n" not in text and (len(text) <= MAX_PROSE_ID_LENGTH or _is_resource(text))


def _score(value: object) -> float | None:
    try:
        score = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return score if math.isfinite(score) else None
