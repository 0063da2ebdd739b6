"""The process that answers hooks. The first hook starts it, and it leaves when its sessions have ended.

It keeps each call in memory from one hook to the next, so nothing of a call has to rest on disk.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.config.current import configuration, use_configuration
from flight_recorder_client.hooks.link import PREFIX, HookFault, variables_in_environment, ways_on
from flight_recorder_client.hooks.sessions import Sessions
from flight_recorder_client.programs.descriptors import let_go_of_inherited
from flight_recorder_client.resources.file_hashes import signature, status_of

POLL_SECONDS = 0.5
# Within the time that a hook waits for its verdict, so that the refusal names the real cause.
MAX_INTENT_SECONDS = 20
IDLE_SECONDS = 10 * 60
# A call may be waiting for a person's approval.
IDLE_SECONDS_IN_CALL = 12 * 3600
# `flight-recorder run` gives its program other values than its watcher has.
_SET_BY_RUN = ("RUN", "PROCESS_RUN", "INHERITED", "WATCH")


class Host:
    def __init__(self, listener: socket.socket, sessions: Sessions) -> None:
        self._listener, self._sessions = listener, sessions
        self._answering: list[threading.Thread] = []
        self._heard_at = time.monotonic()
        self._configuring = threading.Lock()
        self._settings: dict[str, str] | None = None
        self._rules_version: object = None

    def serve(self, is_done: Callable[[], bool]) -> None:
        self._listener.settimeout(POLL_SECONDS)
        while True:
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                self._answering = [thread for thread in self._answering if thread.is_alive()]
                if not self._answering and is_done():
                    return
                continue
            self._heard_at = time.monotonic()
            self._answering.append(threading.Thread(target=self._answer, args=(connection,), daemon=True))
            self._answering[-1].start()

    def is_idle(self) -> bool:
        limit = IDLE_SECONDS_IN_CALL if self._sessions.has_open_call() else IDLE_SECONDS
        return not self._sessions.live() or time.monotonic() - self._heard_at > limit

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as request, suppress(OSError):
            connection.sendall(json.dumps(self._verdict(request.readline(), request.read())).encode())

    def _verdict(self, head_line: bytes, payload: bytes) -> dict[str, str]:
        try:
            head = json.loads(head_line)
            if not self._configure(head["settings"]):
                return {"elsewhere": "it serves other settings"}
            with suppress(OSError):
                Path(head["file"]).with_suffix(".heard").touch()
            given = json.loads(payload.decode(errors="replace"))
            if not self._sessions.is_left_to_an_application(given):
                self._sessions.handle(head["agent"], given)
        except IntentNotRecorded as refusal:
            return {"refusal": f"{refusal} {ways_on(head['agent'])}"}
        except json.JSONDecodeError:
            return {"fault": "its input is not JSON"}
        except Exception as fault:
            # Only the type: an error's text may quote the agent's content.
            return {"fault": str(fault) if isinstance(fault, HookFault) else type(fault).__name__}
        return {"refusal": ""}

    def _configure(self, settings: dict[str, str]) -> bool:
        """Settings hold for a whole process, so it serves only the first that it is given.

        A watcher began without the installed ones, and the rules file may have been edited.
        """
        with self._configuring:
            if self._settings is None and _own_choices().items() <= settings.items():
                self._settings = settings
                os.environ.update(settings)
                _reload_configuration()
            if settings != self._settings:
                return False
            rules = status_of(configuration().settings.config)
            if (version := rules and signature(rules)) != self._rules_version:
                self._rules_version = version
                _reload_configuration()
        return True


def _reload_configuration() -> None:
    use_configuration(None)
    loaded = configuration()
    seconds = min(loaded.settings.intent_timeout, MAX_INTENT_SECONDS)
    use_configuration(loaded._replace(settings=loaded.settings._replace(intent_timeout=seconds)))


def _own_choices() -> dict[str, str]:
    own = variables_in_environment()
    return {name: value for name, value in own.items() if name.removeprefix(PREFIX) not in _SET_BY_RUN}


def main(socket_path: str) -> None:
    listener, inode = socket.socket(fileno=os.dup(0)), os.stat(socket_path).st_ino
    let_go_of_inherited()

    def is_reachable() -> bool:
        status = status_of(socket_path)
        return status is not None and status.st_ino == inode

    sessions = Sessions(Path(socket_path).parent)
    host = Host(listener, sessions)
    host.serve(lambda: host.is_idle() or not is_reachable())
    if is_reachable():
        os.unlink(socket_path)
    listener.close()
    sessions.close()


if __name__ == "__main__":
    main(sys.argv[1])
