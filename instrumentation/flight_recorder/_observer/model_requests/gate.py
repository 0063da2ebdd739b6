"""Lets a reply's text through as it comes, and holds all from its first tool call until the receipt."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator

from flight_recorder._observer.model_requests.exchange import LoopExchange
from flight_recorder_client.base.harmless import harmless
from flight_recorder_proto.model_apis.framing import Framer


class ReplyGate:
    """Takes a body that is already decompressed. Use one of its methods, once."""

    def __init__(self, exchange: LoopExchange, content_type: object) -> None:
        self._exchange, self._reply = exchange, exchange.reply
        self._framer = Framer(str(content_type))
        self._held: list[bytes] = []

    def pass_whole(self, body: bytes) -> None:
        self._feed(body)
        self._finish()
        self._exchange.replied()

    async def pass_whole_async(self, body: bytes) -> None:
        self._feed(body)
        self._finish()
        await self._exchange.replied_async()

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            yield from filter(None, map(self._feed, chunks))
        except BaseException as error:
            self._cut_short(error)
            raise
        rest = self._finish()
        self._exchange.replied()
        if rest:
            yield rest

    async def stream_async(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                if passed := self._feed(chunk):
                    yield passed
        except BaseException as error:
            self._cut_short(error)
            raise
        rest = self._finish()
        await self._exchange.replied_async()
        if rest:
            yield rest

    def give_up(self) -> None:
        """The body cannot be reached. A reply that was never read leaves a gap."""
        self._exchange.replied()

    def _feed(self, chunk: bytes) -> bytes:
        """What may pass now."""
        passed: list[bytes] = []
        for frame, event in self._framer.feed(chunk):
            harmless(self._reply.add)(event)
            (self._held if self._reply.has_calls else passed).append(frame)
        return b"".join(passed)

    def _finish(self) -> bytes:
        rest, event = self._framer.finish()
        harmless(self._reply.add)(event)
        return b"".join([*self._held, rest])

    def _cut_short(self, error: BaseException) -> None:
        # An SDK stops reading at the stream's last event, which is no failure.
        self._exchange.abandoned() if isinstance(error, GeneratorExit) else self._exchange.failed()
