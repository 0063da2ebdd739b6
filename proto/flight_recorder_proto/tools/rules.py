"""The rule schema: what a tool does, where its name and arguments do not say."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal

import msgspec

from flight_recorder_proto.vocabulary.sensitivity import SensitivityName

Action = Literal[
    "read", "open", "fetch", "search", "recall", "write", "edit", "remove", "rename", "shell", "none"
]
Effect = Literal["read", "consequential"]


class ToolRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[tools.NAME]` table, in the agent's rules file or in the recorder's configuration."""

    action: Action | None = None
    effect: Effect | None = None
    target: str | None = None
    """The argument that holds the path, URL, query or command. Dots lead into nested objects."""
    content: str | None = None
    """The argument that holds what is written."""
    prefix: str = ""
    """Put before the target, to make a URI of a bare id."""
    source: str | None = None
    """The server or data source behind the tool."""
    reads: tuple[str, ...] | None = None
    """If given, even empty, it answers for what the tool reads where that cannot be seen."""
    external: bool | None = None
    sensitivity: SensitivityName | None = None


NO_RULE = ToolRule()


def rule_for(rules: Mapping[str, ToolRule], tool: str) -> ToolRule:
    """The rule with that exact name, else the first glob that matches."""
    globs = (rule for pattern, rule in rules.items() if fnmatchcase(tool, pattern))
    return rules.get(tool) or next(globs, NO_RULE)
