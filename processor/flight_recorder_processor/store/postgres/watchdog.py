"""Notices a PostgreSQL server that hangs. Its kernel still acknowledges packets, so TCP never gives up."""

import select
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import make_conninfo
from psycopg.errors import ConnectionTimeout
from psycopg.waiting import Wait

from flight_recorder_processor.store.tables.database import Row

Result = TypeVar("Result")

_PATIENCE_SECONDS = 2
_POLL_EVENTS = {Wait.R: select.POLLIN, Wait.W: select.POLLOUT, Wait.RW: select.POLLIN | select.POLLOUT}


class Silent(psycopg.OperationalError):
    """The server accepts packets, but does not answer."""

    def __init__(self) -> None:
        super().__init__("it does not answer")


class WatchedConnection(psycopg.Connection[Row]):
    """A statement may take any time, as a prune's does, for as long as `when_slow` does not raise Silent."""

    when_slow: Callable[["WatchedConnection"], None] = staticmethod(lambda connection: None)

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        try:
            return super().wait(_watched(gen, self), *arguments, **options)
        except (Silent, KeyboardInterrupt):
            # The statement's answer is still to come, so the connection is of no more use.
            self.pgconn.finish()
            raise


class SilenceWatch:
    """Probes a slow server. Once it is found silent, callers fail at once rather than each waiting."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._silent = threading.Event()
        self._probing = threading.Lock()

    def raise_if_silent(self) -> None:
        if self._silent.is_set():
            raise Silent

    def probe(self, waiting: WatchedConnection) -> None:
        """Raises Silent unless a new connection to the same host gets an answer. A URL may name several."""
        info = waiting.info
        same_host = make_conninfo(self._conninfo, host=info.host, hostaddr=info.hostaddr, port=info.port)
        with self._probing:
            self.raise_if_silent()
            if not _answers(same_host):
                self.found_silent()
                raise Silent

    def found_silent(self) -> None:
        if not self._silent.is_set():
            self._silent.set()
            threading.Thread(target=self._await_answer, name="store probe", daemon=True).start()

    def _await_answer(self) -> None:
        while not _answers(self._conninfo):
            pass
        self._silent.clear()


def _answers(conninfo: str) -> bool:
    try:
        with WatchedConnection.connect(conninfo, autocommit=True) as connection:
            connection.when_slow = _give_up
            # A pooler in front of a silent server still lets clients in.
            connection.execute("SELECT 1")
    except psycopg.Error as error:
        # A refusal, such as for too many connections, is an answer too.
        return not isinstance(error, ConnectionTimeout | Silent)
    return True


def _give_up(connection: WatchedConnection) -> None:
    raise Silent


def _watched(steps: PQGen[Result], connection: WatchedConnection) -> PQGen[Result]:
    """Hands each wait on to the driver once the socket is ready, since its own has no limit."""
    socket = select.poll()
    try:
        wanted = next(steps)
        while True:
            socket.register(connection.pgconn.socket, _POLL_EVENTS[wanted])
            while not socket.poll(_PATIENCE_SECONDS * 1000):
                connection.when_slow(connection)
            wanted = steps.send((yield wanted))
    except StopIteration as stop:
        result: Result = stop.value
        return result
