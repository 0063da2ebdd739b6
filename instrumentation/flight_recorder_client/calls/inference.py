"""What a call's plan and result show, where the observer saw nothing."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from flight_recorder_client.base.text import content_bytes
from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.calls.plain_data import plain_hits, plain_or_none
from flight_recorder_client.calls.profile import ToolProfile
from flight_recorder_client.calls.retrievals import Operation, ReportedHit, retrieval_fact, source_access
from flight_recorder_client.resources.accesses import (
    declared_access,
    file_access,
    local_path,
    located_access,
    named_access,
)
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.resources.written_lines import LineHasher
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Erasable, Gap, Record
from flight_recorder_proto.resources import is_url, without_file_scheme
from flight_recorder_proto.tools.answers import answer_digest, answer_of
from flight_recorder_proto.tools.effects import guess_action
from flight_recorder_proto.tools.plans import Plan, PlannedRead, PlannedWrite
from flight_recorder_proto.tools.results import Result, read_result, says_it_failed
from flight_recorder_proto.tools.search_results import read_hits

# A file's time comes from a clock that lags by up to one tick.
_FILE_CLOCK_LAG_NANOSECONDS = 10_000_000


def expected_writes(plan: Plan, *, is_local: bool) -> list[Access]:
    """What a call is about to change, for its intent."""
    return [_write_access(write, is_local=is_local) for write in plan.writes]


def _write_access(write: PlannedWrite, *, is_local: bool) -> Access:
    def place(name: str) -> Access:
        path = local_path(name) if is_local else None
        if path and (os.path.isabs(name) or os.path.isdir(os.path.dirname(path))):
            return located_access(path, ORIGIN_INFERRED)
        return named_access(name, ORIGIN_INFERRED)

    access = place(write.name)
    access.change, access.external = write.change, False
    if write.renamed_from:
        access.renamed_from = place(write.renamed_from).path
    return access


class EndedCall:
    """Joins a call's plan with its result and with what was observed, which wins."""

    def __init__(
        self,
        profile: ToolProfile,
        arguments: GivenArguments,
        observation: Observation,
        value: object,
        *,
        failed: bool,
        is_external: bool,
        source: str,
    ) -> None:
        self._profile, self._arguments, self._observation = profile, arguments, observation
        self._is_external, self._source = is_external, source
        plan = self._plan = arguments.plan(profile)
        self._value, plain = value, plain_or_none(value)
        # Text that was read is no envelope, however it looks.
        is_content = isinstance(plain, str) and not (plan.writes or plan.searches)
        self._result = Result(plain) if is_content else read_result(plain)
        self.failed = failed or says_it_failed(plan, self._result)
        self._has_unknown_hits = False

    def retrieval(self) -> tuple[Record, Erasable] | None:
        """The fact of a search, recall or open tool, unless something inside it has recorded one."""
        profile, plan = self._profile, self._plan
        is_named = any(not read.is_answer for read in plan.reads)
        opened = plan.action == "open" and (is_named or bool(plan.query))
        if not (plan.searches or opened) or self._observation.has_retrieved:
            return None
        query = self._named(plan.reads[0]).path if opened and is_named else plan.query
        hits = (
            None if self.failed else ([ReportedHit(query)] if self._value else []) if opened else self._hits()
        )
        trust = profile.trust
        if trust.external is None and profile.shared.searches_files and not self._is_external:
            trust = trust._replace(external=False)
        record, erasable = retrieval_fact(
            cast(Operation, plan.action),
            source=profile.rule.source or self._source or profile.name,
            query=query,
            hits=hits,
            origin=ORIGIN_INFERRED,
            trust=trust,
            scope=self._arguments.text("scope", "project", "namespace", "collection"),
            class_name=self._arguments.text("class", "classname"),
        )
        whole_source = source_access(record.retrieval, ORIGIN_INFERRED, trust)
        if hits is None and not self.failed:
            self._has_unknown_hits = plan.action == "search"
            record.reads.append(whole_source)
        reads = [] if opened else self._not_observed(record.reads, whole_source.path)
        for read in reads:
            if read.path == whole_source.path:
                self._add_answer_digest(read)
        del record.reads[:]
        record.reads.extend(reads)
        return record, erasable

    def reads(self, retrieval: Record | None) -> list[Access]:
        profile, seen = self._profile, self._observation
        reads = [declared_access(name, profile.trust) for name in profile.rule.reads or ()]
        if self.failed:
            return reads
        is_shell = self._plan.action == "shell"
        # A command that started no process here names another machine's paths.
        is_unseen = not seen.has_started_process if is_shell else self._is_external or not seen.has_read
        named = [self._named(read) for read in self._plan.reads if is_unseen and not read.is_answer]
        if not (is_unseen or is_shell):
            reads += self._beyond_watching()
        if len(named) == 1 and not (is_shell or self._plan.searches):
            named[0].result_sha256 = self._result_sha256()
        if (is_shell or not named) and self._answer_is_a_source(retrieval):
            named.append(self._named(answer_of(profile.shared, self._source)))
            self._add_answer_digest(named[-1])
        return reads + named

    def gaps(self, *, has_writes: bool) -> list[Gap.Reason]:
        plan, seen = self._plan, self._observation
        if plan.action == "shell":
            return [Gap.REASON_UNOBSERVED] if self._ran_unseen() else []
        if self.failed:
            return []
        # Here every file that is opened is seen, so a path that cannot be found hides nothing.
        gaps = list(plan.gaps) if self._is_external and not has_writes else []
        is_named = any(not read.is_answer for read in plan.reads)
        fetched_unseen = plan.action == "fetch" and not (seen.has_read or self._is_external or is_named)
        if fetched_unseen or (self._has_unknown_hits and not (seen.opened or seen.has_started_process)):
            gaps.append(Gap.REASON_UNOBSERVED)
        return gaps

    def writes(self, plan: Plan, observed: list[Access], began: int) -> list[Access]:
        """The planned writes that succeeded where they could not be seen from here."""
        if self.failed:
            return []
        if plan.action == "shell" and self._observation.has_started_process:
            seen = {(write.repo, write.path) for write in observed}
            changed = {path: file_access(path, ORIGIN_INFERRED) for path in _changed_since(plan, began)}
            unseen = {path: write for path, write in changed.items() if (write.repo, write.path) not in seen}
            hasher, earlier = LineHasher(), self._observation.trees.unwatched_contents
            for path in unseen.keys() & earlier.keys():
                hasher.compare(unseen[path], os.path.realpath(path), earlier[path])
            return list(unseen.values())
        writes, hasher = [], LineHasher()
        for planned in () if observed else plan.writes:
            if not self._left_alone(planned):
                writes.append(_write_access(planned, is_local=False))
                planned.describe(writes[-1])
                hasher.add_planned(writes[-1], planned)
        return writes

    def _beyond_watching(self) -> list[Access]:
        """Files that it was given and Python did not open, in places where C code would open them unseen."""
        seen = self._observation
        opened = {os.path.basename(path) for path in seen.opened.copy()}
        paths = (local_path(read.name) for read in self._plan.reads if not read.is_answer)
        return [
            file_access(path, ORIGIN_INFERRED, self._profile.trust)
            for path in paths
            if path and os.path.basename(path) not in opened and os.path.isfile(path)
            if not (seen.has_started_process or seen.trees.sees(os.path.realpath(path)))
        ]

    def _ran_unseen(self) -> bool:
        seen, profile = self._observation, self._profile
        if seen.has_started_process:
            return False
        # Code may well be run in this process, and so be observed, unless it was sent somewhere.
        runs_code = not profile.rule.action and guess_action(profile.name) != "shell"
        return not runs_code or self._is_external or (seen.has_read and not seen.opened)

    def _answer_is_a_source(self, retrieval: Record | None) -> bool:
        profile, seen = self._profile, self._observation
        if self._plan.action == "open" and self._plan.query:
            retrieval = None  # an id alone names no read
        if retrieval is not None and (retrieval.reads or not retrieval.retrieval.result_count):
            return False
        if self._is_external or profile.trust.external:
            return retrieval is None
        has_source = seen.has_read or seen.has_retrieved or profile.rule.reads is not None
        only_reads = profile.effect == "read" or any(read.is_answer for read in self._plan.reads)
        return only_reads and profile.action != "none" and not has_source

    def _hits(self) -> list[ReportedHit] | None:
        if self._value is None:
            return []
        value = plain_hits(self._value) if self._result.value is None else self._result.value
        hits = read_hits(value, of_files=self._profile.shared.searches_files)
        if hits is None:
            return None
        return [
            ReportedHit(hit.location or hit.id, hit.title, hit.score, hit.class_name, bool(hit.location))
            for hit in hits
        ]

    def _not_observed(self, hits: Iterable[Access], whole_source: str) -> list[Access]:
        """What the observer saw is not read a second time, and a listing of files reads none of them."""
        seen = {os.path.basename(path) for path in self._observation.opened}
        seen |= {whole_source} if seen else set()
        only_lists = not self._is_external and self._profile.shared.words & {"glob", "find"}
        return [
            hit
            for hit in hits
            if (hit.path if is_url(hit.path) else os.path.basename(hit.path)) not in seen
            and not (only_lists and os.path.exists(hit.path))
        ]

    def _left_alone(self, write: PlannedWrite) -> bool:
        """It was given a file of this machine, and no change to it was seen."""
        path = None if self._is_external else local_path(write.renamed_from or write.name)
        return path is not None and (self._observation.has_changes or os.path.exists(path))

    def _named(self, read: PlannedRead) -> Access:
        name, external = without_file_scheme(read.name), self._is_external or read.external
        access = named_access(name, ORIGIN_INFERRED, self._profile.trust, external=external)
        access.ranges.extend(read.ranges)
        return access

    def _result_sha256(self) -> bytes:
        content = None if self._result.value is None else content_bytes(self._result.value)
        return b"" if content is None else hashlib.sha256(content).digest()

    def _add_answer_digest(self, access: Access) -> None:
        if self._result.value is not None:
            with suppress(ValueError, OverflowError):  # JSON cannot hold it
                access.result_digest.CopyFrom(answer_digest(self._result.value))


def _changed_since(plan: Plan, began: int) -> Iterable[str]:
    """A command's files outside the work tree, where nothing else looks for its writes."""
    for write in plan.writes:
        status = status_of(write.name) if os.path.isabs(write.name) else None
        if status and status.st_ctime_ns >= began - _FILE_CLOCK_LAG_NANOSECONDS:
            yield write.name
