"""Decompression that stops at a limit, however well the data compresses."""

import gzip
import io
import mmap
import zlib
from collections.abc import Iterator
from typing import IO, Any

import zstandard

from flight_recorder_processor.base.errors import BadInput, TooLarge

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SNAPPY_FRAMED_MAGIC = b"\xff\x06\x00\x00sNaPpY"
_ZLIB = ("deflate", "zlib")
_SNAPPY_AND_LZ4 = ("snappy", "x-snappy-framed", "lz4")
ENCODINGS = ("", "identity", "gzip", "x-gzip", "zstd", *_ZLIB, *_SNAPPY_AND_LZ4)
DAMAGED = (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError)

# zstd turns four bytes into 128 KiB at most, so one step gives no more than 4 MiB.
_ZSTD_STEP = 128


def too_large(limit: int, when: str = "") -> TooLarge:
    return TooLarge(
        f"The request is over {limit:,} bytes{when}. Send smaller batches, or raise limits.request_bytes."
    )


def decompress(data: bytes, encoding: str, limit: int) -> bytes:
    """Raises BadInput or TooLarge."""
    if encoding in ("", "identity") or not data:
        return data
    try:
        if encoding in _SNAPPY_AND_LZ4:
            plain = _snappy_or_lz4(data, encoding, limit)
        elif encoding in _ZLIB:
            inflater = zlib.decompressobj()
            plain = inflater.decompress(data, limit + 1)
            if len(plain) <= limit and not inflater.eof:
                raise EOFError
        else:
            plain = read_up_to(decompressing(io.BytesIO(data), encoding), limit + 1)
    except DAMAGED:
        raise BadInput(f"The data is not valid {encoding}, or it is cut short.") from None
    if len(plain) > limit:
        raise too_large(limit, " once decompressed")
    return plain


def _snappy_or_lz4(data: bytes, encoding: str, limit: int) -> bytes:
    """Raises TooLarge, or one of DAMAGED."""
    import cramjam

    # Collectors once sent snappy's framed format under the name of its block format.
    is_block = encoding == "snappy" and not data.startswith(_SNAPPY_FRAMED_MAGIC)
    codec = cramjam.lz4 if encoding == "lz4" else cramjam.snappy
    # Only the pages that are written take memory.
    with mmap.mmap(-1, limit, mmap.MAP_PRIVATE) as room:
        try:
            if not is_block:
                return room[: codec.decompress_into(data, room)]
            if cramjam.snappy.decompress_raw_len(data) <= limit:
                return bytes(cramjam.snappy.decompress_raw(data))
        except cramjam.DecompressionError as error:
            if "failed to write" not in str(error):
                raise EOFError from None
    raise too_large(limit, " once decompressed")


def decompressing(source: IO[bytes], encoding: str) -> io.BufferedReader:
    """Reads every gzip member or zstd frame in `source`. Reading raises one of DAMAGED."""
    if encoding == "zstd":
        return io.BufferedReader(_ChunkReader(_zstd_chunks(source)))
    return io.BufferedReader(_ChunkReader(iter(gzip.GzipFile(fileobj=source, mode="rb").read1, b"")))


def read_up_to(source: io.BufferedIOBase, size: int) -> bytes:
    """Like `read`, which would set aside all of `size` first."""
    whole = io.BytesIO()
    while size > 0 and (part := source.read(min(size, 1 << 20))):
        size -= whole.write(part)
    return whole.getvalue()


def _zstd_chunks(source: IO[bytes]) -> Iterator[bytes]:
    # zstandard's own reader ends quietly in the middle of a frame, which would hide a cut file.
    decompressor = zstandard.ZstdDecompressor()
    frame, data = None, b""
    while data := data or source.read(_ZSTD_STEP):
        frame = frame or decompressor.decompressobj()
        if plain := frame.decompress(data):
            yield plain
        frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
