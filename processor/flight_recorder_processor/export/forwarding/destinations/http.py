"""One HTTP request to a destination, with its statuses mapped once."""

import gzip
import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx

from flight_recorder_processor.config.destinations import HttpDestination
from flight_recorder_processor.export.formats.ocsf import PRODUCT_VERSION
from flight_recorder_processor.export.forwarding.destinations.credentials import Credentials
from flight_recorder_processor.export.forwarding.interface import Faulted, Hold, Rejected, TooBig, tls_context

# It logs each request's whole URL, which can hold a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

JSON = "application/json"

_MAX_REPLY_BYTES = 4 << 20
_HTML = re.compile(rb"\s*(\xef\xbb\xbf)?<(!doctype|!--|html|head|body|title|meta|script|h1|div|p)", re.I)
_ADVICE = {
    **dict.fromkeys((401, 403, 407), "Check its credentials."),
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: give the final address."),
    **dict.fromkeys((404, 405, 415), "Check its address."),
}


class HttpReply(NamedTuple):
    status: int
    media_type: str
    body: bytes
    retry_after: str

    @property
    def is_page(self) -> bool:
        return bool(_HTML.match(self.body)) or ("html" in self.media_type and b"<" in self.body)

    def json(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object."""
        try:
            document = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return document if isinstance(document, dict) else {}


class Http:
    """The HTTP client of one destination."""

    def __init__(self, settings: HttpDestination) -> None:
        self.credentials = Credentials(settings)
        self.address = settings.address
        self._settings = settings
        self._client = httpx.Client(
            verify=tls_context(settings) if settings.uses_tls else False,
            timeout=settings.timeout_seconds,
            headers={"user-agent": f"flight-recorder/{PRODUCT_VERSION}", "accept-encoding": "identity"},
        )

    def url(self, path: str, *replacing: str) -> str:
        """The configured URL and `path`. Users often give the whole URL, so that ending is dropped."""
        parts = urlsplit(self._settings.url)
        base = parts.path.rstrip("/")
        for ending in (path, *replacing):
            base = base.removesuffix(ending)
        return parts._replace(path=base + path).geturl()

    def request(
        self,
        url: str,
        body: bytes,
        media_type: str,
        headers: Mapping[str, str] | None = None,
        method: str = "POST",
    ) -> HttpReply:
        """Raises Hold if there is no reply."""
        own = {"content-type": media_type, **(headers or {})}
        if body and self._settings.compression == "gzip":
            body, own["content-encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        deadline = time.monotonic() + 2 * self._settings.timeout_seconds
        try:
            with self._client.stream(
                method, url, content=body, headers=self.credentials.headers(own)
            ) as reply:
                received = bytearray()
                for chunk in reply.iter_bytes():
                    received += chunk
                    if len(received) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                        raise Hold(f"The reply of {self.address} does not end. Check its address.")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = self.credentials.quote(str(error)) or type(error).__name__
            raise Hold(
                f"{self.address} cannot be reached: {reason.rstrip('.')}.{self._hint(error)}"
            ) from None
        media_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
        return HttpReply(reply.status_code, media_type, bytes(received), reply.headers.get("retry-after", ""))

    def check(self, reply: HttpReply, explain: Callable[[HttpReply], str] | None = None) -> None:
        """Raises TooBig, Rejected or Hold unless the reply is a success."""
        if 200 <= reply.status < 300:
            if reply.is_page:
                raise self.not_understood(reply)
            return
        reason = self.describe(reply, explain)
        if reply.status == 413:
            raise TooBig(reason)
        if reply.status in (400, 422):
            raise Rejected(reason)
        raise (Faulted if reply.status == 500 else Hold)(reason, _seconds(reply.retry_after))

    def describe(self, reply: HttpReply, explain: Callable[[HttpReply], str] | None = None) -> str:
        text = "" if reply.is_page else (explain and explain(reply)) or reply.body.decode(errors="replace")
        said = f": {self.credentials.quote(text).rstrip('.')}" if text.strip() else ""
        return f"{self.address} answered {reply.status}{said}. {_ADVICE.get(reply.status, '')}".strip()

    def not_understood(self, reply: HttpReply) -> Hold:
        what = "an HTML page" if reply.is_page else f"a reply that is not {self._settings.type}'s"
        return Hold(f"{self.address} answered {reply.status} with {what}: not a delivery. Check its address.")

    def close(self) -> None:
        self._client.close()

    def _hint(self, error: Exception) -> str:
        if "WRONG_VERSION_NUMBER" in str(error):
            return " If that port has no TLS, use http://."
        if isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
            grpc = " If that is a gRPC port (usually 4317), use grpc://." * (self._settings.type == "otlp")
            return grpc + " If it has TLS, use https://." * (not self._settings.uses_tls)
        return ""


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
