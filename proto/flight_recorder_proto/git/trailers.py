"""The trailers that name a commit's run. Anyone can type them, so they are a claim and never evidence.

    Run: run_c04e
    Lease: lse_a81f
    Principal: agt_release
    On-Behalf-Of: usr_42
    Purpose: Update the rollback runbook
    Read-Manifest: rm_18dd0c5f0e6a1c00_run_c04e

A message holds one such group for each run that made or rewrote the commit. A long value
goes on in indented lines, as git allows.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

from flight_recorder_proto.privacy.masking import mask_text

MAX_TEXT_LENGTH = 300
# commitlint allows 100, and `git merge --squash` indents the messages that it quotes by 4.
MAX_COLUMNS = 96


class Trailers(NamedTuple):
    run: str
    lease: str = ""
    principal: str = ""
    on_behalf_of: str = ""
    purpose: str = ""
    read_manifest: str = ""


_KEYS = dict(
    zip(
        Trailers._fields,
        ("Run", "Lease", "Principal", "On-Behalf-Of", "Purpose", "Read-Manifest"),
        strict=True,
    )
)
_IDS = ("run", "read_manifest")
_FIELDS = {key.lower(): field for field, key in _KEYS.items()}
# `git merge --squash` indents the messages that it quotes.
_OURS = re.compile(rf"[ \t]*({'|'.join(_FIELDS)})[ \t]*:(.*)", re.IGNORECASE | re.ASCII)
_ANY_TRAILER = re.compile(r"[\w-]+: |\(cherry picked from commit ", re.ASCII)
_SCISSORS = " ------------------------ >8 ------------------------"


def format_trailers(trailers: Trailers) -> list[str]:
    """The masked lines of each field that has a value. No value can start another trailer."""
    run = mask_text(trailers.run)
    values = {field: _one_line(value) for field, value in trailers._asdict().items()}
    values["run"] = _quoted(run)
    # A manifest id spells out its run, so it would give away what masking hid.
    values["read_manifest"] = "".join(trailers.read_manifest.split()) if run == trailers.run else ""
    return [line for field, value in values.items() if value for line in _folded(_KEYS[field], value)]


def parse_trailers(message: str) -> list[Trailers]:
    """Each distinct group, in order, wherever in the message a squash has left it."""
    return list(dict.fromkeys(trailers for trailers, _ in _groups(message.split("\n"))))


def add_trailers(message: str, trailers: Trailers, comment: str | None = "#") -> str:
    """Ends the message with this run's group, in place of an older one. Other runs' groups stay.

    `comment` starts the lines that git will strip. An empty message stays empty, so git still refuses it.
    """
    lines = message.removesuffix("\n").split("\n")
    end = _end_of_text(lines, comment)
    text, rest = lines[:end], lines[end:]
    if all(not line.strip() or line.startswith("Signed-off-by: ") for line in text):
        return message
    group = format_trailers(trailers)
    run = unquote(_quoted(mask_text(trailers.run)))
    older = {
        number
        for found, numbers in _groups(text)
        for number in numbers
        if found.run == run and numbers[0] > 0 and not text[numbers[0]][0].isspace()
    }
    text = [line for number, line in enumerate(text) if number not in older]
    while not text[-1].strip():
        text.pop()
    return "\n".join([*text, *([] if _ends_in_trailers(text) else [""]), *group, *rest]) + "\n"


def _quoted(run: str) -> str:
    return quote(run, safe=":/+=,[]", errors="replace")


def _folded(key: str, value: str) -> Iterator[str]:
    """Breaks between words where it can."""
    start = f"{key}: "
    while value:
        end = len(value)
        while _columns(start + value[:end]) > MAX_COLUMNS:
            end = min(end - 1, MAX_COLUMNS)
        if end < len(value) and " " in value[: end + 1]:
            end = value.rindex(" ", 0, end + 1)
        yield start + value[:end]
        start, value = " ", value[end:].lstrip(" ")


def _columns(text: str) -> int:
    """As JavaScript counts them, in which an emoji is two."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def _one_line(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in mask_text(text))
    # Joining words or cutting one can form something new that needs masking.
    return mask_text(" ".join(printable.split())[:MAX_TEXT_LENGTH].rstrip())


def _groups(lines: list[str]) -> Iterator[tuple[Trailers, list[int]]]:
    """Each group with the numbers of its lines. One ends at a blank line, or where a key repeats."""
    values: dict[str, str] = {}
    numbers: list[int] = []
    field, margin = None, 0
    for number, line in enumerate([*lines, ""]):
        indent = len(line) - len(line.lstrip(" "))
        if field and indent == margin + 1 and line.strip():
            values[field] += " " * (field not in _IDS) + line.strip()
            numbers.append(number)
            continue
        margin = indent
        match = _OURS.fullmatch(line)
        field = _FIELDS[match[1].lower()] if match else None
        if not line.strip() or field in values:
            # "Run: make test" is prose: an id has no spaces.
            if len(values.get("run", "").split()) == 1:
                yield Trailers(**values | {"run": unquote(values["run"])}), numbers
            values, numbers = {}, []
        if match and field:
            values[field] = match[2].strip()
            numbers.append(number)


def _end_of_text(lines: list[str], comment: str | None) -> int:
    end = lines.index(comment + _SCISSORS) if comment and comment + _SCISSORS in lines else len(lines)
    while end and (not lines[end - 1].strip() or (comment and lines[end - 1].startswith(comment))):
        end -= 1
    return end


def _ends_in_trailers(lines: list[str]) -> bool:
    """Git reads only the last paragraph as trailers, so ours must join any that are there."""
    blanks = [number for number, line in enumerate(lines) if not line.strip()]
    if not blanks or not any(line.strip() for line in lines[: blanks[-1]]):
        return False
    paragraph = lines[blanks[-1] + 1 :]
    keyed = [line for line in paragraph if not line[0].isspace()]
    if keyed[:1] != paragraph[:1] or not all(map(_ANY_TRAILER.match, keyed)):
        return False
    # One of our keys outside any group would be read as part of the group that follows it.
    grouped = {number for _, numbers in _groups(paragraph) for number in numbers}
    return all(number in grouped for number, line in enumerate(paragraph) if _OURS.fullmatch(line))
