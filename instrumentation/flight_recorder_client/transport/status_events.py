"""What `fr.status` and `event send` do to a status event before it may leave the process."""

import ipaddress
import os
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from flight_recorder_client.config.settings import PREFIX, Settings
from flight_recorder_proto.privacy.status_masking import MaskingFailed
from flight_recorder_proto.status_events import DELIVERY, BadEvent, Event, clean_event, encode_event

CONFIRM_VARIABLE = PREFIX + "CONFIRM"
ATTEMPT_SECONDS = 5.0


class Unconfirmed(Exception):
    """The event would leave this machine, and nobody has said that it may."""


def masked_event(document: Mapping[str, object]) -> Event:
    """Raises BadEvent, or MaskingFailed for any other fault: then nothing may be sent or spooled."""
    # Twice, because masking can lengthen a text past the limit that the recorder will apply.
    return _cleaned(_cleaned(document))


def for_delivery(event: Event) -> bytes:
    """The bytes to send, retry and spool. However often they arrive, they are one event."""
    stamps = zip(DELIVERY, (os.urandom(16).hex(), str(time.time_ns())), strict=True)
    return encode_event(_cleaned(dict(stamps) | event))


def require_confirmation(settings: Settings, confirmed: bool, option: str) -> None:
    """Raises Unconfirmed. `option` is how this sender's user confirms."""
    by_variable = os.environ.get(CONFIRM_VARIABLE, "").strip().lower() in ("1", "true", "yes", "on")
    if not (confirmed or by_variable or _is_loopback(urlsplit(settings.url).hostname or "")):
        raise Unconfirmed(
            f"{settings.url} is not on this machine, so nothing was sent or spooled. "
            f"Pass {option}, or set {CONFIRM_VARIABLE}=1."
        )


def _cleaned(document: Mapping[str, object]) -> Event:
    try:
        return clean_event(document)
    except (BadEvent, MaskingFailed):
        raise
    except Exception as error:
        # Only the type: the error's text may quote what could not be masked.
        raise MaskingFailed(type(error).__name__) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
