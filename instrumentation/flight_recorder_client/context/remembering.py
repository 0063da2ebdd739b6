"""Puts what the process reads into the text memory: files, pages, tools' results and other text."""

import html
import os
import re
import sys
from collections.abc import Collection, Hashable
from json import detect_encoding
from typing import NamedTuple

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.context.memory import MAX_TEXT_BYTES, Pool, Remembered, memory
from flight_recorder_client.context.preloads import preloads
from flight_recorder_client.context.run_account import account_of
from flight_recorder_client.resources.accesses import Read
from flight_recorder_client.resources.descriptors import descriptor_of
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.record_pb2 import Access

MAX_SOURCES = 32
"""Of one result. A call that read more has them as entries all the same."""

MAX_ANSWER_SOURCES = 100

_PAGE = re.compile(r"(?i)<(?:!doctype html|html|body|div|p)[\s>]")
_TAG = re.compile(r"<[^<>]*>")


class ReadBy(NamedTuple):
    """Who read something."""

    user: str | None = None
    """None outside any run or request: then the text may match anyone's run."""
    entry_of: Run | None = None
    """The run that has the read as an entry already."""

    @classmethod
    def recording(cls, run: Run) -> "ReadBy":
        is_nobodys = run.is_ambient and not run.has_own_user
        return cls(None if is_nobodys else run.provenance.on_behalf_of, run)


@harmless
def remember(content: str | bytes, reads: Collection[Read], reader: ReadBy) -> None:
    """If this text turns up in a request to a model, `reads` become entries of that request's run."""
    reads = tuple(reads)
    key = hash(content), *(read.encoded for read in reads)
    if reads and not _is_remembered(key, reads, reader):
        _keep(key, _text_of(content), reads, reader)


@harmless
def remember_file(path: str, read: Read, reader: ReadBy, *, in_work_tree: bool = False) -> None:
    """Call it as the file is opened, since the agent may change it before it sends what it read."""
    if _is_remembered(read.encoded, (read,), reader) or _is_own_source(path):
        return
    content = b""
    try:
        with own_work:
            status = os.stat(path)
            if status.st_size <= MAX_TEXT_BYTES:
                with descriptor_of(path, status) as descriptor:
                    content = os.pread(descriptor, status.st_size, 0)
    except OSError:
        return
    entry = _keep(read.encoded, _text_of(content), (read,), reader)
    if in_work_tree and status.st_size and _pool_for(reader) == "preloaded":
        preloads.add(read, entry)


@harmless
def remember_result(run: Run, call_id: str, text: str, reads: Collection[Read]) -> None:
    """What a tool call returned, and what it read."""
    sources = tuple(reads)
    account = account_of(run)
    account.add_result(call_id, text, sources)
    for read in sources:
        account.add_entry(read)
    if sources and 0 < len(text) <= MAX_TEXT_BYTES:
        entry = Remembered(text, sources, ReadBy.recording(run).user, is_result=True)
        memory.add(hash((text, sources)), entry, "recorded")


def remember_answer(run: Run, text: str) -> None:
    """A model's last words, which the program may put in another run's prompt."""
    reads = sorted(run.inputs.reads.copy(), key=lambda read: not read.external)
    remember_result(run, "", text, reads[:MAX_ANSWER_SOURCES])


def _is_remembered(key: Hashable, reads: tuple[Read, ...], reader: ReadBy) -> bool:
    if reader.entry_of:
        account = account_of(reader.entry_of)
        for read in reads:
            account.add_entry(read)
    return memory.refresh(key, reader.user)


def _pool_for(reader: ReadBy) -> Pool:
    if reader.entry_of:
        return "recorded"
    return "preloaded" if reader.user is None and preloads.is_open else "unrecorded"


def _keep(key: Hashable, text: str, reads: tuple[Read, ...], reader: ReadBy) -> Remembered | None:
    """The entry, if it is kept for good."""
    pool = _pool_for(reader)
    sha256 = Access.FromString(reads[0].encoded).sha256
    entry = Remembered(text, reads, reader.user, sha256=sha256)
    # A model is sent a page's words more often than its markup.
    if _PAGE.search(text, 0, 4096):
        _add((key, "words"), Remembered(html.unescape(_TAG.sub("", text)), reads, reader.user), pool)
    return entry if _add(key, entry, pool) else None


def _add(key: Hashable, entry: Remembered, pool: Pool) -> bool:
    if memory.add(key, entry, pool):
        return True
    memory.add(key, entry, "unrecorded")
    return False


def _text_of(content: str | bytes) -> str:
    """Empty for what is binary or too large."""
    if len(content) > MAX_TEXT_BYTES:
        return ""
    if isinstance(content, str):
        return content
    text = content.decode(detect_encoding(content), "replace")
    is_binary = text.startswith("%PDF-") or text.count("\0") + text.count("\ufffd") > len(text) // 8
    return "" if is_binary else text


def _is_own_source(path: str) -> bool:
    """A prompt that is written in the program is no read of the program."""
    if not path.endswith(".py"):
        return False
    name, real = os.path.basename(path), os.path.realpath(path)
    # Plain attribute access would load a lazy module.
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]
    files = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    return any(
        isinstance(file, str) and file.endswith(name) and os.path.realpath(file) == real
        for file in (*files, *sys.argv[:1])
    )
