"""HTTP to the recorder, with one deadline for the whole exchange.

This is a plain socket, so that no instrumentor traces it, no proxy sees it and no redirect is followed.
"""

import http.client
import os
import socket
import ssl
import time
from functools import cache, partial
from urllib.parse import urlsplit

from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.base.loops import in_thread
from flight_recorder_client.config.settings import Settings
from flight_recorder_client.transport.errors import DeliveryError, DeliveryTimeout, LongOutage, Unreachable
from flight_recorder_client.transport.http_response import HttpResponse, read_answer

RETRYABLE_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})
LONG_OUTAGE_SECONDS = 600
# A connection to another machine can die in silence, and would then use up an intent's whole wait.
MAX_IDLE_SECONDS, MAX_LOCAL_IDLE_SECONDS = 2.0, 60.0
MAX_IDLE_CONNECTIONS = 8

_STATUS_HINTS = {
    401: ": set FLIGHT_RECORDER_TOKEN to a valid ingest token",
    403: ": FLIGHT_RECORDER_TOKEN may not send this",
    404: ": that is not a Flight Recorder; is it a collector?",
}

_idle: list[tuple[str, float, socket.socket]] = []
os.register_at_fork(after_in_child=_idle.clear)


def post(settings: Settings, path: str, body: bytes, content_type: str, timeout: float) -> HttpResponse:
    """One attempt. Raises DeliveryError unless the status is 2xx."""
    if not settings.url:
        raise DeliveryError("FLIGHT_RECORDER_URL is not usable", retryable=False)
    try:
        with own_work:
            answer = _post(settings, path, body, content_type, time.monotonic() + timeout)
    except TimeoutError:
        raise DeliveryTimeout from None
    except ssl.SSLCertVerificationError as error:
        raise DeliveryError(
            f"its certificate is not trusted: {error.verify_message}", retryable=False
        ) from None
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        kind = LongOutage if _is_mismatch(error) else DeliveryError
        raise kind(getattr(error, "strerror", "") or "no valid HTTP answer", retryable=True) from None
    if not 200 <= answer.status < 300:
        cause = f"HTTP {answer.status}{_STATUS_HINTS.get(answer.status, '')}"
        is_long = answer.retry_after.isdecimal() and float(answer.retry_after) >= LONG_OUTAGE_SECONDS
        kind = LongOutage if is_long else DeliveryError
        raise kind(cause, retryable=answer.status in RETRYABLE_STATUSES, status=answer.status)
    return answer


def _is_mismatch(error: Exception) -> bool:
    """Whether the peer speaks another protocol, or refuses our TLS."""
    # By exact type, since the subclasses of both mean a lost connection.
    if type(error) is http.client.BadStatusLine:
        return not "HTTP/".startswith(error.args[0][:5])
    return type(error) is ssl.SSLError


def seconds_until(deadline: float) -> float:
    """Raises TimeoutError once the monotonic clock has passed `deadline`."""
    remaining = deadline - time.monotonic()
    if remaining <= 0:
        raise TimeoutError
    return remaining


def _post(settings: Settings, path: str, body: bytes, content_type: str, deadline: float) -> HttpResponse:
    if kept := _take_idle(settings.url):
        try:
            return _exchange(kept, settings, path, body, content_type, deadline)
        except (ConnectionError, ssl.SSLEOFError):
            pass  # the recorder closed it while it lay idle
    return _exchange(_connect(settings.url, deadline), settings, path, body, content_type, deadline)


def _take_idle(url: str) -> socket.socket | None:
    is_local = url.startswith(("http://127.0.0.1:", "http://localhost:", "http://[::1]:"))
    most_seconds = MAX_LOCAL_IDLE_SECONDS if is_local else MAX_IDLE_SECONDS
    while True:
        try:
            its_url, since, connection = _idle.pop()
        except IndexError:
            return None
        if its_url == url and time.monotonic() - since < most_seconds:
            return connection
        connection.close()


def _connect(url: str, deadline: float) -> socket.socket:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    def connect() -> socket.socket:
        return socket.create_connection((host, port), seconds_until(deadline))

    # Looking up a name has no timeout of its own.
    is_numeric = ":" in host or host.replace(".", "").isdigit()
    try:
        connection = connect() if is_numeric else in_thread(connect).result(seconds_until(deadline))
    except TimeoutError:
        raise
    except OSError as error:
        raise Unreachable(error.strerror or "no connection") from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if parts.scheme == "https":
        connection.settimeout(seconds_until(deadline))
        return tls_context().wrap_socket(connection, server_hostname=host)
    return connection


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts, and presents, what the OTLP exporters do."""
    context = ssl.create_default_context()
    authority, certificate, key = (
        os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or None
        for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
    )
    try:
        if authority:
            context.load_verify_locations(authority)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = f"a certificate or key in OTEL_EXPORTER_OTLP_* cannot be used: {error.strerror}"
        raise DeliveryError(cause, retryable=False) from None
    return context


def _exchange(
    connection: socket.socket, settings: Settings, path: str, body: bytes, content_type: str, deadline: float
) -> HttpResponse:
    parts = urlsplit(settings.url)
    head = [f"POST {parts.path}{path} HTTP/1.1", f"Host: {parts.netloc}", f"Content-Type: {content_type}"]
    head.append(f"Content-Length: {len(body)}")
    if settings.token:
        head.append(f"Authorization: Bearer {settings.token}")
    reusable = False
    try:
        connection.settimeout(seconds_until(deadline))
        connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
        answer, stays_open = read_answer(partial(_receive, connection, deadline))
        reusable = stays_open and len(_idle) < MAX_IDLE_CONNECTIONS
        return answer
    finally:
        if reusable:
            _idle.append((settings.url, time.monotonic(), connection))
        else:
            connection.close()


def _receive(connection: socket.socket, deadline: float, size: int) -> bytes:
    """A socket's own timeout starts again with every byte, so a slow answer could outlast it for ever."""
    connection.settimeout(seconds_until(deadline))
    return connection.recv(size)
