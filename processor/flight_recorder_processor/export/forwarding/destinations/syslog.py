"""Syslog: RFC 5424 messages, octet-counted (RFC 6587), over TCP or TLS (RFC 5425).

Syslog has no acknowledgement. So each batch has a connection of its own, and counts as delivered when the
receiver closes it after we have: one that closed with data unread would reset it instead.
"""

import os
import re
import socket
import ssl
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from flight_recorder_processor.config.destinations import SyslogDestination
from flight_recorder_processor.export.formats.cef import cef_line
from flight_recorder_processor.export.formats.ocsf import ocsf_json, severity_of
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.interface import (
    EncodedItem,
    Hold,
    PartialRefusal,
    tls_context,
)
from flight_recorder_processor.records.json_form import Json

# From OCSF's: informational, notice, warning, error, critical.
_SEVERITIES = {1: 6, 2: 5, 3: 4, 4: 3, 5: 2}


class Syslog:
    def __init__(self, settings: SyslogDestination) -> None:
        self._settings = settings
        self._tls = tls_context(settings) if settings.uses_tls else None
        self._hostname = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        messages = fit(outgoing.document(), self._message, self._settings.max_record_bytes)
        return [EncodedItem(outgoing.stored.seq, b"%d %b" % (len(message), message)) for message in messages]

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        url, timeout = urlsplit(self._settings.url), self._settings.timeout_seconds
        try:
            with ExitStack() as stack:
                connection = stack.enter_context(
                    socket.create_connection((url.hostname, url.port or 0), timeout)
                )
                if self._tls:
                    connection = self._tls.wrap_socket(connection, server_hostname=url.hostname)
                    stack.enter_context(connection)
                connection.sendall(b"".join(item.data for item in items))
                _finish(connection, timeout)
        except OSError as error:
            raise Hold(f"{self._settings.address} did not take the messages: {error}.") from None
        return []

    def close(self) -> None:
        pass

    def _message(self, document: Json) -> bytes:
        priority = self._settings.facility * 8 + _SEVERITIES[severity_of(document)]
        # RFC 5424 allows six digits of a second.
        header = (
            f"<{priority}>1 {document['time'][:-4]}Z {self._hostname} flight-recorder - {document['kind']} - "
        )
        return header.encode() + (cef_line if self._settings.format == "cef" else ocsf_json)(document)


def _finish(connection: socket.socket, timeout: float) -> None:
    connection.setblocking(False)
    with suppress(BlockingIOError, ssl.SSLWantReadError):
        raise _not_syslog() if connection.recv(1) else ConnectionError("it closed the connection early")
    connection.settimeout(timeout)
    if isinstance(connection, ssl.SSLSocket):
        # Many receivers close without answering our close_notify.
        with suppress(ssl.SSLEOFError):
            connection.unwrap()
    else:
        connection.shutdown(socket.SHUT_WR)
        if connection.recv(1):
            raise _not_syslog()
    if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))


def _not_syslog() -> ConnectionError:
    return ConnectionError("it answered, which a syslog receiver never does; check its address")
