"""Read-manifest ids: `rm_<cut-off in nanoseconds, 16 hex digits>_<run, percent-encoded>`.

An id holds all that is needed to rebuild the manifest, so a sender can compute one offline.
"""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

_ID = re.compile(r"rm_([0-9a-f]{16})_(\S+)")


class ManifestId(NamedTuple):
    run: str
    cutoff_unix_nano: int


def format_manifest_id(run: str, cutoff_unix_nano: int) -> str:
    return f"rm_{cutoff_unix_nano:016x}_{_quoted(run)}"


@lru_cache(maxsize=1024)
def _quoted(run: str) -> str:
    # An agent forms an id for every tool call.
    return quote(run, safe="")


def parse_manifest_id(text: str) -> ManifestId | None:
    match = _ID.fullmatch(text)
    return ManifestId(unquote(match[2]), int(match[1], 16)) if match else None
