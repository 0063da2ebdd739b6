"""A webhook: `{"events": [OCSF, ...]}` or a chat message, signed as Standard Webhooks describes."""

import base64
import hmac
import time
from collections.abc import Sequence
from hashlib import sha256

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.base import Secret
from flight_recorder_processor.config.destinations import WebhookDestination
from flight_recorder_processor.export.formats.ocsf import ocsf_json
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.destinations.chat import chat_body, chat_line
from flight_recorder_processor.export.forwarding.destinations.http import JSON, Http
from flight_recorder_processor.export.forwarding.interface import EncodedItem, PartialRefusal

_BASE64_PREFIX = "whsec_"


class Webhook:
    def __init__(self, settings: WebhookDestination) -> None:
        self._settings = settings
        self._http = Http(settings)
        if settings.secret:
            self._key(settings.secret)

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        if self._settings.format == "text":
            return [chat_line(outgoing)]
        events = fit(outgoing.document(), ocsf_json, self._settings.max_record_bytes)
        return [EncodedItem(outgoing.stored.seq, event) for event in events]

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        if self._settings.format == "text":
            body = chat_body(items)
        else:
            body = b'{"events":[' + b",".join(item.data for item in items) + b"]}"
        headers = self._signature(body, self._settings.secret) if self._settings.secret else {}
        self._http.check(self._http.request(self._settings.url, body, JSON, headers))
        return []

    def close(self) -> None:
        self._http.close()

    def _signature(self, body: bytes, secret: Secret) -> dict[str, str]:
        identifier, now = f"msg_{sha256(body).hexdigest()[:32]}", str(int(time.time()))
        signature = hmac.digest(self._key(secret), f"{identifier}.{now}.".encode() + body, "sha256")
        return {
            "webhook-id": identifier,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }

    def _key(self, source: Secret) -> bytes:
        secret = self._http.credentials.read(source)
        if not secret.startswith(_BASE64_PREFIX):
            return secret.encode()
        try:
            return base64.b64decode(secret.removeprefix(_BASE64_PREFIX), validate=True)
        except ValueError:
            raise BadInput(f"A secret that starts with {_BASE64_PREFIX} must go on in base64.") from None
