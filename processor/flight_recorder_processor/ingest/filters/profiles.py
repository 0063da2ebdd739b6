"""What is known of a tool before any call: from the configuration, else from its name."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from flight_recorder_processor.config.ingest import ToolSettings
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.resources import MAX_NAME
from flight_recorder_proto.tools.effects import guess_action, guess_effect, name_words
from flight_recorder_proto.tools.rules import Action

READING = ("read", "fetch", "search", "recall")

_UNCONFIGURED = ToolSettings()
_PARTIAL = frozenset({"append", "edit", "editor", "multiedit", "insert", "patch", "replace", "modify"})
_FILES = frozenset({"file", "files", "dir", "directory", "folder"})
_CODE = frozenset({"python", "code", "repl", "interpreter", "javascript", "eval"})


class Profile(NamedTuple):
    name: str
    """As it is kept."""
    words: frozenset[str]
    action: Action | None
    effect: Call.Effect
    settings: ToolSettings
    of_files: bool


class Profiles:
    def __init__(self, privacy: Privacy, tools: Mapping[str, ToolSettings]) -> None:
        self._privacy = privacy
        self._tools = tools
        self._known: Cache[str, Profile] = Cache(1 << 20)

    def of(self, tool: str) -> Profile:
        return self._known.get(tool) or self._known.put(tool, self._profile(tool), 3 * len(tool))

    def _profile(self, tool: str) -> Profile:
        matching = (settings for pattern, settings in self._tools.items() if fnmatchcase(tool, pattern))
        settings = self._tools.get(tool) or next(matching, _UNCONFIGURED)
        # In `mcp__server__tool`, the server's name says nothing of the tool.
        short = (tool.rpartition("__")[2] if tool.startswith("mcp__") else tool)[:MAX_NAME]
        words = frozenset(name_words(short))
        if settings.effect:
            effect = Call.EFFECT_READ if settings.effect == "read" else Call.EFFECT_CONSEQUENTIAL
        elif settings.action and settings.action != "none":
            effect = Call.EFFECT_READ if settings.action in READING else Call.EFFECT_CONSEQUENTIAL
        else:
            effect = guess_effect(short)
        action = settings.action or _guess(short, words, effect)
        of_files = bool(words & _FILES) or words <= {"read", "write", "cat", "view", "edit"}
        return Profile(self._privacy.name(tool), words, action, effect, settings, of_files)


def _guess(tool: str, words: frozenset[str], effect: Call.Effect) -> Action | None:
    action = guess_action(tool)
    if effect == Call.EFFECT_READ:
        return action if action in READING else "read"
    if words & {"move", "mv", "rename"}:
        return "rename"
    if "stdin" in words:
        return "shell"
    if action == "write" and words & _PARTIAL:
        return "edit"
    if action is None and "writer" in words and words & _FILES:
        return "write"
    return action or ("shell" if words & _CODE and not words & {"review", "send"} else None)
