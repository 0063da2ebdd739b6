"""Reads attributes and applies the allow-list to them."""

from binascii import hexlify
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from flight_recorder_processor.config.ingest import LimitSettings
from flight_recorder_processor.ingest.filters.attribute_policy import Policy, policy_of
from flight_recorder_processor.ingest.filters.claims import Claim, claim_of, is_claim
from flight_recorder_processor.ingest.otlp.wire import MESSAGES, InvalidItem, decode_string
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_processor.privacy.policy import Privacy, id_needs_masking, is_withheld
from flight_recorder_proto.privacy.digests import domain_hash
from flight_recorder_proto.record_pb2 import Erasable
from flight_recorder_proto.resources import MAX_NAME
from flight_recorder_proto.tools.values import as_text
from flight_recorder_proto.vocabulary import attributes

_MAX_CACHED_BYTES = 256
_MAX_KEPT_ELEMENTS = 128
_MAX_WORD_LENGTH = 128
# The digest in hex, and the closing bracket.
_WITHHELD_TAIL_BYTES = 33
# These are kept exactly as the record names them, so that a forwarded span leads back to it.
_OWN_NAMES = (attributes.RUN, attributes.PARENT_RUN, attributes.LEASE, attributes.READ_MANIFEST)

_KeyValue, _AnyValue = MESSAGES["KeyValue"], MESSAGES["AnyValue"]

# An attribute's key and its value as sent; its KeyValue as kept; its claim; and a serialised Erasable.
_Attribute = tuple[str, Any, bytes, Claim | None, bytes]


class Attributes(NamedTuple):
    values: dict[str, Any]
    """As they were sent: for dialects to read, never to be stored."""
    claims: tuple[Claim | None, ...]
    erasable: bytes


class _Key(NamedTuple):
    text: str
    kept: bytes
    policy: Policy
    withheld_by_operator: bool


class _Shape(NamedTuple):
    """What attributes share whose key is the same and whose text is equally long."""

    key: str
    header: bytes
    """The bytes before the text."""
    withheld_header: bytes | None
    """The kept bytes before the digest, or None if the text itself is kept."""


_NONE = Attributes({}, (), b"")
# Half the time of a named tuple's own constructor, which is written in Python.
_make_attributes: Callable[[tuple[Any, ...]], Attributes] = partial(tuple.__new__, Attributes)


