"""Hooks the HTTP clients. botocore sends with urllib3, and litellm with httpx."""

from collections.abc import Callable
from functools import partial
from typing import Any

from flight_recorder._context.scope import SCOPE, set_for_block
from flight_recorder._observer.model_requests.exchange import (
    Exchange,
    LoopExchange,
    asking_model,
    exchange_for,
    recent_conversations,
)
from flight_recorder._observer.model_requests.gate import ReplyGate
from flight_recorder._observer.model_requests.responses import (
    drop_compression,
    gated,
    in_aiohttp,
    in_httpx,
    in_urllib,
    in_urllib3,
)
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work

# From a send's arguments: the method, the URL and the body.
Describe = Callable[..., tuple[object, object, object]]
# From a response and its gate: what the application is given.
PassOn = Callable[[Any, ReplyGate], Any]


def install(patches: Patches) -> None:
    """After the observer's other patches, so that these are outside them."""
    points: list[tuple[str, str, Wrapper]] = [
        ("urllib.request", "OpenerDirector.open", _sending(_urllib_request, partial(gated, in_urllib))),
        ("urllib3", "HTTPConnectionPool.urlopen", _sending(_urllib3_request, _pass_urllib3)),
        ("requests", "Session.send", _sending(_prepared_request, _pass_requests)),
        ("aiohttp", "ClientSession._request", _sending_async(_aiohttp_request, _pass_aiohttp)),
        ("concurrent.futures.thread", "_WorkItem.run", _job),
    ]
    for module in ("httpx", "httpx2"):
        points.append((module, "Client.send", _sending(_prepared_request, _pass_httpx)))
        points.append((module, "AsyncClient.send", _sending_async(_prepared_request, _pass_httpx_async)))
    patches.on_undo(recent_conversations.forget)
    for module, name, wrapper in points:
        patches.when_imported(module, partial(patches.wrap, name=name, wrapper=wrapper))


def _job(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """A run that is recognised in one job of a pool must not stay current for the next."""
    with set_for_block(SCOPE, SCOPE.get()):
        return wrapped(*args, **kwargs)


def _sending(describe: Describe, pass_on: PassOn) -> Wrapper:
    def send(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        if (exchange := _exchange(describe, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        exchange.prepare()
        with exchange.sending():
            response = wrapped(*args, **kwargs)
        return pass_on(response, gate) if (gate := _gate(exchange, response)) else response

    return send


def _sending_async(describe: Describe, pass_on: PassOn) -> Wrapper:
    async def send(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        if (exchange := _exchange(describe, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        await exchange.prepare_async()
        with exchange.sending():
            response = await wrapped(*args, **kwargs)
        return await pass_on(response, gate) if (gate := _gate(exchange, response)) else response

    return send


@harmless
def _exchange(describe: Describe, args: Any, kwargs: Any) -> Exchange | None:
    if own_work.depth or asking_model.get():
        return None
    method, url, body = describe(*args, **kwargs)
    return exchange_for(url, body) if str(method).upper() == "POST" else None


@harmless
def _gate(exchange: Exchange, response: Any) -> ReplyGate | None:
    if not isinstance(exchange, LoopExchange):
        return None
    if not 200 <= (getattr(response, "status_code", None) or response.status) < 300:
        exchange.failed()
        return None
    return ReplyGate(exchange, response.headers.get("Content-Type"))


def _prepared_request(request: Any, **_: object) -> tuple[object, object, object]:
    """Of requests or httpx. A body that is not yet in memory is left alone."""
    return request.method, request.url, getattr(request, "body", None) or getattr(request, "_content", None)


def _urllib_request(
    fullurl: Any, data: object = None, *_: object, **__: object
) -> tuple[object, object, object]:
    body = data or getattr(fullurl, "data", None)
    method = getattr(fullurl, "method", None) or ("POST" if body else "GET")
    return method, getattr(fullurl, "full_url", fullurl), body


def _urllib3_request(
    method: object, url: object, body: object = None, *_: object, **__: object
) -> tuple[object, object, object]:
    return method, url, body


def _aiohttp_request(method: object, str_or_url: object, **options: Any) -> tuple[object, object, object]:
    body: Any = options.get("json") or options.get("data")
    # aiobotocore hands over a BytesIO.
    return method, str_or_url, body.getvalue() if hasattr(body, "getvalue") else body


def _pass_httpx(response: Any, gate: ReplyGate) -> Any:
    if not hasattr(response, "_content"):
        return gated(in_httpx, response, gate)
    gate.pass_whole(response.content)
    return response


async def _pass_httpx_async(response: Any, gate: ReplyGate) -> Any:
    if not hasattr(response, "_content"):
        return gated(partial(in_httpx, is_async=True), response, gate)
    await gate.pass_whole_async(response.content)
    return response


async def _pass_aiohttp(response: Any, gate: ReplyGate) -> Any:
    if (body := getattr(response, "_body", None)) is None:
        return gated(in_aiohttp, response, gate)
    await gate.pass_whole_async(body)  # a middleware has read it
    return response


def _pass_requests(response: Any, gate: ReplyGate) -> Any:
    if isinstance(response._content, bytes):
        gate.pass_whole(response.content)
    else:
        response.raw = _pass_urllib3(response.raw, gate)
        if "content-encoding" not in getattr(response.raw, "headers", response.headers):
            drop_compression(response.headers)  # requests has a copy of its own
    return response


def _pass_urllib3(response: Any, gate: ReplyGate) -> Any:
    if not (body := getattr(response, "_body", None)):
        return gated(in_urllib3, response, gate)
    gate.pass_whole(body)
    return response
