"""What is known about a tool before it runs: from configuration, its declaration and its name."""

from collections.abc import Mapping
from typing import NamedTuple

from flight_recorder_client.base.text import identifier
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.rules import Rules
from flight_recorder_client.resources.accesses import Trust
from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.tools.profiles import Profile, profile_of
from flight_recorder_proto.tools.rules import Action, ToolRule
from flight_recorder_proto.tools.rules import Effect as Effect

MAX_PROFILES = 4096


class ToolProfile(NamedTuple):
    name: str
    """Masked."""
    effect: Effect
    is_guessed: bool
    action: Action | None
    trust: Trust
    rule: ToolRule
    shared: Profile
    """What the planner takes."""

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
    shared = profile_of(name, identifier(name), rule, declared)
    return ToolProfile(
        name=shared.name,
        effect="read" if shared.effect == Call.EFFECT_READ else "consequential",
        is_guessed=not (rule.effect or declared),
        action=shared.action,
        trust=Trust(rule.external, rule.sensitivity),
        rule=rule,
        shared=shared,
    )
