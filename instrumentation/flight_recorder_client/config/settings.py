"""The `FLIGHT_RECORDER_…` variables that say where facts go. Imports nothing heavy."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

PREFIX = "FLIGHT_RECORDER_"
DEFAULT_URL = "http://127.0.0.1:4318"
DEFAULT_INTENT_TIMEOUT = 2.0
MAX_INTENT_TIMEOUT = 3600
INTENT_MODES = ("required", "spool", "off")
WATCH_MODES = ("tree", "process", "off")


class Settings(NamedTuple):
    url: str
    """With no trailing slash. Empty if the variable is unusable: nothing is then sent anywhere."""
    token: str
    intent: str
    intent_timeout: float
    spool: Path
    config: str
    watch: str = "tree"
    problems: tuple[str, ...] = ()
    """While there are any, consequential actions are refused."""
    holds_requested_calls: bool = False
    """Someone chose a recorder or a mode, so a call that is seen only in a model's reply waits too."""
    line_hashes: bool = True

    def __repr__(self) -> str:
        return f"Settings(url={self.url!r}, intent={self.intent!r})"


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """Never raises: a bad value is named in `problems`."""
    names = ("URL", "TOKEN", "INTENT", "INTENT_TIMEOUT", "SPOOL", "CONFIG")
    url, token, intent, timeout, spool, config = (environ.get(PREFIX + name, "").strip() for name in names)
    problems, is_chosen = [], bool(url or intent)
    url = (url or DEFAULT_URL).rstrip("/")
    if not _is_address(url):
        problems.append(f"{PREFIX}URL must be like {DEFAULT_URL}, with no credentials or query")
        url = ""
    if not (token.isascii() and token.isprintable()):
        problems.append(f"{PREFIX}TOKEN holds characters that no token has")
        token = ""
    intent = intent.lower() or "required"
    if intent not in INTENT_MODES:
        problems.append(f"{PREFIX}INTENT must be required, spool or off, not {intent!r}")
        intent = "required"
    seconds = _seconds(timeout) if timeout else DEFAULT_INTENT_TIMEOUT
    if seconds is None:
        limit = f"above 0 and at most {MAX_INTENT_TIMEOUT}"
        problems.append(f"{PREFIX}INTENT_TIMEOUT must be a number of seconds {limit}, not {timeout!r}")
    watch = environ.get(PREFIX + "WATCH", "").strip().lower() or "tree"
    if watch not in WATCH_MODES:
        problems.append(f"{PREFIX}WATCH must be tree, process or off, not {watch!r}")
        watch = "tree"
    line_hashes = environ.get(PREFIX + "LINE_HASHES", "").strip().lower() or "on"
    if line_hashes not in ("on", "off"):
        problems.append(f"{PREFIX}LINE_HASHES must be on or off, not {line_hashes!r}")
    return Settings(
        line_hashes=line_hashes == "on",
        url=url,
        token=token,
        intent=intent,
        intent_timeout=seconds or DEFAULT_INTENT_TIMEOUT,
        spool=Path(_absolute(spool)) if spool else _default_spool(url),
        config=config and _absolute(config),
        watch=watch,
        problems=tuple(problems),
        holds_requested_calls=is_chosen,
    )


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    plain = url.isascii() and url.isprintable() and not set(url) & set(" @?#")
    return parts.scheme in ("http", "https") and has_host and plain


def _seconds(text: str) -> float | None:
    try:
        seconds = float(text)
    except ValueError:
        return None
    return seconds if 0 < seconds <= MAX_INTENT_TIMEOUT else None


def _absolute(path: str) -> str:
    # Resolved now, because the agent may change its folder later.
    return os.path.abspath(os.path.expanduser(path))


def _default_spool(url: str) -> Path:
    from platformdirs import user_state_path

    # One folder for each recorder, so that no process replays facts to another's.
    return user_state_path("flight-recorder") / "spool" / hashlib.sha256(url.encode()).hexdigest()[:12]
