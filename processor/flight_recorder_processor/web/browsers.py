"""Keeps other web pages away from the recorder, which a user's browser can reach even on loopback."""

import ipaddress
from collections.abc import Mapping

from flight_recorder_processor.base.errors import BadInput, Refused
from flight_recorder_processor.config.access import HOST
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config

Headers = Mapping[bytes, bytes]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# Every answer has these, unless its route sets the same name.
# No browser shows an answer to a sender, and an agent that waits for a receipt pays for every header.
SENDER_HEADERS = {b"x-content-type-options": b"nosniff"}
ANSWER_HEADERS = {
    **SENDER_HEADERS,
    b"cache-control": b"no-store",
    b"cross-origin-resource-policy": b"same-origin",
    b"content-security-policy": _POLICY.encode(),
    b"x-frame-options": b"DENY",
    b"cross-origin-opener-policy": b"same-origin",
    # Under no-referrer, a browser would post our own forms with `Origin: null`.
    b"referrer-policy": b"same-origin",
}

# What a page may post to another origin without asking first.
_FORM_TYPES = {b"", b"text/plain", b"application/x-www-form-urlencoded", b"multipart/form-data"}
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip")


class UnsupportedType(BadInput):
    http_status = 415


class BrowserGuard:
    def __init__(self, config: Config) -> None:
        self._hosts = {host.lower() for host in config.access.hosts}
        self._names = {_name_in(host) for host in self._hosts}
        self._any_name = not self._hosts and not Address.parse(config.http).is_loopback

    def knows_host(self, headers: Headers) -> bool:
        host = _text(headers, b"host")
        name = _name_in(host)
        # DNS rebinding needs a name that a stranger controls, so an address is always safe.
        return self._any_name or not host or name in self._names or _is_local(name) or _is_address(name)

    def check(self, method: str, headers: Headers) -> None:
        """Raises Refused. It lets a bearer token come under any name, so the caller must verify that."""
        host = _text(headers, b"host")
        # Unlike a cookie or a place on loopback, a token is nothing that a rebinding page can borrow.
        if not (has_bearer(headers) or self.knows_host(headers)):
            raise Refused(
                "The Host header does not name this recorder. If the name is yours, add it to `hosts` "
                "in the [access] table."
            )
        if b"origin" in headers and _text(headers, b"origin").partition("://")[2] not in (host, *self._hosts):
            raise Refused(
                "The Origin header is another site's. Behind a proxy, add the console's NAME[:PORT] to "
                "`hosts` in the [access] table."
            )
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site") and not (
            method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
        ):
            raise Refused("Another site's page may link to this recorder, but not load or send anything.")


def has_bearer(headers: Headers) -> bool:
    return _text(headers, b"authorization").startswith("bearer")


def is_direct(headers: Headers) -> bool:
    """Whether the sender itself dialled loopback, as far as a proxy's traces show."""
    name = _name_in(_text(headers, b"host"))
    return _is_local(name) and not any(header in headers for header in _PROXY_HEADERS)


def refuse_form_post(headers: Headers) -> None:
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() in _FORM_TYPES:
        raise UnsupportedType(
            "Set Content-Type to application/json or application/x-protobuf, whichever the body is."
        )


def _text(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1").lower()


def _name_in(host: str) -> str:
    match = HOST.fullmatch(host)
    return match[1].strip("[]").removesuffix(".") if match else ""


def _is_local(name: str) -> bool:
    return name == "127.0.0.1" or name.endswith(".localhost") or Address(name, 0).is_loopback


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
