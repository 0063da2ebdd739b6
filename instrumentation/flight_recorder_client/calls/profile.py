"""What is known about a tool before it runs: from configuration, its declaration and its name."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from flight_recorder_client.base.text import identifier
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.rules import Rules
from flight_recorder_client.resources.accesses import Trust
from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.tools.effects import guess_action, guess_effect, name_words
from flight_recorder_proto.tools.rules import Action, ToolRule

Effect = Literal["read", "consequential"]

MAX_PROFILES = 4096
_READING_ACTIONS = ("read", "fetch", "search", "recall", "open")


class ToolProfile(NamedTuple):
    name: str
    """Masked."""
    effect: Effect
    is_guessed: bool
    action: Action | None
    trust: Trust
    rule: ToolRule

    def as_call(self) -> Call:
        effect = Call.EFFECT_READ if self.effect == "read" else Call.EFFECT_CONSEQUENTIAL
        return Call(tool=self.name, effect=effect, effect_guessed=self.is_guessed)


_profiles: dict[tuple[str, Effect | None], tuple[Rules, ToolProfile]] = {}


def tool_profile(name: str, declared: Effect | None) -> ToolProfile:
    """The operator's configuration wins over the tool's declaration, and that over its name."""
    rules = configuration().rules
    known = _profiles.get((name, declared))
    if known is None or known[0] is not rules:
        if len(_profiles) >= MAX_PROFILES:
            _profiles.clear()
        known = _profiles[name, declared] = rules, _profile(name, declared, rules.tool(name))
    return known[1]


def annotated_effect(annotations: object) -> Effect | None:
    """From MCP tool annotations, as an object or a dictionary."""

    def hint(*spellings: str) -> object:
        given = annotations if isinstance(annotations, Mapping) else None
        values = (given.get(s) if given is not None else getattr(annotations, s, None) for s in spellings)
        return next((value for value in values if value is not None), None)

    read_only = hint("read_only_hint", "readOnlyHint")
    if read_only is True:
        return "read"
    return (
        "consequential" if read_only is False or hint("destructive_hint", "destructiveHint") is True else None
    )


def _profile(name: str, declared: Effect | None, rule: ToolRule) -> ToolProfile:
    effect = rule.effect or declared
    action: Action | None = rule.action or guess_action(name)
    if not rule.action and action == "read" and name_words(name)[0] == "open":
        action = "open"
    if effect == "read" and not rule.action and action in ("write", "remove"):
        action = None
    if rule.action and rule.action != "none":
        seems_read_only = rule.action in _READING_ACTIONS
    else:
        seems_read_only = guess_effect(name) == Call.EFFECT_READ
    return ToolProfile(
        name=identifier(name),
        effect=effect or ("read" if seems_read_only else "consequential"),
        is_guessed=effect is None,
        action=action,
        trust=Trust(rule.external, rule.sensitivity),
        rule=rule,
    )
