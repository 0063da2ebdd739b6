"""The `[findings]` table of the configuration."""

import re
from typing import Literal, get_args

from flight_recorder_processor.config.base import ConfigTable

RunRule = Literal[
    "suspect", "secret_exposure", "no_intent", "external", "rule_of_two", "unapproved", "incomplete"
]
RUN_RULES: tuple[RunRule, ...] = get_args(RunRule)

_ADDRESS = re.compile(r"https?://[^/?#@\s]+(/[^?#\s]*)?", re.IGNORECASE)


class FindingSettings(ConfigTable, frozen=True):
    rules: tuple[str, ...] = ("suspect", "secret_exposure")
    console_url: str | None = None
    """Where people open the console, for a finding's link."""

    def __post_init__(self) -> None:
        for rule in self.rules:
            if rule not in RUN_RULES:
                raise ValueError(f"{rule!r} is not a rule for runs. Choose from {', '.join(RUN_RULES)}")
        if self.console_url is not None and not _ADDRESS.fullmatch(self.console_url):
            raise ValueError("console_url must be an address such as https://recorder.example.com")
