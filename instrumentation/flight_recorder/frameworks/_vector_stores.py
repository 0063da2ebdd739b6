"""Chroma and Qdrant, queried directly. Each query of a batch is a retrieval."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._adapter_api import ReportedHit, escape_name, in_run, record_retrieval
from flight_recorder.frameworks._facts import is_retrieving, retrieving
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import Invocation, dig, noting

Lookups = Iterable[tuple[object, list[ReportedHit]]]
"""Each query's text, if it was given as text, and its hits."""


def _as_retrievals(
    store: str, collection: Callable[[Invocation], object], lookups: Callable[[Invocation], Lookups]
) -> Wrapper:
    def record(call: Invocation) -> None:
        source = f"{store}://{escape_name(str(collection(call)))}"
        for query, hits in [(None, None)] if call.error else lookups(call):
            record_retrieval("search", source=source, query=query, hits=hits, began=call.began)

    recording = retrieving(noting(after=record))

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        if is_retrieving() or not in_run():
            return wrapped(*args, **kwargs)
        return recording(wrapped, instance, args, kwargs)

    return wrapper


def _chroma_hits(ids: list[str], metadatas: Any, scores: Any) -> list[ReportedHit]:
    rows = zip_longest(ids, metadatas or (), scores or ())
    return [ReportedHit(name, dig(metadata, "title"), score) for name, metadata, score in rows]


def _chroma_batches(call: Invocation) -> Lookups:
    result, texts = call.result, call.argument(1, "query_texts")
    columns = (
        result["ids"],
        result.get("metadatas") or (),
        result.get("distances") or result.get("scores") or (),
    )
    hits = [_chroma_hits(*batch) for batch in zip_longest(*columns)]
    return zip_longest([texts] if isinstance(texts, str) else texts if isinstance(texts, list) else (), hits)


def _chroma_records(call: Invocation) -> Lookups:
    return [(None, _chroma_hits(call.result["ids"], call.result.get("metadatas"), None))]


def _points(result: Any) -> Iterator[Any]:
    """The points in a query's result: a response, groups, a page with its offset, or a plain list."""
    if groups := dig(result, "groups"):
        return (point for group in groups for point in group.hits)
    if isinstance(result, tuple | list):
        return iter(result[0] if isinstance(result, tuple) else result)
    return iter(dig(result, "points") or ())


def _qdrant_hits(result: Any) -> list[ReportedHit]:
    return [
        ReportedHit(str(point.id), dig(point, "payload.title", "metadata.title"), dig(point, "score"))
        for point in _points(result)
    ]


def _qdrant_query(call: Invocation) -> Lookups:
    return [(dig(call.argument(1, "query"), "text"), _qdrant_hits(call.result))]


def _qdrant_batch(call: Invocation) -> Lookups:
    return [(None, _qdrant_hits(result)) for result in call.result]


def _chroma(lookups: Callable[[Invocation], Lookups]) -> Wrapper:
    return _as_retrievals("chroma", lambda call: call.instance.name, lookups)


def _qdrant(lookups: Callable[[Invocation], Lookups]) -> Wrapper:
    return _as_retrievals("qdrant", lambda call: call.argument(0, "collection_name"), lookups)


CHROMA = Adapter(
    "chromadb",
    "chromadb",
    tuple(
        Hook(
            f"chromadb.api.models.{kind}",
            f"{kind}.{method}",
            _chroma(lookups),
            is_optional=method == "search",
        )
        for kind in ("Collection", "AsyncCollection")
        for method, lookups in (
            ("query", _chroma_batches),
            ("search", _chroma_batches),
            ("get", _chroma_records),
            ("peek", _chroma_records),
        )
    ),
)

_QDRANT_METHODS = ("query_points", "query_points_groups", "query_batch_points", "scroll", "retrieve")
# Later clients have dropped these.
_OLD_QDRANT_METHODS = (
    *("search", "search_groups", "search_batch", "recommend", "recommend_groups", "recommend_batch"),
    *("discover", "discover_batch"),
)

QDRANT = Adapter(
    "qdrant-client",
    "qdrant_client",
    tuple(
        Hook(
            f"qdrant_client.{module}",
            f"{kind}.{method}",
            _qdrant(_qdrant_batch if "batch" in method else _qdrant_query),
            is_optional=method in _OLD_QDRANT_METHODS,
        )
        for module, kind in (("qdrant_client", "QdrantClient"), ("async_qdrant_client", "AsyncQdrantClient"))
        for method in (*_QDRANT_METHODS, *_OLD_QDRANT_METHODS)
    ),
)