class AttributeFilter:
    def __init__(self, privacy: Privacy, limits: LimitSettings) -> None:
        self._privacy = privacy
        self._limits = limits
        self._attributes: Cache[bytes, _Attribute] = Cache(16 << 20)
        self._shapes: Cache[tuple[bytes, int], _Shape] = Cache(8 << 20)
        self._keys: Cache[bytes, _Key] = Cache(2 << 20)

    def filter(self, message: Any) -> Attributes:
        """Replaces the message's attributes with what is kept of them. Raises InvalidItem or DecodeError."""
        field = message.attributes
        if not field:
            return _NONE
        self.check_count(field)
        cached = self._attributes.get
        keys, values, kept, claims, erasable = zip(
            *[cached(raw) or self._read(raw) for raw in field[:]], strict=True
        )
        field[:] = [raw for raw in kept if raw] if b"" in kept else kept
        return _make_attributes((dict(zip(keys, values, strict=True)), claims, b"".join(erasable)))

    def check_count(self, elements: Sequence[bytes]) -> None:
        if len(elements) > self._limits.attributes_per_item:
            raise InvalidItem(
                f"it has more than {self._limits.attributes_per_item:,} attributes, events or links "
                "(limits.attributes_per_item)"
            )

    def withhold(self, name: str, text: str) -> tuple[bytes, bytes]:
        """The marker that stands for content, and the Erasable that holds it if content is captured."""
        marker = self._privacy.withheld(text).encode()
        if not self._privacy.settings.capture_content:
            return marker, b""
        erasable = Erasable()
        self._privacy.capture(name, text, erasable)
        return marker, erasable.SerializeToString()

    def value_of(self, value: Any, depth: int = 0) -> Any:
        """An AnyValue as plain Python."""
        kind = value.WhichOneof("value")
        if kind == "string_value":
            return decode_string(value.string_value)
        if kind not in ("array_value", "kvlist_value"):
            return kind and getattr(value, kind)
        if depth >= self._limits.nesting:
            raise InvalidItem(f"a value is nested more than {self._limits.nesting} deep (limits.nesting)")
        if kind == "array_value":
            return [self.value_of(_AnyValue.FromString(raw), depth + 1) for raw in value.array_value.values]
        pairs = map(_KeyValue.FromString, value.kvlist_value.values)
        return {decode_string(pair.key): self.value_of(pair.value, depth + 1) for pair in pairs}

    def _read(self, raw: bytes) -> _Attribute:
        """Ids and content seldom repeat, but their shape does, and then they need no parsing."""
        shape_key = (raw[: raw[1] + 2] if len(raw) > 1 else raw, len(raw))
        shape = self._shapes.get(shape_key)
        attribute = self._by_shape(raw, shape) if shape and raw.startswith(shape.header) else None
        if attribute is None:
            attribute = self._parse(raw, shape_key)
        elif attribute[2] is raw:
            # An id, which would only crowd the cache.
            return attribute
        return (
            self._attributes.put(raw, attribute, 3 * len(raw)) if len(raw) <= _MAX_CACHED_BYTES else attribute
        )

    def _by_shape(self, raw: bytes, shape: _Shape) -> _Attribute | None:
        key, header, withheld_header = shape
        data = raw[len(header) :]
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return None
        if is_withheld(text):
            return None
        if withheld_header is None:
            return None if b"\0" in data or id_needs_masking(data) else (key, text, raw, None, b"")
        digest = self._privacy.key.hmac(domain_hash("content", data))
        return key, text, withheld_header + hexlify(digest) + b"]", None, b""

    def _parse(self, raw: bytes, shape_key: tuple[bytes, int]) -> _Attribute:
        sent = _KeyValue.FromString(raw)
        key = self._keys.get(sent.key) or self._key(sent.key)
        value, kept, erasable = self.value_of(sent.value), _KeyValue(key=key.kept), Erasable()
        self._keep(kept.value, value, key, erasable)
        data = b"" if key.policy is Policy.DROPPED else kept.SerializeToString()
        claim = None if key.withheld_by_operator else claim_of(key.text, value, self._privacy)
        if (
            type(value) is str
            and shape_key not in self._shapes
            and (shape := self._shape(raw, key, value, data))
        ):
            self._shapes.put(shape_key, shape, 4 * len(shape.header))
        return key.text, value, data, claim, erasable.SerializeToString()

    def _shape(self, raw: bytes, key: _Key, text: str, kept: bytes) -> _Shape | None:
        data = text.encode()
        is_plain = raw == _KeyValue(key=key.text.encode(), value={"string_value": data}).SerializeToString()
        if not (data and is_plain) or is_withheld(text) or is_claim(key.text):
            return None
        header = raw[: -len(data)]
        if (
            key.policy is Policy.METADATA
            and kept == raw
            and len(data) <= MAX_NAME
            and key.text.endswith("id")
        ):
            return _Shape(key.text, header, None)
        if key.policy in (Policy.CONTENT, Policy.UNKNOWN) and not self._privacy.settings.capture_content:
            return _Shape(key.text, header, kept[:-_WITHHELD_TAIL_BYTES])
        return None

    def _key(self, raw: bytes) -> _Key:
        text, settings = decode_string(raw), self._privacy.settings
        policy = policy_of(text[-MAX_NAME:])
        withheld = any(fnmatchcase(text, pattern) for pattern in settings.withhold_attributes)
        if withheld:
            policy = Policy.CONTENT
        elif policy is Policy.UNKNOWN and any(fnmatchcase(text, glob) for glob in settings.keep_attributes):
            policy = Policy.METADATA
        return self._keys.put(
            raw, _Key(text, self._privacy.name(text).encode(), policy, withheld), 3 * len(raw)
        )

    def _keep(self, kept: Any, value: Any, key: _Key, erasable: Erasable) -> None:
        """Fills the AnyValue `kept`."""
        if value is None:
            return
        if self._is_content(value, key.policy):
            text = as_text(value)
            kept.string_value = self._privacy.withheld(text).encode() if text else b""
            self._privacy.capture(key.text, text, erasable)
        elif isinstance(value, list):
            kept.array_value.SetInParent()
            for element in value:
                self._keep(child := _AnyValue(), element, key, erasable)
                kept.array_value.values.append(child.SerializeToString())
        elif isinstance(value, dict):
            kept.kvlist_value.SetInParent()
            for name, element in value.items():
                pair = _KeyValue(key=self._privacy.name(name).encode())
                self._keep(pair.value, element, self._key(f"{key.text}.{name}".encode()), erasable)
                kept.kvlist_value.values.append(pair.SerializeToString())
        elif isinstance(value, str) or key.policy in (Policy.PERSON, Policy.SESSION):
            kept.string_value = self._keep_text(str(value), key, erasable).encode()
        else:
            setattr(kept, {bool: "bool_value", int: "int_value", float: "double_value"}[type(value)], value)

    @staticmethod
    def _is_content(value: object, policy: Policy) -> bool:
        if policy is Policy.CONTENT or isinstance(value, bytes):
            return True
        if isinstance(value, list | dict):
            return policy is Policy.UNKNOWN or len(value) > _MAX_KEPT_ELEMENTS
        if not isinstance(value, str) or policy in (Policy.PERSON, Policy.PRINCIPAL, Policy.SESSION):
            return False
        return (
            policy is Policy.UNKNOWN or is_withheld(value) or (policy is Policy.WORD and not is_word(value))
        )

    def _keep_text(self, text: str, key: _Key, erasable: Erasable) -> str:
        privacy = self._privacy
        match key.policy:
            case Policy.METADATA | Policy.WORD:
                return privacy.name(text) if key.text in _OWN_NAMES else privacy.prose(text)
            case Policy.LABEL:
                return privacy.label(text)
            case Policy.PATH:
                return privacy.path(text)
            case Policy.URL:
                return privacy.location(text)
            case Policy.QUERY:
                return privacy.query(text.removeprefix("?"))
            case Policy.PERSON:
                return privacy.person(text, erasable)
            case Policy.PRINCIPAL:
                return privacy.principal(text, erasable)
            case _:
                return privacy.withheld(text, "session")


def is_word(text: str) -> bool:
    return len(text) <= _MAX_WORD_LENGTH and len(text.split()) <= 1
