"""How a hook reaches its host: a Unix socket in a folder that only its user can enter.

Importing the client takes many times as long as starting Python, so this module needs only the standard
library. A request is a line of JSON and then the agent's payload. The answer is one JSON object.
"""

import fcntl
import hashlib
import json
import os
import socket
import sys

PREFIX = "FLIGHT_RECORDER_"
_PATHS = (PREFIX + "CONFIG", PREFIX + "SPOOL")
# These say where an agent's files are, who its user is, and how the recorder is reached.
_SURROUNDINGS = (
    *("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"),
    *("GIT_CONFIG_GLOBAL", "USER", "LOGNAME", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *(f"OTEL_EXPORTER_OTLP_{name}" for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")),
)


class HookFault(Exception):
    """Its message is safe to show."""


def ways_on(agent: str) -> str:
    return (
        f"`flight-recorder doctor` says what is wrong, and `flight-recorder hooks uninstall {agent}` "
        "stops the recording from the next session on. "
        "Both are for the person to run, in a terminal of their own."
    )


def ask_host(agent: str, settings_file: str, payload: bytes) -> str:
    """The reason to refuse the call, if any. Raises HookFault or OSError."""
    settings, folder = settings_in_force(settings_file), os.path.dirname(settings_file)
    settings |= {name: os.environ[name] for name in _SURROUNDINGS if name in os.environ}
    head = json.dumps({"agent": agent, "file": settings_file, "settings": settings})
    os.makedirs(folder, mode=0o700, exist_ok=True)
    os.chdir(folder)  # a socket's path may have only about 100 bytes
    for watcher in (watcher_socket(settings), "", ""):  # a host may be just leaving
        with _connect(watcher) or _connect_to_own_host(settings) as connection:
            try:
                connection.sendall(head.encode() + b"\n" + payload)
                connection.shutdown(socket.SHUT_WR)
                answer = connection.makefile("rb").read()
            except ConnectionError:
                continue
        if answer and "elsewhere" not in (verdict := json.loads(answer)):
            if "fault" in verdict:
                raise HookFault(verdict["fault"])
            return str(verdict["refusal"])
    raise HookFault("its host process did not answer")


def settings_in_force(settings_file: str) -> dict[str, str]:
    """Those that were installed, unless the agent's environment has others."""
    try:
        with open(settings_file, "rb") as file:
            installed = dict(json.load(file)["variables"])
    except FileNotFoundError:
        installed = {}
    except (ValueError, LookupError, TypeError):
        raise HookFault(f"{settings_file} is damaged") from None
    given = variables_in_environment()
    if given.get(PREFIX + "URL", "").rstrip("/") not in ("", installed.get(PREFIX + "URL")):
        installed.pop(PREFIX + "TOKEN", None)  # it is another recorder's
    return installed | given


def variables_in_environment() -> dict[str, str]:
    ours = {name: value for name, value in os.environ.items() if name.startswith(PREFIX) and value.strip()}
    return ours | {name: os.path.abspath(os.path.expanduser(ours[name])) for name in _PATHS if name in ours}


def watcher_socket(variables: dict[str, str]) -> str:
    """Under `flight-recorder run`, the process that watches the agent is its host too."""
    process_run = variables.get(PREFIX + "PROCESS_RUN", "").split()
    return _name(process_run[0], ".socket") if process_run else ""


def missed_file(folder: str, session: str) -> str:
    return os.path.join(folder, _name(session, ".missed"))


def note_missed(folder: str, payload: bytes) -> None:
    """The session's next hook turns this into a gap."""
    try:
        with open(missed_file(folder, json.loads(payload)["session_id"]), "a"):
            pass
    except (OSError, ValueError, LookupError, TypeError):
        pass


def listen_at(name: str) -> socket.socket:
    if os.path.lexists(name):
        os.unlink(name)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(name)
    os.chmod(name, 0o600)
    listener.listen()
    return listener


def _name(key: object, suffix: str) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:24] + suffix


def _connect(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    if name and connection.connect_ex(name) == 0:
        return connection
    connection.close()
    return None


def _connect_to_own_host(settings: dict[str, str]) -> socket.socket:
    """Other settings, or an upgrade, get a host of their own."""
    name = _name((sorted(settings.items()), __file__, os.stat(__file__).st_mtime_ns), ".socket")
    if connection := _connect(name):
        return connection
    with open("starting.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        connection = _connect(name) or _start_host(name, settings)
    if connection is None:
        raise HookFault("its host process could not be started")
    return connection


def _start_host(name: str, settings: dict[str, str]) -> socket.socket | None:
    """It is handed its socket as stdin, so connections wait there until it is ready."""
    import subprocess  # only the first hook pays for it

    isolation = "-I" if sys.flags.isolated else "-EP"
    with listen_at(name) as listener:
        subprocess.Popen(
            [sys.executable, isolation, "-m", "flight_recorder_client.hooks.host", os.path.abspath(name)],
            env={**os.environ, **settings},
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return _connect(name)
