"""Keys, checkpoints and evidence files as people hand them over: through Windows, e-mail or gzip."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError, VerifierKey

MAX_SMALL_FILE_CHARACTERS = 64 << 20

_GZIP_MAGIC = b"\x1f\x8b"
# The dash is not signed, and code pages and mail programs turn it into all sorts of things.
_SIGNATURE_LINE = re.compile(r"\S{1,8}[ \xa0](\S+)[ \xa0]([A-Za-z0-9+/]{80,}=*)")


@contextmanager
def open_text(path: Path) -> Iterator[tuple[IO[str], Callable[[], tuple[int, int]]]]:
    """Yields the text, and a function for how many of the file's bytes have been read, of how many."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            binary = file
            if file.peek(2).startswith(_GZIP_MAGIC):
                binary = cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
            text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]), errors="replace")
            yield text, lambda: (file.tell() if size else 0, size)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def read_small_text(path: Path) -> str:
    with open_text(path) as (text, _):
        content = text.read(MAX_SMALL_FILE_CHARACTERS + 1)
    if len(content) > MAX_SMALL_FILE_CHARACTERS:
        raise BadInput(f"{path} is too large to be a key, a checkpoint or a proof.")
    return content


def split_notes(text: str) -> Iterator[str]:
    """The signed notes in a text, as they were before it travelled. Several may follow each other."""
    body: list[str] = []
    signatures: list[str] = []
    for line in filter(None, (line.strip(" \t\xa0\ufeff\x1a") for line in text.split("\n"))):
        if signature := _SIGNATURE_LINE.fullmatch(line):
            signatures.append(f"— {signature[1]} {signature[2]}\n")
            continue
        if signatures:
            yield "".join([*body, "\n", *signatures])
            body, signatures = [], []
        body.append(f"{line}\n")
    if body or signatures:
        yield "".join([*body, "\n", *signatures])


def read_checkpoints(path: Path) -> list[SignedCheckpoint]:
    try:
        claims = [
            SignedCheckpoint.parse(note, str(path), outside=True)
            for note in split_notes(read_small_text(path))
        ]
    except NoteError as error:
        raise BadInput(
            f"{path} is not a checkpoint: {error}. `flight-recorder checkpoint` prints one."
        ) from None
    if not claims:
        raise BadInput(f"{path} is empty. `flight-recorder checkpoint` prints a checkpoint.")
    return claims


def read_keys(given: str) -> list[VerifierKey]:
    """A verifier key, or the path of a file with one on each line."""
    text = read_small_text(Path(given)) if os.path.isfile(given) else given
    words = [word.strip("\"'\ufeff") for word in text.split()]
    if any(word.startswith("PRIVATE+KEY+") for word in words):
        raise BadInput("--key was given a private key. Give it what `flight-recorder key` prints.")
    try:
        return [VerifierKey.parse(word) for word in words or [""]]
    except NoteError as error:
        raise BadInput(f"--key is not a verifier key: {error}. `flight-recorder key` prints one.") from None
