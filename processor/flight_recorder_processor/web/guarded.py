"""Wraps each route in its access rule, and turns errors into answers. Plain ASGI: intents pass through."""

import inspect
import logging
from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.access.rules import ROLES
from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import RecorderError
from flight_recorder_processor.web import browsers, sign_in
from flight_recorder_processor.web.otlp_replies import otlp_error_response, refusal
from flight_recorder_processor.web.routing import Route

logger = logging.getLogger(__name__)

SCOPE_HEADER = b"flight-recorder-scoped"
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


ErrorAnswer = Callable[[Request, int, str], Response]


class Guarded:
    def __init__(self, route: Route, authenticator: Authenticator, answer_error: ErrorAnswer) -> None:
        if route.rule != "public" and route.rule not in ROLES:
            raise ValueError(f"{route.method} {route.path} states no known access rule.")
        self.route = route
        self._answer_error = answer_error
        self._authenticator = authenticator
        self._browsers = browsers.BrowserGuard(authenticator.recorder.config)
        self._is_async = inspect.iscoroutinefunction(route.endpoint)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        added = dict(browsers.SENDER_HEADERS if self.route.rule == "ingest" else browsers.ANSWER_HEADERS)
        try:
            response = await self._answer(request, added)
        except ClientDisconnect:
            return
        except RecorderError as error:
            if self.route.rule == "ingest":
                refusal(self.route.path.rpartition("/")[2], error)
            response = self._answer_error(request, error.http_status, self._told(error, request))
        except Exception:
            logger.exception("%s %s failed", self.route.method, self.route.path)
            response = self._answer_error(request, 500, "The recorder failed to answer; its log says why.")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(h for h in added.items() if h[0] not in own)]
            await send(message)

        await response(scope, receive, send_with_headers)

    async def _answer(self, request: Request, added: dict[bytes, bytes]) -> Response:
        headers = dict(request.scope["headers"])
        self._browsers.check(request.method, headers)
        rule = self.route.rule
        if rule != "public":
            caller = await self._caller(request, headers)
            if caller is None:
                return sign_in.send_to_sign_in(self._authenticator, request)
            request.state.caller = caller
            if rule in ("read", "console"):
                added[SCOPE_HEADER] = b"false" if caller.sees_every_owner else b"true"
            elif request.method == "POST":
                browsers.refuse_form_post(headers)
        elif not self._browsers.knows_host(headers):
            await self._authenticator.verify(request.headers["authorization"], sign_in.peer_of(request))
        endpoint: Callable[[Request], Awaitable[Response] | Response] = self.route.endpoint
        answer = endpoint(request) if self._is_async else await run_in_threadpool(endpoint, request)
        return answer if isinstance(answer, Response) else await answer

    async def _caller(self, request: Request, headers: browsers.Headers) -> Caller | None:
        authorization = headers.get(b"authorization")
        # A proxy that asks for a password of its own leaves that in the header.
        if self.route.rule == "console" and not browsers.has_bearer(headers):
            return await sign_in.cookie_caller(self._authenticator, request)
        return await self._authenticator.authenticate(
            self.route.rule,
            None if authorization is None else authorization.decode("latin-1"),
            sign_in.peer_of(request),
            direct=authorization is None and browsers.is_direct(headers),
        )

    def _told(self, error: RecorderError, request: Request) -> str:
        # A store's fault names its files or its host, which a stranger has no need of.
        if error.http_status == 503 and not hasattr(request.state, "caller"):
            logger.warning("%s %s: %s", self.route.method, self.route.path, error)
            return "The recorder's store is unavailable; its log says why. Try again."
        return str(error)


def error_response(request: Request, status: int, message: str) -> Response:
    # A message may quote its input, lone surrogates and all.
    message = message.encode(errors="backslashreplace").decode()
    if request.method == "POST" and request.scope["path"].startswith("/v1/"):
        return otlp_error_response(request, status, message, _ERROR_HEADERS.get(status))
    return JSONResponse({"error": message}, status, _ERROR_HEADERS.get(status))
