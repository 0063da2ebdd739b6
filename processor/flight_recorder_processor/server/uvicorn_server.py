"""uvicorn, as the recorder needs it."""

import asyncio
import signal
import socket
import ssl
import time
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from flight_recorder_processor.base.errors import BadInput, Unavailable
from flight_recorder_processor.base.jobs import DRAIN_SECONDS
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.server.fact_thread import KEEP_ALIVE_SECONDS, FactThread
from flight_recorder_processor.server.whole_requests import ShortCutProtocol

_TICKS_PER_SECOND = 10
_HUNG_SECONDS = 5


class WebServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, config: Config, fact_thread: FactThread) -> None:
        super().__init__(_settings(app, config, fact_thread))
        self._read_seconds = config.limits.read_seconds
        self._idle_since: dict[tuple[Any, Any], float] = {}
        self._ticked_at: float | None = None

    def check_serving(self) -> None:
        """For a probe that does not come through the port. Raises Unavailable."""
        if self.should_exit or self._ticked_at is None:
            raise Unavailable(f"The recorder is {'stopping' if self.should_exit else 'starting'}.")
        if (seconds := time.monotonic() - self._ticked_at) > _HUNG_SECONDS:
            raise Unavailable(f"The recorder's HTTP port has been stuck for {seconds:.0f} s.")

    def stop_on_signals(self) -> None:
        # uvicorn raises the signal again once it has stopped, which by default would skip our own shutdown.
        def stop(number: int, frame: FrameType | None) -> None:
            self.should_exit = True

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)

    async def on_tick(self, counter: int) -> bool:
        self._ticked_at = time.monotonic()
        if counter % _TICKS_PER_SECOND == 0:
            self._close_stalled_connections()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        closing = asyncio.create_task(self._close_latecomers())
        try:
            await super().shutdown(sockets)
        finally:
            closing.cancel()

    async def _close_latecomers(self) -> None:
        """uvicorn tells its connections once, and would wait for one that the facts thread gives back."""
        told = set(self.server_state.connections)
        while True:
            await asyncio.sleep(1 / _TICKS_PER_SECOND)
            for connection in self.server_state.connections - told:
                told.add(connection)
                connection.shutdown()

    def _close_stalled_connections(self) -> None:
        """uvicorn itself waits for ever for the rest of a request's headers."""
        now = time.monotonic()
        latest = [(each, getattr(each, "cycle", None)) for each in self.server_state.connections]
        idle = [(each, request) for each, request in latest if request is None or request.response_complete]
        self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        for (connection, request), since in self._idle_since.items():
            if now - since > self._read_seconds + (KEEP_ALIVE_SECONDS if request else 0):
                connection.transport.abort()


def _settings(app: ASGIApp, config: Config, fact_thread: FactThread) -> uvicorn.Config:
    tls = config.tls
    protocol: Any = partial(ShortCutProtocol, fact_thread)
    settings = uvicorn.Config(
        app,
        # Named, so that what else is installed changes nothing. h11 also bounds the size of headers.
        http=protocol,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
        ssl_ca_certs=str(tls.client_ca) if tls and tls.client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if tls and tls.client_ca else ssl.CERT_NONE,
    )
    try:
        settings.load()
    except OSError as error:
        files = ", ".join(str(file) for file in (tls.cert, tls.key, tls.client_ca) if file) if tls else ""
        raise BadInput(f"The files of [tls] ({files}) cannot be used: {error.strerror or error}.") from None
    return settings
