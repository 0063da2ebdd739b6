"""What is kept of one piece of text. Spans, logs and facts all go through here, so they name things alike."""

import re
from functools import lru_cache

from flight_recorder_processor.config.ingest import PrivacySettings
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX, DigestKey
from flight_recorder_proto.lines.hashing import HASH_BYTES
from flight_recorder_proto.privacy.digests import Domain, domain_hash, encode_text, parse_unkeyed
from flight_recorder_proto.privacy.masking import is_email, mask_identifier, mask_text, needs_masking
from flight_recorder_proto.record_pb2 import Access, AddedLines, Digest, Erasable
from flight_recorder_proto.resources import (
    MAX_NAME,
    MAX_PATH,
    is_url,
    mask_query,
    matches_pattern,
    normalise_path,
    split_url,
    without_file_scheme,
)
from flight_recorder_proto.text import REPLACEMENT

MAX_PROSE = 2048
MAX_CAPTURED = 256 << 10

_PSEUDONYM = re.compile(PSEUDONYM_PREFIX + "[0-9a-f]{32}")
_WITHHELD = re.compile(r"\[withheld:(\d{1,18}):([0-9a-f]{8}):([0-9a-f]{32})\]")
# Not the marks in a route: `/users/{id?}`, `(?P<id>…)`.
_QUERY = re.compile(r"(?<!\()\?(?![})/])\S+")
_FRAGMENT = re.compile(r"#[\w-]+=\S*")
_QUOTED = re.compile(r"""(?<!\w)(["'])(?:.*\1|.*)""", re.DOTALL)
_STATEMENT = re.compile(
    r"\s*(select|insert|update|delete|merge)\s(?!/|https?:).*(?:[=<>]|\b(?:where|values)\b)",
    re.IGNORECASE | re.DOTALL,
)
_MAX_LABEL_WORDS = 8
_DIGEST_PREFIXES = ("fr-digest:", "[withheld:")

# Cached because a call's id is checked twice in a row: as a span attribute, then for the record.
id_needs_masking = lru_cache(maxsize=16)(needs_masking)


def is_withheld(text: str) -> bool:
    """Whether this stands for a value that its sender, or an earlier recorder, left out."""
    return text.startswith(_DIGEST_PREFIXES)


