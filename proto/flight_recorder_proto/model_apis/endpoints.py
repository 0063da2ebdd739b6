"""What a POST's path says about whether it goes to a model."""

import re
from enum import Enum


class Endpoint(Enum):
    MODEL = "only a model has this path"
    MAYBE_MODEL = "other services have this path too, so the body decides"
    UTILITY = "it may give vectors or a count, and nothing that an agent follows"
    REMOTE_AGENT = "the provider puts the prompt together, out of sight"


_PATHS = {
    Endpoint.UTILITY: r"/embeddings|/api/embed|/count[_-]tokens|/responses/input_tokens|:countTokens"
    r"|:(?:batchE|e)mbedContents?|/model/[^/]*embed[^/]*/invoke",
    Endpoint.MODEL: r"/chat/completions|:(?:streamG|g)enerateContent|:(?:streamR|r)awPredict"
    r"|/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream)",
    Endpoint.MAYBE_MODEL: r"/(?:completions|responses|messages|chat|api/generate|interactions)",
    Endpoint.REMOTE_AGENT: r"/threads/thread_\w+/runs(?:/\w+/submit_tool_outputs)?|/v1/threads/runs"
    r"|/agentAliases/\w+/sessions/[^/]+/text|/retrieveAndGenerate(?:Stream)?",
}
_PATTERNS = [(endpoint, re.compile(f"(?:{paths})/?$")) for endpoint, paths in _PATHS.items()]


def endpoint_of(path: str) -> Endpoint | None:
    return next((endpoint for endpoint, pattern in _PATTERNS if pattern.search(path)), None)
