"""Finds the path, URL, query, command or line range among a tool's arguments."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePath

from flight_recorder_client.base.harmless import harmless
from flight_recorder_proto.privacy.masking import is_email
from flight_recorder_proto.record_pb2 import Range
from flight_recorder_proto.resources import is_url, with_scheme
from flight_recorder_proto.tools.ranges import plain_key, ranges_in

MAX_NAME_LENGTH = 4096
_MAX_FILE_NAME_LENGTH = 255
_PATH_CHARACTERS = re.compile(r"[\w./@+~%#-]+")
_LONE = "\0"

_PATHS = (
    "path",
    "filepath",
    "filename",
    "file",
    "absolutepath",
    "relativepath",
    "targetfile",
    "notebookpath",
)
_URLS = ("url", "uri", "link", "href")
_QUERIES = (
    *("query", "q", "searchquery", "querytext", "question", "searchterm", "term", "keywords", "pattern"),
    *("topic", "text", "input"),
)
_COMMANDS = ("command", "cmd", "script")
_CONTENTS = ("content", "contents", "text", "filetext", "data")


class Arguments:
    """Takes a mapping, JSON text, one bare value, or a function that gives one of those when needed."""

    __slots__ = ("_given", "_named", "_target")

    def __init__(self, given: object, target: str | None = None) -> None:
        self._given, self._target = given, target
        self._named: dict[str, object] | None = None

    @property
    def given(self) -> object:
        if callable(self._given):
            self._given = harmless(self._given)()
        return self._given

    @property
    def named(self) -> dict[str, object]:
        if self._named is None:
            self._named = _by_name(self.given) or {}
        return self._named

    def resource(self) -> str:
        """The path or URL that the tool was given, or ""."""
        value = self._find(_PATHS + _URLS, _is_name)
        if isinstance(value, str) and value is self.named.get("file") and not self._target:
            # Tools that upload give this name to the content itself.
            return value if _is_file_name(value) else ""
        return "" if value is None else str(value)

    def remote_resource(self) -> str:
        """As `resource`, where it is not known to be a file here. A URL argument gets a scheme."""
        name = self.resource()
        is_given_as_url = not self._target and any(self.named.get(key) is name for key in _URLS)
        return with_scheme(name) if is_given_as_url else name

    def query(self, *, any_name: bool) -> str | None:
        """With `any_name`, the only text argument is the query, whatever it is called."""
        if isinstance(value := self._find(_QUERIES, _is_text), str):
            return value
        texts = [value for key, value in self.named.items() if isinstance(value, str) and key not in _PATHS]
        return texts[0] if any_name and len(texts) == 1 else None

    def command(self) -> str | list[str] | None:
        value = self._find(_COMMANDS, lambda value: isinstance(value, str | list))
        if isinstance(value, list):
            return value if all(isinstance(word, str) for word in value) else None
        return value if isinstance(value, str) else None

    def content(self) -> str | bytes | None:
        values = (self.named.get(key) for key in _CONTENTS)
        return next((value for value in values if isinstance(value, str | bytes)), None)

    def text(self, *keys: str) -> str:
        return next((value for value in map(self.named.get, keys) if isinstance(value, str)), "")

    def ranges(self) -> list[Range]:
        given = self.given
        return [] if type(given) is dict and len(given) < 2 else ranges_in(self.named)

    def _find(self, keys: tuple[str, ...], fits: Callable[[object], bool]) -> object:
        named = self.named
        for key in (plain_key(self._target),) if self._target else keys:
            if key in named and fits(named[key]):
                return named[key]
        lone = named.get(_LONE)
        # A bare value could be anything, so it is a resource only if it looks like one.
        if fits is _is_name and not (isinstance(lone, str) and looks_like_resource(lone)):
            return None
        return lone if fits(lone) else None


def looks_like_resource(text: str) -> bool:
    """A URL, or one word with a slash or a file extension: unlike prose, safe to keep as a name."""
    if len(text) > MAX_NAME_LENGTH or len(text.split()) != 1:
        return False
    if not any(map(str.isalpha, text)) or ("@" in text and is_email(text)):  # a date, an amount, a person
        return False
    stem, dot, extension = text.rpartition(".")
    has_extension = bool(stem and dot and extension.isalnum() and len(extension) <= 8)
    # A line of grep's output, `a.py:3:key=value`, is one word too.
    return is_url(text) or (("/" in text or has_extension) and _PATH_CHARACTERS.fullmatch(text) is not None)


@harmless
def _by_name(given: object) -> dict[str, object]:
    if isinstance(given, str) and given.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if not isinstance(given, Mapping):
        return {_LONE: given}
    return {plain_key(name): value for name, value in given.items() if isinstance(name, str)}


def _is_name(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= MAX_NAME_LENGTH and "\n" not in value and not value.startswith("data:")
    return isinstance(value, PurePath)


def _is_file_name(text: str) -> bool:
    has_extension = len(text) <= _MAX_FILE_NAME_LENGTH and re.search(r"\w\.[A-Za-z]\w{0,7}$", text)
    return bool(has_extension) or is_url(text) or os.path.exists(text)


def _is_text(value: object) -> bool:
    return isinstance(value, str)