class Privacy:
    """Masks, shortens or digests a value, with one method for each kind of value."""

    def __init__(self, settings: PrivacySettings, key: DigestKey) -> None:
        self.settings = settings
        self.key = key
        self._names: Cache[str, str] = Cache(2 << 20)
        self._paths: Cache[str, tuple[str, Digest | None]] = Cache(8 << 20)

    def prose(self, text: str, limit: int = MAX_PROSE) -> str:
        # Masked before it is cut: half a secret would no longer be recognised.
        return _cut(mask_text(text), limit)

    def name(self, text: str) -> str:
        """For ids and names. Two that differ stay different, even if masking or cutting alters them."""
        return self._names.get(text) or self._names.put(text, self.unique_name(text), len(text))

    def unique_name(self, text: str) -> str:
        """As `name`, for one that is seen too seldom to be worth caching."""
        if len(text) <= MAX_NAME and "\0" not in text and not id_needs_masking(encode_text(text)):
            return text
        return self._distinct(text, self.prose(text, MAX_NAME))

    def identifier(self, text: str) -> str:
        """As `name`, for what may be a URL, or may only look like an address."""
        if not is_url(text):
            return self._distinct(text, _cut(mask_identifier(text), MAX_PATH))
        kept, identity = self._resource(text)
        return kept if identity is None else self._distinct(text, kept)

    def item_id(self, text: str) -> str:
        """For the id of a hit or a memory, which in a directory of people is an address."""
        return self.name(text) if is_email(text) else self.identifier(text)

    def label(self, text: str) -> str:
        """For the name of a span or a step, which may be a whole request line, statement or prompt."""
        if statement := _STATEMENT.match(text[:MAX_PROSE]):
            return f"{statement[1]} {self.withheld(text)}"
        label = _QUERY.sub(lambda query: "?" + self.query(query[0][1:]), self.prose(text, MAX_PROSE))
        label = _QUOTED.sub(r"\1?\1", _FRAGMENT.sub("", label))
        words = len(label.split(maxsplit=_MAX_LABEL_WORDS))
        # OpenLLMetry names a CrewAI task's span after the task's instructions.
        if words > _MAX_LABEL_WORDS or (words > 1 and text.endswith(".task")):
            return self.withheld(text)
        return _cut(label, MAX_NAME)

    def query(self, text: str) -> str:
        return _cut(mask_query(mask_identifier(text), self.settings.keep_query_keys), MAX_PATH)

    def location(self, text: str) -> str:
        """For a URL, or the part of one after its host, under an attribute."""
        if is_url(text.strip()):
            kept = self._resource(text)[0]
        else:
            path, mark, query = mask_identifier(text).partition("#")[0].partition("?")
            kept = _cut(path, MAX_PATH) + mark + (query and self.query(query))
        return mask_text(kept)

    def path(self, text: str) -> str:
        """For a file's path, or a URI, under an attribute."""
        return self._resource(text)[0] if is_url(text.strip()) else _cut(mask_identifier(text), MAX_PATH)

    def name_resource(self, access: Access, name: str) -> None:
        """Sets `path`, and `identity` if it has none and the path is not the whole name."""
        access.path, identity = self._resource(name)
        if identity is not None and not access.HasField("identity"):
            access.identity.CopyFrom(identity)

    def is_trusted(self, name: str) -> bool:
        return any(matches_pattern(pattern, name) for pattern in self.settings.trusted_sources)

    def person(self, text: str, erasable: Erasable) -> str:
        """The id as given, or a pseudonym, whose name is then added to `erasable`."""
        everyone = self.settings.pseudonymise == "everyone" and not _PSEUDONYM.fullmatch(text)
        return self._pseudonym(text, erasable) if everyone and text else self.principal(text, erasable)

    def principal(self, text: str, erasable: Erasable) -> str:
        return self._pseudonym(text, erasable) if is_withheld(text) or self.name(text) != text else text

    def digest(self, domain: Domain, text: str) -> Digest:
        if is_withheld(text):
            if (unkeyed := parse_unkeyed(text)) and unkeyed.length < 1 << 63:
                return self.key.keyed(unkeyed)
            if marker := _WITHHELD.fullmatch(text):
                return Digest(length=int(marker[1]), key_id=marker[2], hmac=bytes.fromhex(marker[3]))
        return self.key.digest(domain, text)

    def withheld(self, text: str, domain: Domain = "content") -> str:
        """What stands in for content: `[withheld:LENGTH:KEY ID:DIGEST]`."""
        if text.startswith(_DIGEST_PREFIXES):
            digest = self.digest(domain, text)
            return f"[withheld:{digest.length}:{digest.key_id}:{digest.hmac.hex()}]"
        data = encode_text(text)
        return f"[withheld:{len(data)}:{self.key.id}:{self.key.hmac(domain_hash(domain, data)).hex()}]"

    def capture(self, key: str, text: str, erasable: Erasable) -> None:
        if self.settings.capture_content and not is_withheld(text):
            erasable.content.add(key=self.name(key), value=self.prose(text, MAX_CAPTURED))

    def keep_lines(self, lines: AddedLines, write: int, erasable: Erasable) -> None:
        """Keys the hashes of what one of a record's writes added. Malformed ones are as good as none."""
        are_whole = all(len(hunk) > 2 * HASH_BYTES and not len(hunk) % HASH_BYTES for hunk in lines.hunks)
        if are_whole and self.settings.line_hashes:
            erasable.lines.add(
                hunks=map(self.key.line_hashes, lines.hunks),
                maybe_older=lines.maybe_older,
                maybe_more=lines.maybe_more,
                write=write,
            )

    def _pseudonym(self, text: str, erasable: Erasable) -> str:
        pseudonym = PSEUDONYM_PREFIX + self.digest("person", text).hmac.hex()
        if not is_withheld(text) and all(name.key != pseudonym for name in erasable.names):
            erasable.names.add(key=pseudonym, value=_cut(mask_identifier(text), MAX_NAME))
        return pseudonym

    def _distinct(self, text: str, kept: str) -> str:
        return kept if kept == text else f"{kept}~{self.key.digest('identity', text).hmac[:8].hex()}"

    def _resource(self, name: str) -> tuple[str, Digest | None]:
        if cached := self._paths.get(name):
            return cached
        if (path := without_file_scheme(name)) != name:
            return self._resource(path)
        whole, masked = self._normalise(name)
        # Normalising can disguise a secret: it escapes spaces, and joins the slashes of `://`.
        if (premasked := mask_identifier(name)) != name:
            masked = mask_identifier(self._normalise(premasked)[1])
        kept = _cut(masked, MAX_PATH)
        identity = None if kept == whole else self.key.digest("identity", whole)
        return self._paths.put(name, (kept, identity), 2 * len(name))

    def _normalise(self, name: str) -> tuple[str, str]:
        """The whole name, and the name without its query values."""
        if is_url(name.strip()):
            masked, whole = split_url(name, self.settings.keep_query_keys)
            return whole or masked, masked
        path = normalise_path(name)
        return path, path if path == name else mask_identifier(path)


def _cut(text: str, limit: int) -> str:
    """Bounded, and free of NUL, which PostgreSQL and many backends refuse."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text.replace("\0", REPLACEMENT) if "\0" in text else text
