"""Adds to and removes from a JSON document that a person keeps, leaving its layout and comments alone."""

import json
import re
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"^[ \t]+(?=\")", re.MULTILINE)

Key = str | int


class _Member(NamedTuple):
    key: Key
    start: int
    value_start: int
    end: int


class JsonText:
    def __init__(self, text: str) -> None:
        """Raises JSONDecodeError."""
        self._set(text)

    @property
    def has_comments(self) -> bool:
        return self._bare != self.text

    def add(self, path: list[Key], value: object, key: str | None = None) -> None:
        """As the last member of the object or array at `path`."""
        opening, members, closing = self._container(path)
        unit = found[0] if (found := _INDENT.search(self._bare)) else "  "
        margin, inner = (f"\n{unit * depth}" for depth in (len(path), len(path) + 1))
        entry = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=unit, ensure_ascii=False)
        entry = inner + entry.replace("\n", inner)
        end = members[-1].end if members else opening + 1
        comments = self.text[end:closing].rstrip()
        after = self.text[end + len(comments) : closing] if members else margin
        self._set(self.text[:end] + "," * bool(members) + comments + entry + after + self.text[closing:])

    def remove(self, path: list[Key]) -> None:
        opening, members, closing = self._container(path[:-1])
        place = max(place for place, member in enumerate(members) if member.key == path[-1])
        text, gone = self.text, members[place]
        if place + 1 < len(members):
            comma = self._bare.index(",", gone.end)
            self._set(text[: gone.start] + (text[gone.end : comma] + text[comma + 1 :]).lstrip())
            return
        comma = self._bare.index(",", members[place - 1].end) if place else opening + 1
        comments, rest = text[comma + bool(place) : gone.start].rstrip(), text[gone.end : closing]
        if comments and not rest.lstrip(" \t").startswith("\n"):
            rest = "\n" + rest
        self._set(text[:comma] + comments + (rest if place or comments else rest.lstrip()) + text[closing:])

    def _set(self, text: str) -> None:
        self.text = text
        self._bare = _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
        self.value: Any = json.loads(self._bare)

    def _container(self, path: list[Key]) -> tuple[int, list[_Member], int]:
        """Where it opens, what it holds, and where it closes."""
        opening = self._skip(0)
        for key in path:
            opening = {each.key: each.value_start for each in self._members(opening)}[key]
        members = self._members(opening)
        return opening, members, self._skip(members[-1].end if members else opening + 1)

    def _members(self, opening: int) -> list[_Member]:
        decode, start = json.JSONDecoder().raw_decode, self._skip(opening + 1)
        members: list[_Member] = []
        while self._bare[start] not in "}]":
            key, end = decode(self._bare, start) if self._bare[opening] == "{" else (len(members), start)
            members.append(_Member(key, start, self._skip(end), decode(self._bare, self._skip(end))[1]))
            start = self._skip(members[-1].end)
        return members

    def _skip(self, position: int) -> int:
        separators = _SEPARATORS.match(self._bare, position)
        return separators.end() if separators else position
