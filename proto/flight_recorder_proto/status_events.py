"""What a status event may hold. The sender applies this before anything leaves it, and the recorder again."""

import difflib
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from flight_recorder_proto.privacy.digests import format_unkeyed, parse_unkeyed, unkeyed_digest
from flight_recorder_proto.privacy.masking import is_email, mask_identifier
from flight_recorder_proto.privacy.status_masking import marker_for_key, mask_note
from flight_recorder_proto.record_pb2 import Digest

Event = dict[str, Any]

MAX_PAYLOAD_BYTES = 16_384
MAX_SUMMARY_CHARACTERS = 2000
MAX_NAME_CHARACTERS = 256
MAX_TAGS = 32
MAX_METADATA_DEPTH = 8

PEOPLE = ("actor", "on_behalf_of")
DEDUPE_FIELDS = ("agent", "source", "event_type", "task_id", "dedupe_key")
_REQUIRED = ("source", "event_type")
_NAMES = (*_REQUIRED, "severity", "agent", *PEOPLE, "task_id", "run", "dedupe_key")
# A sender sets these once for each event. The id makes a retry or a replay no new event, even with no
# dedupe key; the time says when an event that waited in a spool happened.
DELIVERY = {"delivery_id": re.compile("[0-9a-f]{32}"), "sent_unix_nano": re.compile("[0-9]{1,19}")}
FIELDS = (*_NAMES, "summary", "tags", "metadata", "contains_secret", *DELIVERY)

_SURROGATE = re.compile("[\ud800-\udfff]")
# What follows a name that masking altered, on its way to the recorder.
_IDENTITY = re.compile(r"~(fr-digest:[0-9]{1,4}:[0-9a-f]{64})\Z")


class BadEvent(ValueError):
    """The message never quotes a value."""

    def __init__(self, message: str, http_status: int = 422) -> None:
        super().__init__(message)
        self.http_status = http_status


def parse_event(text: str | bytes) -> Mapping[str, object]:
    """Raises BadEvent."""

    def keep_first_warning(pairs: list[tuple[str, object]]) -> dict[str, object]:
        # Of two equal keys JSON keeps the last, which must not undo a `true`.
        return dict(pairs + [pair for pair in pairs if pair == ("contains_secret", True)])

    try:
        document = json.loads(text, object_pairs_hook=keep_first_warning)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise BadEvent(f"The event is not JSON: {error.msg.lower()} ({where}).", 400) from None
    except (ValueError, RecursionError):
        raise BadEvent("The event is not UTF-8 JSON of a sensible depth and size.", 400) from None
    if not isinstance(document, dict):
        raise BadEvent("An event is one JSON object, with at least source and event_type.", 400)
    return document


def clean_event(document: Mapping[str, object]) -> Event:
    """The checked and masked event, with no empty field. Idempotent. Raises BadEvent or MaskingFailed."""
    return {field: _masked_field(field, value) for field, value in _checked(document).items()}


def encode_event(event: Mapping[str, object]) -> bytes:
    return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def mask_name(field: str, value: str) -> str:
    """A field's value as an event carries it. Masked names look alike, so each gets a digest."""
    name, identity = split_identity(value)
    if field == "severity":
        return mask_note(name.lower() if mask_note(name) == name else name)
    # The recorder needs an address to give the person their pseudonym.
    masked = mask_identifier(name) if field in PEOPLE and is_email(name) else mask_note(name)
    if identity is None and masked != name:
        identity = unkeyed_digest("identity", name)
    return _with_identity(masked, identity)


def split_identity(value: str) -> tuple[str, Digest | None]:
    """A masked name, and the unkeyed digest of what it was. Only a keyed one may be stored."""
    match = _IDENTITY.search(value)
    return (value[: match.start()], parse_unkeyed(match[1])) if match else (value, None)


def map_names(event: Event, change: Callable[[str], str]) -> Event:
    names: Event = {field: change(event[field]) for field in _NAMES if field in event}
    if "tags" in event:
        names["tags"] = list(map(change, event["tags"]))
    return event | names


def _with_identity(name: str, identity: Digest | None) -> str:
    return name if identity is None else f"{name}~{format_unkeyed(identity)}"


