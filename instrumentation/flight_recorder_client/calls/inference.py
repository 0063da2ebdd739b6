"""What a call's name, arguments and result show, where the observer saw nothing."""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from flight_recorder_client.base.text import content_bytes
from flight_recorder_client.calls.arguments import Arguments
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.profile import ToolProfile
from flight_recorder_client.calls.retrievals import Hit, hits_in, retrieval_fact, source_access
from flight_recorder_client.resources.accesses import (
    declared_access,
    local_path,
    located_access,
    named_access,
)
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Erasable, Range, Record
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.effects import name_words
from flight_recorder_proto.tools.shell import shell_reads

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
        access = named_access(arguments.remote_resource(), ORIGIN_INFERRED)
    if profile.action == "remove":
        access.change = Access.CHANGE_REMOVE
    return access


class EndedCall(NamedTuple):
    profile: ToolProfile
    arguments: Arguments
    observation: Observation
    result: object
    failed: bool
    is_external: bool
    source: str

    def ran_unseen(self) -> bool:
        """Its name says that it ran a command or fetched something, and nothing shows what."""
        if self.profile.action == "shell":
            return not self.observation.has_started_process
        is_known = self.observation.has_read or self.is_external or self.arguments.resource()
        return self.profile.action == "fetch" and not self.failed and not is_known

    def reads(self, *, has_retrieval: bool) -> list[Access]:
        profile, reads = self.profile, self._configured_reads()
        if self.failed:
            return reads
        if profile.action == "shell" and self.ran_unseen():
            # It started no process here, so its paths are another machine's.
            reads += [
                self._named(read.target, read.ranges) for read in shell_reads(self.arguments.command() or "")
            ]
        is_unseen = self.is_external or not self.observation.has_read
        if (
            profile.action in ("read", "fetch", "open")
            and is_unseen
            and (name := self.arguments.remote_resource())
        ):
            answer = self._named(name, [] if is_url(name) else self.arguments.ranges())
        elif (self.is_external or profile.trust.external) and not has_retrieval:
            # The answer of a tool that runs elsewhere is itself input to the run.
            answer = self._named(self._tool_uri())
        else:
            return reads
        answer.result_sha256 = _digest(self.result)
        return [*reads, answer]

    def writes(self) -> list[Access]:
        """The write of a tool that succeeded somewhere that cannot be seen from here."""
        access = expected_write(self.profile, self.arguments, is_local=False)
        if access is None or self.failed or self._declined():
            return []
        if self.profile.action == "write":
            is_whole = _WHOLE_WRITES.intersection(name_words(self.profile.name))
            setattr(access, "sha256" if is_whole else "result_sha256", _digest(self.arguments.content()))
        return [access]

    def retrieval(self) -> tuple[Record, Erasable] | None:
        """The fact of a search, recall or open tool, unless something inside it has recorded one."""
        profile, arguments = self.profile, self.arguments
        if profile.action not in ("search", "recall", "open") or self.observation.has_retrieved:
            return None
        is_plainly_one = bool(
            profile.rule.action or {"search", "recall"}.intersection(name_words(profile.name))
        )
        query, hits = arguments.query(any_name=is_plainly_one), None if self.failed else hits_in(self.result)
        opened = arguments.remote_resource() if profile.action == "open" else ""
        if opened:
            query = self._named(opened).path
            hits = None if self.failed else [Hit(query)] if self.result else []
        elif query is None and not is_plainly_one:  # `lookup_customer(number)`: its argument is content
            return None
        record, erasable = retrieval_fact(
            profile.action,
            source=profile.rule.source or self.source or profile.name,
            query=query,
            hits=hits,
            origin=ORIGIN_INFERRED,
            trust=profile.trust,
            scope=arguments.text("scope", "project", "namespace", "collection"),
            class_name=arguments.text("class", "classname"),
        )
        whole_source = source_access(record.retrieval, ORIGIN_INFERRED, profile.trust)
        if hits is None and not self.failed:
            whole_source.result_sha256 = _digest(self.result)
            record.reads.append(whole_source)
        reads = [] if opened else self._not_observed(record.reads, whole_source.path)
        del record.reads[:]
        record.reads.extend(reads)
        return record, erasable

    def _not_observed(self, hits: Iterable[Access], whole_source: str) -> list[Access]:
        """What the observer saw is not read a second time, and a listing of files reads none of them."""
        seen = {os.path.basename(path) for path in self.observation.opened}
        seen |= {whole_source} if seen else set()
        only_lists = not self.is_external and {"glob", "find"}.intersection(name_words(self.profile.name))
        return [
            hit
            for hit in hits
            if (hit.path if is_url(hit.path) else os.path.basename(hit.path)) not in seen
            and not (only_lists and os.path.exists(hit.path))
        ]

    def _declined(self) -> bool:
        """It returned a refusal as text, or was given a file of this machine and left it as it was."""
        if isinstance(self.result, str) and _ERROR_TEXT.match(self.result):
            return True
        path = None if self.is_external else local_path(self.arguments.resource())
        return path is not None and (self.observation.has_changes or os.path.exists(path))

    def _configured_reads(self) -> list[Access]:
        return [declared_access(name, self.profile.trust) for name in self.profile.rule.reads or ()]

    def _named(self, name: str, ranges: Iterable[Range] = ()) -> Access:
        external = self.is_external or (self.profile.action == "fetch" and not name.startswith("file:"))
        access = named_access(name, ORIGIN_INFERRED, self.profile.trust, external=external)
        access.ranges.extend(ranges)
        return access

    def _tool_uri(self) -> str:
        source, tool = self.profile.rule.source or self.source, quote(self.profile.name, safe="")
        if is_url(source):
            return f"{source.rstrip('/')}/{tool}"
        return f"tool://{quote(source, safe='')}/{tool}" if source else f"tool://{tool}"


def _digest(value: object) -> bytes:
    content = None if value is None else content_bytes(value)
    return b"" if content is None else hashlib.sha256(content).digest()
