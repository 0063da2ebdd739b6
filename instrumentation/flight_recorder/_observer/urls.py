"""Sees the URLs that are fetched with urllib, requests, httpx and aiohttp, and stops a tool changing one."""

import time
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Hashable
from contextlib import aclosing, closing
from types import ModuleType
from typing import Any

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from flight_recorder._context.scope import current_observation, set_for_block
from flight_recorder._observer import outside_calls
from flight_recorder._observer.connections import is_tool_at_work, is_tools_own, sending_for
from flight_recorder._observer.model_requests.exchange import asking_model
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.base.loops import off_loop
from flight_recorder_client.calls.fetches import Fetch
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.context.remembering import ReadBy
from flight_recorder_client.resources.accesses import DEFAULT_TRUST, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access
from flight_recorder_proto.resources import WEB_SCHEMES

# Given what was asked for and the response: the URLs, the status, and the body if it has been read.
Describe = Callable[[Any, Any], tuple[list[object], int | None, object]]

# Not POST, with which search and model APIs are asked questions.
_CHANGING_METHODS = ("PUT", "PATCH", "DELETE")
_CHANGING_LINES = tuple(f"{method} ".encode() for method in _CHANGING_METHODS)

# Responses whose bodies the tool has yet to read.
_unread: "weakref.WeakKeyDictionary[Any, Fetch]" = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    def patch_urllib(module: ModuleType) -> None:
        patches.wrap(module, "OpenerDirector.open", _sending(_describe_urllib))
        for name in ("read", "read1", "readline", "readinto"):
            patches.wrap(module.http.client.HTTPResponse, name, _reading_urllib)

    def patch_httpx(module: ModuleType) -> None:
        patches.wrap(module, "Client.send", _sending(_describe_response))
        patches.wrap(module, "AsyncClient.send", _sending_async(_describe_response))
        patches.wrap(module, "Response.iter_bytes", _streaming(_passing))
        patches.wrap(module, "Response.aiter_bytes", _streaming(_passing_async))

    def patch_requests(module: ModuleType) -> None:
        patches.wrap(module, "Session.send", _sending(_describe_response))
        patches.wrap(module, "Response.iter_content", _streaming(_passing))

    def patch_aiohttp(module: ModuleType) -> None:
        patches.wrap(module, "ClientSession._request", _sending_async(_describe_aiohttp))
        patches.wrap(module, "ClientResponse.read", _reading_aiohttp)

    patches.when_imported("urllib.request", patch_urllib)
    patches.when_imported("requests", patch_requests)
    # On a hit, it answers without the `send` beneath it.
    patches.when_imported(
        "requests_cache", lambda module: patches.wrap(module, "CacheMixin.send", _sending(_describe_cached))
    )
    patches.when_imported("httpx", patch_httpx)
    patches.when_imported("httpx2", patch_httpx)
    patches.when_imported("aiohttp", patch_aiohttp)


def audit_handlers() -> dict[str, Callable[..., None]]:
    """For the clients on top of `http.client` that are not wrapped, such as urllib3 and boto3."""

    def on_send(observation: Observation, connection: Any, data: object) -> None:
        call = observation.call
        if not is_tools_own(observation):
            return
        if call.lacks_intent and isinstance(data, bytes) and data.startswith(_CHANGING_LINES):
            call.require_intent(None)
        observation.went_unseen()

    return {"http.client.send": on_send}


def _observer() -> Observation | None:
    observation = current_observation()
    return observation if observation and not own_work.depth and is_tool_at_work(observation) else None


def _is_ignored(observation: Observation | None) -> bool:
    """Our own requests, an exporter's, and those to a model."""
    return observation is None and (
        own_work.depth > 0 or asking_model.get() or not is_instrumentation_enabled()
    )


