"""The TOML file named by FLIGHT_RECORDER_CONFIG: tool effects, trust and sensitivity."""

import os
import tomllib
from pathlib import Path

import msgspec

from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_proto.resources import matches_pattern
from flight_recorder_proto.text import decode_text
from flight_recorder_proto.tools.rules import ToolRule, rule_for
from flight_recorder_proto.vocabulary.sensitivity import (
    SensitivityName,
)


class ResourceRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The trust and sensitivity of the files and URLs that match a pattern."""

    match: str
    external: bool | None = None
    sensitivity: SensitivityName | None = None


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keep_query_keys: tuple[str, ...] = ()
    tools: dict[str, ToolRule] = {}
    resources: tuple[ResourceRule, ...] = ()

    def tool(self, name: str) -> ToolRule:
        return rule_for(self.tools, name)

    def trust(self, *names: str) -> tuple[bool | None, SensitivityName | None]:
        """`external` and `sensitivity`, each from the first rule that matches a name and says it."""
        rules = [rule for rule in self.resources if any(_matches(rule.match, name) for name in names)]
        if not rules:
            return None, None
        external = next((rule.external for rule in rules if rule.external is not None), None)
        return external, next((rule.sensitivity for rule in rules if rule.sensitivity), None)


def load_rules(path: str) -> Rules:
    """Raises ConfigurationError."""
    if not path:
        return Rules()
    try:
        document = tomllib.loads(decode_text(Path(path).read_bytes()))
        _check_tools(document.get("tools"))
        return msgspec.convert(document, Rules)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        cause = "is not text in UTF-8 or UTF-16"
    except tomllib.TOMLDecodeError as error:
        cause = f"is not valid TOML: {error}"
    except msgspec.ValidationError as error:
        cause = f"has a bad setting: {error}"
    raise ConfigurationError(f"{path} (FLIGHT_RECORDER_CONFIG) {cause}")


def _check_tools(tools: object) -> None:
    # msgspec's own message would not say which tool.
    for name, rule in tools.items() if isinstance(tools, dict) else ():
        try:
            msgspec.convert(rule, ToolRule)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"in [tools.{name}]: {error}") from None


def _matches(pattern: str, name: str) -> bool:
    return matches_pattern(os.path.expanduser(pattern), name)
