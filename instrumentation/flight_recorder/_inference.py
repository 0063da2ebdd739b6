"""What a call's name, arguments and result show, where the observer saw nothing."""

import hashlib
import os
import re
from urllib.parse import quote

from flight_recorder._accesses import file_access, local_path, located_access, named_access
from flight_recorder._arguments import Arguments
from flight_recorder._retrievals import Hit, hits_in, retrieval_fact, source_access
from flight_recorder._text import content_bytes
from flight_recorder._tool_profile import ToolProfile
from flight_recorder_proto.effects import name_words
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, ORIGIN_INFERRED, Access, Erasable, Record
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.shell import shell_reads

_ERROR_TEXT = re.compile(r"(?i)\s*(?:\w{0,40}(?:error|exception)|failed|denied|cannot|could not|refused)\b")
_WHOLE_WRITES = frozenset({"write", "save", "create", "overwrite", "put"})


def expected_write(profile: ToolProfile, arguments: Arguments, *, is_local: bool) -> Access | None:
    """What a writing tool is about to change, for its intent."""
    name = arguments.resource()
    if not name or profile.action not in ("write", "remove"):
        return None
    path = local_path(name) if is_local else None
    if path and (os.path.isabs(name) or os.path.isdir(os.path.dirname(path))):
        access = located_access(path, ORIGIN_INFERRED)
    else:
        access = named_access(name, ORIGIN_INFERRED)
    if profile.action == "remove":
        access.change = Access.CHANGE_REMOVE
    return access


def inferred_write(profile: ToolProfile, arguments: Arguments) -> Access | None:
    """The write of a tool that succeeded somewhere that cannot be seen from here."""
    access = expected_write(profile, arguments, is_local=False)
    if access and profile.action == "write" and (digest := _digest(arguments.content())):
        if _WHOLE_WRITES.intersection(name_words(profile.name)):
            access.sha256 = digest
        else:
            access.result_sha256 = digest
    return access


def reads_as_error(result: object) -> bool:
    """Many tools return their refusal as text. No write is inferred from such a call."""
    return isinstance(result, str) and _ERROR_TEXT.match(result) is not None


def inferred_read(profile: ToolProfile, arguments: Arguments, result: object, *, is_external: bool) -> Access:
    """The resource in the arguments, known only by what the tool returned."""
    access = named_access(arguments.resource(), ORIGIN_INFERRED, profile.trust, external=is_external)
    access.ranges.extend([] if is_url(access.path) else arguments.ranges())
    access.result_sha256 = _digest(result)
    return access


def result_read(profile: ToolProfile, source: str, result: object) -> Access:
    """The answer of a tool that runs elsewhere is itself input to the run."""
    server = source.rstrip("/") if is_url(source) else f"tool://{quote(source, safe='')}".rstrip("/")
    name = f"{server}/{quote(profile.name, safe='')}" if source else f"tool://{quote(profile.name, safe='')}"
    access = named_access(name, ORIGIN_INFERRED, profile.trust, external=True)
    access.result_sha256 = _digest(result)
    return access


def configured_reads(profile: ToolProfile) -> list[Access]:
    return [
        file_access(path, ORIGIN_DECLARED, profile.trust)
        if (path := local_path(name))
        else named_access(name, ORIGIN_DECLARED, profile.trust)
        for name in profile.rule.reads
    ]


def remote_shell_reads(profile: ToolProfile, arguments: Arguments, *, is_external: bool) -> list[Access]:
    """Of a shell tool that started no process here, so its paths are another machine's."""
    accesses = []
    for read in shell_reads(arguments.command() or ""):
        accesses.append(named_access(read.target, ORIGIN_INFERRED, profile.trust, external=is_external))
        accesses[-1].ranges.extend(read.ranges)
    return accesses


def tool_retrieval(
    profile: ToolProfile, arguments: Arguments, source: str, result: object, *, failed: bool, opened: set[str]
) -> tuple[Record, Erasable] | None:
    """The retrieval fact of a search, recall or open tool. `opened` has the local files that it read."""
    if profile.action not in ("search", "recall", "open"):
        return None
    words = name_words(profile.name)
    is_plainly_one = bool(profile.rule.action) or "search" in words or "recall" in words
    query, name = arguments.query(any_name=is_plainly_one), arguments.resource()
    hits = None if failed else hits_in(result)
    if profile.action == "open":
        query = named_access(name, ORIGIN_INFERRED).path if name else query
        hits = None if failed else [Hit(name)] if result else []
    elif query is None and not is_plainly_one:  # `lookup_customer(number)`: its argument is content
        return None
    record, erasable = retrieval_fact(
        profile.action,
        source=profile.rule.source or source or profile.name,
        query=query,
        hits=hits,
        origin=ORIGIN_INFERRED,
        trust=profile.trust,
        scope=arguments.text("scope", "project", "namespace", "collection"),
        class_name=arguments.text("class", "classname"),
    )
    whole_source = source_access(record.retrieval, ORIGIN_INFERRED, profile.trust)
    if hits is None and not failed:
        whole_source.result_sha256 = _digest(result)
        record.reads.append(whole_source)
    # What the observer saw is not read a second time, and a listing of files reads none of them.
    only_lists = not source and ("glob" in words or "find" in words)
    seen = {os.path.basename(path) for path in opened} | ({whole_source.path} if opened else set())
    reads = [
        read
        for read in record.reads
        if (read.path if is_url(read.path) else os.path.basename(read.path)) not in seen
        and not (only_lists and os.path.exists(read.path))
    ]
    del record.reads[:]
    record.reads.extend([] if profile.action == "open" and name else reads)
    return record, erasable


def _digest(value: object) -> bytes:
    content = None if value is None else content_bytes(value)
    return b"" if content is None else hashlib.sha256(content).digest()
