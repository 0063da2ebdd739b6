"""The `[console]` table of the configuration."""

import re
from pathlib import Path

from flight_recorder_processor.config.base import ConfigTable

# A recorded value may fill the path or the query, but must never choose the scheme or the host.
_TEMPLATE = re.compile(
    r"(?!javascript:|data:|vbscript:)[a-z][a-z0-9+.-]*://[^/?#{\s]+[/?#]\S*", re.IGNORECASE
)


class ConsoleSettings(ConfigTable, frozen=True):
    trace_url: str | None = None
    """Where a trace is shown, with `{trace_id}` in it."""
    note_url: str | None = None
    """Where a retrieval's hit is shown, with `{id}` or `{path}` in it."""
    repositories: tuple[Path, ...] = ()
    """Local clones that the console may read."""

    def __post_init__(self) -> None:
        _check("trace_url", self.trace_url, "{trace_id}")
        _check("note_url", self.note_url, "{id}", "{path}")


def _check(key: str, template: str | None, *fields: str) -> None:
    if template is not None and not (_TEMPLATE.fullmatch(template) and any(f in template for f in fields)):
        raise ValueError(
            f"{key} must be a URL with {' or '.join(fields)} after its host, "
            f"such as https://example.com/{fields[0]}"
        )
