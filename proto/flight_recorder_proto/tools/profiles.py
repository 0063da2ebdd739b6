"""What is known of a tool before any call: from its rule, else its declaration, else its name."""

from typing import NamedTuple

from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.resources import MAX_NAME
from flight_recorder_proto.tools.effects import guess_action, guess_effect, name_words
from flight_recorder_proto.tools.rules import Action, Effect, ToolRule

_READING = ("read", "open", "fetch", "search", "recall")
_PARTIAL = frozenset({"append", "edit", "editor", "multiedit", "insert", "patch", "replace", "modify"})
_FILES = frozenset({"file", "files", "dir", "directory", "folder"})
_CODE = frozenset({"python", "code", "repl", "interpreter", "javascript", "eval"})


class Profile(NamedTuple):
    name: str
    """Masked, as records hold it."""
    words: frozenset[str]
    action: Action | None
    effect: Call.Effect
    rule: ToolRule
    of_files: bool
    """Its name promises a path among its arguments."""

    @property
    def searches_files(self) -> bool:
        return not self.words.isdisjoint(("grep", "glob", "file", "files"))


def profile_of(tool: str, masked_name: str, rule: ToolRule, declared: Effect | None = None) -> Profile:
    # In `mcp__server__tool`, the server's name says nothing of the tool.
    short = (tool.rpartition("__")[2] if tool.startswith("mcp__") else tool)[:MAX_NAME]
    words = frozenset(name_words(short))
    if stated := rule.effect or declared:
        effect = Call.EFFECT_READ if stated == "read" else Call.EFFECT_CONSEQUENTIAL
    elif rule.action and rule.action != "none":
        effect = Call.EFFECT_READ if rule.action in _READING else Call.EFFECT_CONSEQUENTIAL
    else:
        effect = guess_effect(short)
    of_files = bool(words & _FILES) or words <= {"read", "write", "cat", "view", "edit"}
    return Profile(masked_name, words, rule.action or _guess(short, words, effect), effect, rule, of_files)


def _guess(tool: str, words: frozenset[str], effect: Call.Effect) -> Action | None:
    action = guess_action(tool)
    if action == "read" and name_words(tool)[0] == "open":
        return "open"
    if effect == Call.EFFECT_READ:
        return action if action in _READING or action == "shell" else "read"
    if words & {"move", "mv", "rename"}:
        return "rename"
    if "stdin" in words:
        return "shell"
    if action == "write" and words & _PARTIAL:
        return "edit"
    if action is None and "writer" in words and words & _FILES:
        return "write"
    return action or ("shell" if words & _CODE and not words & {"review", "send"} else None)