def _sending(describe: Describe) -> Wrapper:
    def send(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        observation, began = _observer(), time.time_ns()
        if _is_ignored(observation):
            return wrapped(*args, **kwargs)
        if observation and observation.call.lacks_intent and (subject := _changed_by(args, kwargs)):
            with own_work:
                observation.call.require_intent(None, subject)
        try:
            with set_for_block(sending_for, observation):
                response = wrapped(*args, **kwargs)
        except OSError as error:
            if hasattr(error, "hdrs"):  # urllib raises an error page, and the tool can read it
                _note(observation, describe, args, error, began)
            raise
        _note(observation, describe, args, response, began)
        return response

    return send


def _sending_async(describe: Describe) -> Wrapper:
    async def send(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
        observation, began = _observer(), time.time_ns()
        if _is_ignored(observation):
            return await wrapped(*args, **kwargs)
        if observation and (call := observation.call).lacks_intent and (subject := _changed_by(args, kwargs)):
            await off_loop(lambda: call.require_intent(None, subject))
        with set_for_block(sending_for, observation):
            response = await wrapped(*args, **kwargs)
        _note(observation, describe, args, response, began)
        return response

    return send


@harmless
def _changed_by(args: Any, kwargs: Any) -> Access | None:
    """The URL of a request whose method says that it changes something."""
    given = [*args, *kwargs.values()]
    request = given[0]
    if hasattr(request, "get_method"):  # urllib
        method, url = request.get_method(), request.full_url
    elif hasattr(request, "method"):  # requests and httpx
        method, url = request.method, request.url
    else:  # aiohttp, or urllib with a bare URL
        method, url = request, given[1] if len(given) > 1 else ""
    return named_access(str(url), ORIGIN_OBSERVED) if str(method).upper() in _CHANGING_METHODS else None


@harmless
def _note(observation: Observation | None, describe: Describe, args: Any, response: Any, began: int) -> None:
    urls, status, body = describe(args[0] if args else None, response)
    names = {text for url in urls if (text := str(url)).lower().startswith(WEB_SCHEMES)}
    if not names:  # a file:// URL, whose file is observed
        return
    if isinstance(response, Hashable) and (redirected := _unread.get(response)):
        redirected.urls |= names
        return
    if observation:
        trust, reader = observation.call.profile.trust, ReadBy.recording(observation.call.run)
    else:
        # A POST may be a search, but is more often telemetry.
        trust, reader = DEFAULT_TRUST, outside_calls.current_reader(may_record=_method_of(response) == "GET")
    fetch = Fetch(names, status, began, trust, reader)
    if isinstance(body, bytes):
        fetch.add(body, is_last=True)
    elif status == 200:
        _unread[response] = fetch
    if observation:
        observation.fetched(fetch)
    elif reader.entry_of:
        outside_calls.page_fetched(fetch, reader.entry_of)


def _method_of(response: Any) -> str:
    request = getattr(response, "request", response)  # requests and httpx, or else aiohttp or urllib
    return str(getattr(request, "method", None) or getattr(response, "_method", "")).upper()


def _describe_urllib(asked: Any, response: Any) -> tuple[list[object], int | None, object]:
    urls = [getattr(asked, "full_url", asked), getattr(response, "url", "")]
    is_head = getattr(response, "_method", "") == "HEAD"
    return urls, 204 if is_head else getattr(response, "status", None), None


def _describe_response(request: Any, response: Any) -> tuple[list[object], int | None, object]:
    """requests and httpx agree on all of this."""
    body = None if response.request.method == "HEAD" else getattr(response, "_content", None)
    first = response.history[0] if response.history else response
    return [first.url, response.url], response.status_code, body


def _describe_cached(request: Any, response: Any) -> tuple[list[object], int | None, object]:
    return _describe_response(request, response) if response.from_cache else ([], None, None)


def _describe_aiohttp(method: Any, response: Any) -> tuple[list[object], int | None, object]:
    first = response.history[0] if response.history else response
    return [first.url, response.url], 204 if response.method == "HEAD" else response.status, None


def _reading_urllib(wrapped: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
    # Taken out meanwhile, because these methods call each other, and for good if one fails.
    fetch = _unread.pop(response, None) if _unread else None
    result = wrapped(*args, **kwargs)
    if fetch is not None:
        chunk = (
            result
            if isinstance(result, bytes)
            else bytes(memoryview(args[0]).cast("B")[:result])
            if args
            else None
        )
        if chunk is not None and not response.closed:
            fetch.add(chunk, is_last=response.isclosed() and not response.length)
            _unread[response] = fetch
    return result


def _streaming(pass_on: Callable[[Any, Fetch], object]) -> Wrapper:
    def stream(wrapped: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
        chunks = wrapped(*args, **kwargs)
        fetch = _unread.pop(response, None) if _unread and isinstance(response, Hashable) else None
        # After a read of the raw body, this is only the rest.
        is_whole = fetch and not getattr(getattr(response, "raw", None), "_fp_bytes_read", 0)
        return pass_on(chunks, fetch) if fetch and is_whole else chunks

    return stream


def _passing(chunks: Generator[Any, None, None], fetch: Fetch) -> Generator[Any, None, None]:
    is_bytes = True  # requests may decode them, and then the page's own bytes are not known
    with closing(chunks):
        for chunk in chunks:
            if is_bytes := is_bytes and isinstance(chunk, bytes):
                fetch.add(chunk, is_last=False)
            yield chunk
    if is_bytes:
        harmless(fetch.add)(b"", is_last=True)


async def _passing_async(chunks: AsyncGenerator[bytes, None], fetch: Fetch) -> AsyncGenerator[bytes, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            fetch.add(chunk, is_last=False)
            yield chunk
    harmless(fetch.add)(b"", is_last=True)


async def _reading_aiohttp(wrapped: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
    body = await wrapped(*args, **kwargs)
    # If the tool has also read from the stream, this is only the rest.
    if (fetch := _unread.pop(response, None)) and getattr(response.content, "total_bytes", None) == len(body):
        fetch.add(body, is_last=True)
    return body
