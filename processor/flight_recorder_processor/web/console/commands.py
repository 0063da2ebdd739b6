"""The commands that pages suggest, with what each needs in order to reach this recorder."""

import re
import shlex

from markupsafe import Markup
from starlette.requests import Request

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.config.loading import Config, log_options
from flight_recorder_processor.web.browsers import is_direct
from flight_recorder_processor.web.sign_in import is_tls


class Commands:
    def __init__(self, request: Request) -> None:
        caller = getattr(request.state, "caller", None)
        config: Config | None = getattr(request.state, "config", None)
        # Where the log is kept is not for everyone to know.
        is_operator = bool(caller and caller.sees_every_owner)
        self._log_options = log_options(config) if config and is_operator else ""
        self.needs_token = not (is_operator and is_direct(dict(request.scope["headers"])))
        self.url = shlex.quote(f"{'https' if is_tls(request) else 'http'}://{request.headers.get('host')}")

    def on_recorder(self, words: str) -> str:
        """To be run on the recorder's machine."""
        return f"flight-recorder {words}{self._log_options}"

    def explain(self, target: str) -> str:
        """To be run on the reader's machine."""
        options = f" --url {self.url}" if self.needs_token else self._log_options
        return f"flight-recorder explain{options} {shlex.join([*['--'] * target.startswith('-'), target])}"

    def within(self, message: str) -> Markup:
        """An error's message, with each command that it names completed."""
        parts = re.split(r"`flight-recorder ([a-z ]+)`", printable(message))
        return Markup("").join(
            Markup("<code>{}</code>").format(self.on_recorder(part)) if number % 2 else part
            for number, part in enumerate(parts)
        )
