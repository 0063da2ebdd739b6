"""Group commit: the facts that arrive during one commit share the next."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.config.ingest import LimitSettings
from flight_recorder_processor.ingest.admission import Lane
from flight_recorder_proto.record_pb2 import FactReceipts

SMALL_BYTES = 16 << 10
# What a waiting request is taken to cost, however small its body.
_LEAST_BYTES = 8 << 10
GROUP_BYTES = 256 << 10
_LARGE_THREADS = 2


class FactRequest(NamedTuple):
    caller: Caller
    body: bytes
    arrived: float
    """A `perf_counter` time."""
    encoding: str = ""


Answer = FactReceipts | Exception
_Waiting = tuple[FactRequest, asyncio.Future[Answer]]


class FactQueue:
    """Requests that have arrived. Only their bytes are limited, so stalled senders cannot fill it."""

    def __init__(
        self, accept: Callable[[Sequence[FactRequest]], list[Answer]], limits: LimitSettings
    ) -> None:
        self._accept = accept
        self._lane = Lane(limits)
        self._least_bytes = min(_LEAST_BYTES, limits.bytes_in_flight)
        self._waiting: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._commit_groups, name="facts", daemon=True)
        # Filtering a large batch would hold up every intent behind it.
        self._large = ThreadPoolExecutor(_LARGE_THREADS, "large-facts")

    async def receipts(self, request: FactRequest) -> FactReceipts:
        """Every fact is either durable or refused for good. Raises RecorderError."""
        loop = asyncio.get_running_loop()
        with self._lane.room() as hold:
            hold(max(len(request.body), self._least_bytes))
            if request.encoding or len(request.body) > SMALL_BYTES:
                [answer] = await loop.run_in_executor(self._large, self._accept, [request])
            else:
                if self._thread.ident is None:
                    self._thread.start()
                self._waiting.put((request, future := loop.create_future()))
                answer = await future
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._large.shutdown(cancel_futures=True)
        if self._thread.is_alive():
            self._waiting.put(None)
            self._thread.join()

    def _commit_groups(self) -> None:
        while first := self._waiting.get():
            group, size = [first], len(first[0].body)
            while size < GROUP_BYTES and not self._waiting.empty():
                if (waiting := self._waiting.get()) is None:
                    return  # the server has stopped, and nobody waits for these
                group.append(waiting)
                size += len(waiting[0].body)
            answers = self._accept([request for request, _ in group])
            with suppress(RuntimeError):  # the loop has closed
                first[1].get_loop().call_soon_threadsafe(_answer, group, answers)


def _answer(group: list[_Waiting], answers: list[Answer]) -> None:
    for (_, future), answer in zip(group, answers, strict=True):
        if not future.done():
            future.set_result(answer)
