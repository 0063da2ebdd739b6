"""The background thread that batches, retries, spools and replays facts, and the last sending at exit."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Protocol

from flight_recorder_client.base.harmless import harmless, own_work, warn_once
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.settings import Settings
from flight_recorder_client.runs.fact_stream import FactStream, Pending, deliver_pending, is_hanging
from flight_recorder_client.transport.delivery import replay_spool
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.retries import with_retries
from flight_recorder_client.transport.spool import list_spool

BATCH_SECONDS = 0.2
REPLAY_SECONDS = 10.0
REQUEST_SECONDS = 10.0
MAX_EXIT_SECONDS = 4.0
MAX_UNSPOOLED_BYTES = 64 << 20


class FactSource(Protocol):
    """A run, which gathers reads until it is asked to turn them into facts."""

    def tick(self) -> None: ...

    def close(self) -> None: ...

    def before_exec(self) -> None: ...


class Sender:
    """The process's one sender of facts, for all its runs."""

    def __init__(self) -> None:
        self.when_unreachable_at_exit: list[Callable[[str], object]] = []
        """Each is given the URL of a recorder that failed to take the last facts."""
        self.is_foreground = False
        """The process sends its own facts, so there is no thread, and nothing to do at exit."""
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self.finish)

    def _reset(self) -> None:
        # After a fork, what is pending is the parent's to send.
        self._streams: dict[FactStream, FactSource | None] = {}
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._replay_at = 0.0
        self._is_failing = False
        self._pid = os.getpid()
        self.is_exiting = False
        self.has_children = False

    def adopt(self, stream: FactStream, source: FactSource) -> None:
        if not self.is_foreground:
            self._streams[stream] = source
            self.start()

    def release(self, stream: FactStream) -> None:
        """The stream has ended. It is forgotten once its facts are safe."""
        if self.is_foreground:
            return
        if self.is_exiting:
            stream.try_spill()
        elif is_worker_process():
            # A pool ends its workers with SIGTERM, so their facts wait on disk, where the parent finds them.
            stream.try_spill(durable=False)
            if not self._is_failing:
                self._replay_at = 0.0
        self._streams[stream] = None
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def start(self) -> None:
        if self._thread is None and not self.is_exiting:
            thread = self._thread = threading.Thread(target=self._work, name="flight-recorder", daemon=True)
            try:
                with own_work:
                    thread.start()
            except RuntimeError:  # no more threads, or the interpreter is exiting
                self._thread = None

    def flush(self, timeout: float) -> bool:
        """One attempt at everything, the spool included. What fails is spooled."""
        return self._flush(timeout) is None

    def _flush(self, timeout: float) -> DeliveryError | None:
        deadline = time.monotonic() + timeout
        with own_work:
            try:
                for settings in {*self._gather(), configuration().settings}:
                    self._send(settings, deadline)
                    replay_spool(settings, deadline)
            except DeliveryError as error:
                self._spill(error)
                return error
        return None

    @harmless
    def finish(self) -> None:
        """Ends every stream, and waits a bounded time for the recorder."""
        # The child of a vfork, or of a fork from C, still has its parent's facts.
        if self._pid != os.getpid() or not (self._thread or self._streams or self.has_children):
            return
        for source in self._streams.copy().values():
            if source:
                harmless(source.close)()
        self.is_exiting = True
        settings = configuration().settings
        error = self._flush(0 if is_hanging(settings) else min(settings.intent_timeout, MAX_EXIT_SECONDS))
        if error and error.retryable:
            for callback in self.when_unreachable_at_exit:
                callback(settings.url)

    def before_exec(self, timeout: float) -> None:
        """Sends or spools every fact. Unlike `finish`, it leaves all in working order: an exec can fail."""
        if self._pid != os.getpid():
            return
        deadline = time.monotonic() + timeout
        for source in self._streams.copy().values():
            if source:
                harmless(source.before_exec)()
        for stream in self._streams.copy():
            if not stream.is_settled:
                stream.secure(max(0.0, deadline - time.monotonic()))

    def _work(self) -> None:
        own_work.depth += 1
        # After a fork there is another sender. A thread does not know itself once gevent has patched.
        pid = self._pid
        while not self.is_exiting and self._pid == pid:
            self._wake.wait(BATCH_SECONDS)
            self._wake.clear()
            self._cycle()

    @harmless
    def _cycle(self) -> None:
        try:
            with_retries(self._attempt)
        except DeliveryError as error:
            self._spill(error)
            if not error.retryable:
                time.sleep(1)
            return
        if time.monotonic() >= self._replay_at and not self.is_exiting:
            self._replay()

    def _attempt(self) -> None:
        for settings in self._gather():
            self._send(settings, time.monotonic() + REQUEST_SECONDS, skip_awaited=True)

    def _replay(self) -> None:
        self._replay_at = time.monotonic() + REPLAY_SECONDS
        settings = configuration().settings
        waiting = len(list_spool(settings.spool))
        try:
            replay_spool(settings, time.monotonic() + REQUEST_SECONDS / 2)
            self._is_failing = False
        except DeliveryError:
            # If it only ran out of time, it goes on once the newest facts have had their turn.
            self._is_failing = len(list_spool(settings.spool)) >= waiting
            if not self._is_failing:
                self._replay_at = 0.0

    def _gather(self) -> set[Settings]:
        """Turns gathered reads into facts, and says where facts are waiting to go."""
        waiting = set()
        for stream, source in self._streams.copy().items():
            if source:
                harmless(source.tick)()
            if not stream.is_settled:
                waiting.add(stream.settings)
            elif source is None:
                self._streams.pop(stream, None)
        return waiting

    def _send(self, settings: Settings, deadline: float, *, skip_awaited: bool = False) -> None:
        streams = [
            s for s in self._streams.copy() if s.settings == settings and not (skip_awaited and s.is_awaited)
        ]
        deliver_pending(settings, (fact for stream in streams for fact in stream.pending()), deadline)

    def _spill(self, cause: DeliveryError) -> None:
        unspooled: list[Pending] = []
        for stream in self._streams.copy():
            if stream.is_settled:
                continue
            if stream.try_spill():
                settings = stream.settings
                warn_once(f"no receipt from {settings.url} ({cause}); facts wait in {settings.spool}")
            else:
                unspooled += stream.pending()
        if unspooled and (
            self.is_exiting or sum(len(fact) for _, _, fact in unspooled) > MAX_UNSPOOLED_BYTES
        ):
            for stream, counter, _ in unspooled:
                stream.settle(counter, "it could be neither sent nor spooled")
            warn_once(
                f"{len(unspooled)} facts were lost: no receipt ({cause}), and they could not be spooled"
            )


def is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing.process")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


sender = Sender()