def _checked(document: Mapping[str, object]) -> Event:
    if (flag := document.get("contains_secret")) is not None and flag is not False:
        raise BadEvent(
            "contains_secret is set, so the event is refused and nothing of it is kept."
            if flag is True
            else "contains_secret must be true or false; the event is refused."
        )
    for field in document.keys() - set(FIELDS):
        near = difflib.get_close_matches(field, FIELDS, n=1)
        advice = f"Did you mean {near[0]}?" if near else "Put anything else under metadata."
        raise BadEvent(f"An event has no field {mask_note(field[:MAX_NAME_CHARACTERS])!r}. {advice}")
    event: Event = {field: _name(field, document.get(field)) for field in _NAMES}
    for field in _REQUIRED:
        if not event[field]:
            raise BadEvent(f"{field} is required, and must not be empty.")
    event["severity"] = event["severity"] or "info"
    event["summary"] = _text("summary", document.get("summary"), MAX_SUMMARY_CHARACTERS)
    event["tags"] = _tags(document.get("tags"))
    metadata = document.get("metadata")
    if metadata is not None and not isinstance(metadata, dict):
        raise BadEvent("metadata must be a JSON object.")
    event["metadata"] = _plain(metadata, MAX_METADATA_DEPTH)
    for field, form in DELIVERY.items():
        event[field] = _name(field, document.get(field))
        if event[field] and not form.fullmatch(event[field]):
            raise BadEvent(f"{field} must match {form.pattern}.")
    event = {field: value for field, value in event.items() if value}
    if (size := len(encode_event(event))) > MAX_PAYLOAD_BYTES:
        raise BadEvent(f"The payload has {size} bytes, over the limit of {MAX_PAYLOAD_BYTES} bytes.", 413)
    return event


def _name(field: str, value: object) -> str:
    # Build numbers and ticket numbers arrive as JSON numbers.
    value = str(value) if type(value) is int else value
    name, identity = split_identity(value) if isinstance(value, str) else (value, None)
    return _with_identity(_text(field, name, MAX_NAME_CHARACTERS).strip(), identity)


def _text(field: str, value: object, limit: int) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise BadEvent(f"{field} must be a string.")
    if len(value) > limit:
        raise BadEvent(f"{field} has {len(value)} characters, over the limit of {limit} characters.", 413)
    return _SURROGATE.sub("\ufffd", value)


def _tags(tags: object) -> list[str]:
    if tags is None:
        return []
    if not isinstance(tags, list | tuple):
        raise BadEvent("tags must be a list of strings.")
    if len(tags) > MAX_TAGS:
        raise BadEvent(f"There are {len(tags)} tags, over the limit of {MAX_TAGS} tags.", 413)
    return [name for tag in tags if (name := _name("A tag", tag))]


def _plain(value: object, depth: int) -> object:
    if isinstance(value, dict | list) and not depth:
        raise BadEvent(f"metadata is nested deeper than the limit of {MAX_METADATA_DEPTH} levels.")
    if isinstance(value, dict):
        return {_plain(str(key), 0): _plain(inner, depth - 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner, depth - 1) for inner in value]
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise BadEvent("metadata may hold only strings, finite numbers, booleans, null, lists and objects.")


def _masked_field(field: str, value: Any) -> object:
    if field in DELIVERY:
        return value
    if field == "tags":
        return list(dict.fromkeys(mask_name("tag", tag) for tag in value))
    return mask_name(field, value) if field in _NAMES else _masked(value)


def _masked(value: object) -> object:
    if isinstance(value, str):
        return mask_note(value)
    if isinstance(value, list):
        return [_masked(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    masked: dict[str, object] = {}
    # Lists of headers and of variables are often written {"name": "API_TOKEN", "value": "…"}.
    label = value.get("name", value.get("key"))
    for key, inner in value.items():
        name = first_choice = mask_note(key)
        if name != key:
            number = 1
            while name in masked or name in value:
                number += 1
                name = f"{first_choice} {number}"
        marker = marker_for_key(label if key == "value" and isinstance(label, str) else key)
        masked[name] = (
            marker if marker and inner is not None and not isinstance(inner, bool) else _masked(inner)
        )
    return masked
