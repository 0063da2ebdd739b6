"""Finds the hits in a search's result, whether that is JSON, Markdown or plain text."""

import math
import re
from typing import Any, NamedTuple

from flight_recorder_proto.tools.arguments import could_be_path, is_path_shaped, looks_like_resource
from flight_recorder_proto.tools.text_hits import listed_files, listed_links
from flight_recorder_proto.tools.values import first, structured, text_of

LIST_KEYS = (
    *("results", "hits", "documents", "docs", "matches", "items", "memories", "records", "nodes"),
    *("result", "data", "output", "organic", "organic_results", "web"),
)
"""Of an envelope around the hits."""
INNER_KEYS = ("node", "document", "kwargs", "_source", "metadata")
"""Of a hit that holds some of its fields further in."""
ID_KEYS = ("id", "id_", "_id", "doc_id", "document_id", "node_id", "key")
SCORE_KEYS = ("score", "_score", "relevance_score")
LOCATION_KEYS = (
    *("url", "link", "uri", "doc_uri", "href"),
    *("path", "file_path", "filePath", "file", "filename", "source"),
)
FIELDS = (*INNER_KEYS, *ID_KEYS, *SCORE_KEYS, *LOCATION_KEYS, "title", "class", "class_name")
"""All that is ever taken from a hit."""

_MAX_ID_LENGTH = 256
_MAX_NOTICE_LENGTH = 300
_NO_HITS = re.compile(
    r"(?:found )?(?:no|0) (?:\w+ ){0,3}?"
    r"(?:results?|match(?:es)?|hits?|documents?|files?|memor(?:y|ies)|notes?)\b.*"
    r"|nothing(?:\.| (?:\w+ ){0,2}?(?:found|match(?:ed|es))\b.*)?|none|null|",
    re.IGNORECASE,
)


class SearchHit(NamedTuple):
    id: str = ""
    location: str = ""
    score: float | None = None
    title: str = ""
    class_name: str = ""


def says_no_hits(text: str) -> bool:
    return len(text) < _MAX_NOTICE_LENGTH and _NO_HITS.fullmatch(text.strip()) is not None


def read_hits(value: Any, *, of_files: bool = False) -> list[SearchHit] | None:
    """One for each result, though it may have no name. None if they cannot be told apart.

    `of_files` is for a search through files, where a link is only something that a matching line holds.
    """
    value = structured(value)
    for _ in range(2):  # Elasticsearch has {"hits": {"hits": […]}}
        if isinstance(value, dict) and value:
            value = first(value, *LIST_KEYS)
    if isinstance(value, str):
        return [] if says_no_hits(value) else _text_hits(value, of_files) or None
    return [_hit(element, of_files) for element in value] if isinstance(value, list) else None


def _text_hits(text: str, of_files: bool) -> list[SearchHit]:
    if files := listed_files(text):
        return [SearchHit(location=path) for path in files]
    return (
        []
        if of_files
        else [SearchHit(location=link, title=title) for link, title in listed_links(text).items()]
    )


def _hit(element: Any, of_files: bool) -> SearchHit:
    match element:
        case [dict() as document, int() | float() as score]:
            element = document | {"score": score}
        case [document, *_]:
            element = document
    if isinstance(element, str):
        found = (
            [SearchHit(location=element)] if looks_like_resource(element) else _text_hits(element, of_files)
        )
        return found[0] if len(found) == 1 else SearchHit()
    if not isinstance(element, dict):
        return SearchHit()
    fields = element
    for key in INNER_KEYS:
        if isinstance(inner := fields.get(key), dict):
            fields = inner | {name: value for name, value in fields.items() if value is not None}
    hit_id = text_of(first(fields, *ID_KEYS))
    score = first(fields, *SCORE_KEYS)
    return SearchHit(
        hit_id if len(hit_id) <= _MAX_ID_LENGTH and len(hit_id.split()) == 1 else "",
        next((fields[key] for key in LOCATION_KEYS if _is_location(key, fields.get(key))), ""),
        float(score) if type(score) in (int, float) and abs(score) < 1e300 and math.isfinite(score) else None,
        text_of(fields.get("title")),
        text_of(first(fields, "class", "class_name")),
    )


def _is_location(key: str, value: Any) -> bool:
    if not could_be_path(value):
        return False
    # A file's name may hold spaces, but so does prose.
    return looks_like_resource(value) or (key != "source" and is_path_shaped(value.replace(" ", "_")))
