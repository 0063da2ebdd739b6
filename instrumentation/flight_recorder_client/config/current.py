"""The settings and rules in force in this process."""

from typing import NamedTuple

from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.base.harmless import own_work, warn_once
from flight_recorder_client.config.rules import Rules, load_rules
from flight_recorder_client.config.settings import Settings, load_settings


class Configuration(NamedTuple):
    """The settings from the environment, with the rules from the TOML file."""

    settings: Settings
    rules: Rules


_current: Configuration | None = None


def configuration() -> Configuration:
    """Read from the environment at first use. Never raises: see `settings.problems`."""
    if _current is not None:
        return _current
    loaded = load_configuration()
    use_configuration(loaded)
    for problem in loaded.settings.problems:
        warn_once(f"{problem}. Consequential tools are refused until this is fixed.")
    return loaded


def load_configuration() -> Configuration:
    with own_work:
        settings = load_settings()
        try:
            return Configuration(settings, load_rules(settings.config))
        except ConfigurationError as error:
            return Configuration(settings._replace(problems=(*settings.problems, str(error))), Rules())


def use_configuration(replacement: Configuration | None) -> Configuration | None:
    """Returns the one that was in force. With None, the environment is read again at next use."""
    global _current
    previous, _current = _current, replacement
    return previous
