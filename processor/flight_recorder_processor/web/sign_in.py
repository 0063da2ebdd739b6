"""Signing in to the console, and out. The console draws the page, at `GET /sign-in?next=…&error=…`.

Its form posts the fields `token` and `next` to /sign-in, and `error` is a key of SIGN_IN_ERRORS.
A form with no fields posts to /sign-out.
"""

import re
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from flight_recorder_processor.access.authentication import LINK_PATH, Authenticator
from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import Refused, Unauthenticated
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.routing import Route

SIGN_IN_PATH = "/sign-in"
SIGN_IN_ERRORS = {
    "token": "That token is unknown, expired or revoked.",
    "role": "That is an ingest token, which reads nothing. Use a read, audit, respond or admin token.",
    "session": "Your session has expired, or its token was revoked. Sign in again.",
    "link": "That link has expired or was already used.",
}

_MAX_FORM_BYTES = 16_384
# So that the sign-in page can say that the session has ended.
_COOKIE_OUTLIVES_SECONDS = 7 * 86_400
# Browsers read `//host` and `/\host` as another site, and skip tabs and newlines to do so.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def routes(authenticator: Authenticator) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        form = dict(parse_qsl((await read_small_body(request, _MAX_FORM_BYTES, "form")).decode("latin-1")))
        target = _own_path(form.get("next", ""))
        try:
            session = await authenticator.sign_in(form.get("token", "").strip(), peer_of(request))
        except Refused as error:
            return _to_page(target, "token" if isinstance(error, Unauthenticated) else "role")
        return _signed_in(authenticator, request, session, target)

    def sign_in_by_link(request: Request) -> Response:
        target = _own_path(request.query_params.get("next", ""))
        # A link checker's HEAD must not use the link up.
        code = request.query_params.get("code", "") if request.method == "GET" else ""
        session = authenticator.sign_in_by_link(code)
        return _signed_in(authenticator, request, session, target) if session else _to_page(target, "link")

    def sign_out(request: Request) -> Response:
        authenticator.sign_out(request.cookies.get(_cookie_name(authenticator), ""))
        response = _to_page("/")
        response.delete_cookie(
            _cookie_name(authenticator), secure=is_tls(request), httponly=True, samesite="lax"
        )
        return response

    return [
        Route("POST", SIGN_IN_PATH, "public", sign_in),
        Route("GET", LINK_PATH, "public", sign_in_by_link),
        Route("POST", "/sign-out", "public", sign_out),
    ]


async def cookie_caller(authenticator: Authenticator, request: Request) -> Caller | None:
    session = request.cookies.get(_cookie_name(authenticator))
    return await authenticator.session_caller(session) if session else None


def send_to_sign_in(authenticator: Authenticator, request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    target = _own_path(quote(request.scope["path"]) + (f"?{query}" if query else ""))
    return _to_page(target, "session" if request.cookies.get(_cookie_name(authenticator)) else "")


def peer_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _to_page(target: str, error: str = "") -> Response:
    query = urlencode({key: value for key, value in (("next", target), ("error", error)) if value.strip("/")})
    return RedirectResponse(f"{SIGN_IN_PATH}?{query}" if query else SIGN_IN_PATH, 303)


def _signed_in(authenticator: Authenticator, request: Request, session: str, target: str) -> Response:
    response = RedirectResponse(target, 303)
    response.set_cookie(
        _cookie_name(authenticator),
        session,
        max_age=round(authenticator.recorder.config.access.session_hours * 3600) + _COOKIE_OUTLIVES_SECONDS,
        secure=is_tls(request),
        httponly=True,
        # Or a link in a chat or an alert would arrive signed out. BrowserGuard refuses other sites' forms.
        samesite="lax",
    )
    return response


def _cookie_name(authenticator: Authenticator) -> str:
    # Cookies ignore ports, so two recorders on one host would otherwise sign each other out.
    return f"flight_recorder_{authenticator.recorder.digest_key.id}"


def is_tls(request: Request) -> bool:
    """Here or at a proxy. Believing a false claim would only make the cookie stricter."""
    return (
        request.scope["scheme"] == "https"
        or request.headers.get("origin", "").startswith("https:")
        or request.headers.get("x-forwarded-proto", "").startswith("https")
    )


def _own_path(target: str) -> str:
    return target if _OWN_PATH.fullmatch(target) else "/"
