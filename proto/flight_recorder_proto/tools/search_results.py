"""How search tools word their results. The agent and the recorder must count the same hits."""

import re

LIST_KEYS = (
    *("results", "hits", "documents", "docs", "matches", "items", "memories", "records", "nodes"),
    *("result", "data", "output", "organic", "organic_results", "web"),
)
"""Of an envelope around the hits."""
INNER_KEYS = ("node", "document", "kwargs", "_source", "metadata")
"""Of a hit that holds some of its fields further in."""
ID_KEYS = ("id", "id_", "_id", "doc_id", "document_id", "node_id", "key")
SCORE_KEYS = ("score", "_score", "relevance_score")

_MAX_NOTICE_LENGTH = 300
_NO_HITS = re.compile(
    r"(?:found )?(?:no|0) (?:\w+ ){0,3}?"
    r"(?:results?|match(?:es)?|hits?|documents?|files?|memor(?:y|ies)|notes?)\b.*"
    r"|nothing(?:\.| (?:\w+ ){0,2}?(?:found|match(?:ed|es))\b.*)?|none|null|",
    re.IGNORECASE,
)


def says_no_hits(text: str) -> bool:
    return len(text) < _MAX_NOTICE_LENGTH and _NO_HITS.fullmatch(text.strip()) is not None
