"""A destination's headers, and keeping their values out of what is logged."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, unquote_plus, urlsplit

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.config.base import Secret
from flight_recorder_processor.config.destinations import HttpDestination
from flight_recorder_proto.privacy.masking import mask_text

_QUOTED_CHARACTERS = 300
_SHORTEST_SECRET = 4
# Such as `otlp` or `collector`.
_PLAIN_WORD = re.compile(r"[a-z_]{0,15}")


class Credentials:
    """A destination's headers.

    Secrets are read for each request, so rotation needs no restart. Raises BadInput.
    """

    def __init__(self, settings: HttpDestination) -> None:
        self._configured = settings.headers
        url = urlsplit(settings.url)
        # A webhook's path is often its secret.
        parts = [segment for segment in url.path.split("/") if not _PLAIN_WORD.fullmatch(segment)]
        parts += [pair.partition("=")[2] or pair for pair in url.query.split("&")]
        self._hidden = {form for part in parts for form in (part, unquote(part), unquote_plus(part))}
        self.headers({})

    def read(self, secret: Secret) -> str:
        value = secret.read()
        self._hidden.add(value)
        return value

    def headers(self, own: Mapping[str, str]) -> dict[str, str]:
        """`own`, over the configured ones, with names in lower case."""
        headers = {
            name.lower(): value.strip() if isinstance(value, str) else self.read(value)
            for name, value in self._configured.items()
        }
        self._hidden.update(word for value in headers.values() for word in value.split()[-1:])
        headers |= own
        self._hidden.update(own.get("authorization", "").split()[-1:])
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise BadInput(f"The value of the header {name} must be one line of ASCII text.")
        return headers

    def quote(self, text: str) -> str:
        """What a destination said, fit for a log: it may have echoed our credentials."""
        for secret in sorted(self._hidden, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[secret]")
        return printable(" ".join(mask_text(text[: 20 * _QUOTED_CHARACTERS]).split())[:_QUOTED_CHARACTERS])
