"""Puts a gate in each client's response, below every way of reading its body."""

import io
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

import wrapt

from flight_recorder._observer.model_requests.gate import ReplyGate
from flight_recorder_client.base.harmless import harmless

_CHUNK_BYTES = 1 << 16


def gated(put_in: Callable[[Any, ReplyGate], Any], response: Any, gate: ReplyGate) -> Any:
    """A response that is not as expected, such as a test's stand-in, is passed on as it is."""
    if (changed := harmless(put_in)(response, gate)) is not None:
        return changed
    gate.give_up()
    return response


def drop_compression(headers: Any) -> None:
    """The body comes out of the gate decompressed, which a proxy that passes the headers on has to know."""
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)


def in_httpx(response: Any, gate: ReplyGate, *, is_async: bool = False) -> Any:
    """httpx decompresses above its stream, so a second response does that below the gate."""
    module = sys.modules[type(response).__module__.partition(".")[0]]
    source = module.Response(
        response.status_code, headers=response.headers, stream=response.stream, request=response.request
    )
    drop_compression(response.headers)
    chunks = gate.stream_async(source.aiter_bytes()) if is_async else gate.stream(source.iter_bytes())
    base = module.AsyncByteStream if is_async else module.SyncByteStream
    response.stream = _mixed(_HttpxStream, base)(source, chunks)
    return response


def in_aiohttp(response: Any, gate: ReplyGate) -> Any:
    source = response.content
    if not hasattr(source, "_wait"):
        return None
    kind = _mixed(_AiohttpReader, sys.modules["aiohttp"].StreamReader)
    reader = kind(_NoFlowControl(), source.get_read_buffer_limits()[0], loop=source._loop)
    reader.chunks, response.content = gate.stream_async(source.iter_any()), reader
    return response


def in_urllib3(response: Any, gate: ReplyGate) -> Any:
    if response.headers.get("content-encoding"):
        response._init_decoder()  # while the header is there
        if response._decoder:
            drop_compression(response.headers)
    return _GatedFile(response, gate.stream(response.stream(_CHUNK_BYTES, decode_content=True)))


def in_urllib(response: Any, gate: ReplyGate) -> Any:
    return _GatedFile(response, gate.stream(iter(partial(response.read1, _CHUNK_BYTES), b"")))


@cache
def _mixed(ours: type, theirs: type) -> Any:
    """The clients check a stream's class, and none of them is imported unless the application does so."""
    return type(ours.__name__, (ours, theirs), {})


class _HttpxStream:
    def __init__(self, source: Any, chunks: Any) -> None:
        self._source, self._chunks = source, chunks

    def __iter__(self) -> Iterator[bytes]:
        return cast(Iterator[bytes], self._chunks)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return cast(AsyncIterator[bytes], self._chunks)

    def close(self) -> None:
        with suppress(ValueError):  # another thread is reading
            self._chunks.close()
        self._source.close()

    async def aclose(self) -> None:
        with suppress(RuntimeError):  # another task is reading
            await self._chunks.aclose()
        await self._source.aclose()


class _NoFlowControl:
    """Stands in for the connection, since the reader asks for more only when it is empty."""

    connected = True
    _reading_paused = False

    def pause_reading(self, *args: object, **kwargs: object) -> None:
        pass

    resume_reading = pause_reading


class _AiohttpReader:
    chunks: AsyncGenerator[bytes, None]

    async def _wait(self: Any, caller: str) -> None:
        """Every way of reading comes here for more. So the receipt is awaited in the reader's own task."""
        try:
            chunk = await anext(self.chunks, None)
        except Exception as error:
            self.set_exception(error)
            raise
        self.feed_eof() if chunk is None else self.feed_data(chunk)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._rest or next(self._chunks, b"")
        size = min(len(chunk), len(buffer))
        buffer[:size], self._rest = chunk[:size], chunk[size:]
        return size


class _GatedFile(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A response of urllib or urllib3."""

    def __init__(self, response: Any, chunks: Iterator[bytes]) -> None:
        super().__init__(response)
        self._self_body = io.BufferedReader(_Chunks(chunks))
        self._self_data: bytes | None = None

    def __enter__(self) -> "_GatedFile":
        return self

    def __iter__(self) -> Iterator[bytes]:
        return self._self_body

    def __getattr__(self, name: str) -> Any:
        is_reading = name in ("readline", "readlines", "readinto", "readinto1", "peek")
        return getattr(self._self_body if is_reading else self.__wrapped__, name)

    @property
    def data(self) -> bytes:
        if self._self_data is None:
            self._self_data = self.read()
        return self._self_data

    def json(self) -> Any:
        return type(self.__wrapped__).json(self)

    def read(self, amt: int | None = None, *args: object, **kwargs: object) -> bytes:
        return self._self_body.read(amt)

    def read1(self, amt: int | None = None, *args: object, **kwargs: object) -> bytes:
        return self._self_body.read1(-1 if amt is None else amt)

    def stream(self, amt: int | None = None, *args: object, **kwargs: object) -> Iterator[bytes]:
        yield from iter(lambda: self.read1(amt), b"")

    read_chunked = stream
