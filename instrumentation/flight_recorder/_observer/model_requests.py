"""Requests to a model's API, whichever framework sends them.

A model is not a source that was read, unless its provider may run tools for it, which nobody here can see.
This is not in `frameworks`, because the observer takes a frame of that package for the start of a tool.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from flight_recorder._context.activity import Active
from flight_recorder._context.scope import Scope, current_scope
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_proto.record_pb2 import Gap

_MODEL_PATH = re.compile(
    r"(?:/(?:completions|responses|messages|embeddings|api/(?:chat|generate|embed))"
    r"|:(?:generateContent|streamGenerateContent|rawPredict|streamRawPredict))/?$"
)
_MODEL_KEYS = frozenset({"model", "contents", "anthropic_version"})
# A tool's type at OpenAI and Anthropic, and its key at Google.
_HOSTED_TOOL = re.compile(
    r"(?i)(?:web|file|google|browser|x)_?search|web_fetch|code_?(?:interpreter|execution)|mcp|url_?context"
    r"|retrieval|enterprise_?web_?search|google_?maps"
)
_HOSTED_OPTIONS = ("web_search_options", "search_parameters", "mcp_servers", "data_sources")
_SEARCHING_MODEL = re.compile(r"(?:^|/)sonar|-search\b|deep-research|:online$")


def install(patches: Patches) -> None:
    """After the observer's own patches, so that these are outside them."""
    points: list[tuple[str, str, Wrapper]] = [
        ("urllib.request", "OpenerDirector.open", _send),
        ("requests", "Session.send", _send),
        ("aiohttp", "ClientSession._request", _send_async),
    ]
    for module in ("httpx", "httpx2"):
        points += [(module, "Client.send", _send), (module, "AsyncClient.send", _send_async)]
    for module, name, wrapper in points:
        patches.when_imported(module, partial(patches.wrap, name=name, wrapper=wrapper))


def _send(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    if (unobserved := _scope_for(args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    with Active(unobserved, None):
        return wrapped(*args, **kwargs)


async def _send_async(wrapped: Callable[..., Awaitable[Any]], _: object, args: Any, kwargs: Any) -> Any:
    if (unobserved := _scope_for(args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with Active(unobserved, None):
        return await wrapped(*args, **kwargs)


@harmless
def _scope_for(args: Any, kwargs: Any) -> Scope | None:
    """The scope outside the current tool call, for a request that only asks a model. Notes hosted tools."""
    scope = current_scope()
    if scope is None or scope.run.is_over or own_work.depth:
        return None
    if (request := _model_request(args, kwargs)) is None:
        return None
    hosted = set(_hosted_tools(request))
    for name in sorted(hosted):
        scope.run.note_gap(Gap.REASON_UNOBSERVED, name)
    return scope._replace(call=None) if scope.call and not hosted else None


def _model_request(args: Any, kwargs: Any) -> dict[str, Any] | None:
    url, body = _posted(args, kwargs)
    if not body or not _MODEL_PATH.search(urlsplit(str(url)).path):
        return None
    try:
        request = json.loads(body) if isinstance(body, str | bytes) else body
    except (ValueError, RecursionError):
        return None
    return request if isinstance(request, dict) and not _MODEL_KEYS.isdisjoint(request) else None


def _posted(args: Any, kwargs: Any) -> tuple[object, object]:
    """The URL, and the body of a POST if that is already in memory."""
    given: list[Any] = [*args, *kwargs.values()]
    first = given[0]
    if hasattr(first, "full_url"):  # urllib
        data = next(iter(args[1:]), None) or kwargs.get("data") or first.data
        return first.full_url, data if getattr(first, "method", None) in (None, "POST") else None
    if hasattr(first, "method"):  # requests and httpx
        body = getattr(first, "body", None) or getattr(first, "_content", None)
        return first.url, body if first.method == "POST" else None
    if str(first).upper() == "POST":  # aiohttp
        return given[1], kwargs.get("json") or kwargs.get("data")
    return first, next(iter(args[1:]), None) or kwargs.get("data")  # urllib with a bare URL


def _hosted_tools(request: dict[str, Any]) -> Iterator[str]:
    """Only names that are spelt out in this file, so no content."""
    tools = request.get("tools")
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            kinds = [tool["type"]] if "type" in tool else [key for key in tool if tool[key] is not None]
            yield from (found[0] for kind in kinds if (found := _HOSTED_TOOL.match(str(kind))))
    yield from (option for option in _HOSTED_OPTIONS if request.get(option) not in (None, []))
    if _SEARCHING_MODEL.search(str(request.get("model"))):
        yield "web_search"
