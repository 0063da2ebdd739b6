"""A connection of a watched process: a gap scoped to its host, and an input that may be external."""

import ipaddress
import os
import socket
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from flight_recorder_client.base.loops import in_thread
from flight_recorder_client.base.text import identifier
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.accesses import Read, Trust, named_access
from flight_recorder_client.watching.report import WatchReport
from flight_recorder_client.watching.seccomp.messages import Connecting
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Gap
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

LOOKUP_SECONDS = 2.0
_DEFAULT_PORTS = {"http": 80, "https": 443}


def report_connection(report: WatchReport, connection: Connecting) -> None:
    if _is_to(connection, configuration().settings.url) or _is_to_any(
        connection, "OTEL_EXPORTER_", "_ENDPOINT"
    ):
        return  # an instrumented child, sending its own records
    address, port, names, began, is_refused = connection
    is_local = ipaddress.ip_address(address).is_loopback
    names += ("localhost",) * is_local
    # The sidecar sees questions to DNS but no answers, so any of the names may be this address's.
    is_proxy = _is_to_any(connection, "", "_PROXY")
    scope = GapScope(Gap.SCOPE_NETWORK) if is_proxy or not names else GapScope(Gap.SCOPE_HOST, address)
    report.gap(f"a connection to {address}", scope, began)
    for name in connection.names:
        report_lookup(report, name, began)
    if is_refused:  # the gap stays, for a server that began to listen just then
        return
    # Asking about a trusted name proves nothing, so we look it up too.
    trusted = (name for name in (address, *names) if _is_trusted(name, port) and address in _addresses(name))
    host = next(trusted, "")
    shown = host or (names[0] if len(names) == 1 and not is_local else address)
    trust = Trust(external=is_proxy or not host)
    access = named_access(f"tcp://{_bracketed(shown)}:{port}", ORIGIN_OBSERVED, trust)
    access.unhashed = "a connection"
    report.run.note_read(Read.of(access), began)


def report_lookup(report: WatchReport, name: str, began: int = 0) -> None:
    """The answer is input too, even if no connection follows."""
    recorder = urlsplit(configuration().settings.url).hostname
    if not f"{name}.".startswith(f"{recorder}."):  # a resolver may add its search domain
        name = identifier(name)
        report.gap(f"a connection to {name}", GapScope(Gap.SCOPE_HOST, name), began)


def recorder_port() -> int:
    parts = urlsplit(configuration().settings.url)
    return parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)


def _is_trusted(host: str, port: int) -> bool:
    """By a rule for the whole host. Which of its pages were fetched is not known."""
    host, rules = _bracketed(host), configuration().rules
    urls = [f"{scheme}://{host}:{port}/*" for scheme in ("tcp", *_DEFAULT_PORTS)]
    urls += [f"{scheme}://{host}/*" for scheme, default in _DEFAULT_PORTS.items() if port == default]
    return rules.trust(*urls, f"tcp://{host}:{port}")[0] is False


def _is_to_any(connection: Connecting, prefix: str, suffix: str) -> bool:
    named = (v for k, v in os.environ.items() if k.upper().startswith(prefix) and k.upper().endswith(suffix))
    return any(_is_to(connection, url) for url in named)


def _is_to(connection: Connecting, url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"//{url}")
        is_same_port = (parts.port or _DEFAULT_PORTS.get(parts.scheme)) == connection.port
        return is_same_port and connection.address in _addresses(parts.hostname or "")
    return False


@lru_cache(maxsize=256)
def _addresses(host: str) -> frozenset[str]:
    try:
        found = in_thread(lambda: socket.getaddrinfo(host, None)).result(LOOKUP_SECONDS)
    except (OSError, UnicodeError):
        return frozenset()
    return frozenset(str(each[4][0]) for each in found)


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
