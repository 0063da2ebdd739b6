"""The files and links that a search lists in plain text or Markdown.

A link in the middle of a sentence is part of a hit's text, which is content, so it is left alone.
"""

import re

from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.arguments import looks_like_resource

_URL = r"https?://(?:[^\s<>()\[\]\"'`\\]|\([^\s()]{0,200}\)){1,4096}"
_BULLET = r"^[ \t>*#+-]{0,12}(?:\[?\d{1,4}[.)\]:][ *]{0,4})?"
_LINK = re.compile(
    rf"{_BULLET}\[(?P<title>[^\n]{{0,300}}?)\]\((?P<markdown>{_URL}|[^\s()]{{1,4096}})[) ]"
    r"|\b(?:url|link|href|source)[\"'*]{0,2}[:=>][\"'* <]{0,4}"
    rf"(?P<labelled>{_URL}|[\w./-]{{1,4096}}(?=[\"']|\r?$))"
    rf"|{_BULLET}<?(?P<first>{_URL})"
    rf"|(?:[-\u2013\u2014:|] <?| \()(?P<last>{_URL})[)>]?[ \r]?$",
    re.IGNORECASE | re.MULTILINE,
)
# `path`, or grep's `path:12:text`.
_FILE_LINE = re.compile(r"(?:[-*] )?([^\s:]{1,4096})(?::.*)?")
# grep's `a.py-3-text` is a line near a match, but `notes/2026-01-02.md` is a file.
_BESIDE_MATCH = re.compile(r"\S{1,4096}?\.\w{1,9}-\d{1,9}-")
_FILLER = re.compile(r"\S{1,4096}?-\d{1,9}-.*|--|Found \d+ \w+.{0,80}|")
_URL_IN_PROSE = re.compile(r"https?://[^\s<>\"'`]*[^\s<>\"'`.,;:!?)]")


def listed_files(text: str) -> list[str]:
    """Empty unless every line is about a file."""
    files: dict[str, None] = {}
    for line in map(str.strip, text.split("\n")):
        match = None if is_url(line) else _FILE_LINE.fullmatch(line)
        if match and looks_like_resource(match[1]) and not _BESIDE_MATCH.match(line):
            files[match[1]] = None
        elif not _FILLER.fullmatch(line):
            return []
    return list(files)


def listed_links(text: str) -> dict[str, str]:
    """Each URL or path, in order, with its title if it has one."""
    links: dict[str, str] = {}
    for match in _LINK.finditer(text):
        bare = match["labelled"] or match["first"] or match["last"] or ""
        if looks_like_resource(link := match["markdown"] or bare.rstrip(".,;:*")):
            links.setdefault(link, match["title"] or "")
    return links


def urls_in(prose: str) -> list[str]:
    return _URL_IN_PROSE.findall(prose)
