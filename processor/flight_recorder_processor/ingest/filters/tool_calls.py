"""Fills a record from one tool call: its plan from the arguments, then what its result adds or takes back."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from flight_recorder_processor.ingest.dialects.steps import ReportedCall, Search
from flight_recorder_processor.ingest.filters.planned import add_plan
from flight_recorder_processor.ingest.filters.searches import record_search
from flight_recorder_processor.privacy.cache import Cache
from flight_recorder_processor.privacy.policy import Privacy, is_withheld
from flight_recorder_proto.lines.additions import call_deadline
from flight_recorder_proto.lines.planned import planned_lines
from flight_recorder_proto.record_pb2 import Call, Erasable, Gap, Record, Retrieval
from flight_recorder_proto.tools.answers import answer_digest
from flight_recorder_proto.tools.arguments import is_cut, read_arguments
from flight_recorder_proto.tools.planning import plan_call
from flight_recorder_proto.tools.plans import Plan
from flight_recorder_proto.tools.profiles import Profile, profile_of
from flight_recorder_proto.tools.results import read_result, says_it_failed
from flight_recorder_proto.tools.rules import ToolRule, rule_for
from flight_recorder_proto.tools.values import as_text

_MAX_CACHED_ARGUMENTS = 256


class _Planned(NamedTuple):
    fragment: bytes
    """A serialised Record."""
    plan: Plan
    taints: bool = False


def taint_by_reads(record: Record) -> None:
    for read in record.reads:
        if read.external:
            record.taint.external = True
        if read.sensitivity:
            record.taint.sensitivity = max(record.taint.sensitivity, read.sensitivity)


class CallReader:
    def __init__(self, privacy: Privacy, tools: Mapping[str, ToolRule]) -> None:
        self._privacy = privacy
        self._tools = tools
        self._profiles: Cache[str, Profile] = Cache(1 << 20)
        self._plans: Cache[tuple[str, str, bool, int | None], _Planned] = Cache(8 << 20)

    def identify(self, record: Record, call: ReportedCall) -> None:
        """Only which call this is and how it ended, for one whose accesses are known by other means."""
        record.call.MergeFrom(Record.FromString(self._plan(call).fragment).call)
        self._conclude(record, call.id, failed=call.failed)

    def infer(self, record: Record, call: ReportedCall) -> bytes:
        """Returns a serialised Erasable."""
        fragment, plan, taints = self._plan(call)
        record.MergeFromString(fragment)
        sent = None if isinstance(call.result, str) and is_withheld(call.result) else call.result
        result = read_result(sent)
        failed = call.failed or says_it_failed(plan, result)
        self._conclude(record, call.id or result.call_id, failed=failed)
        # A command that fails has usually read its files first.
        if failed and plan.action != "shell":
            record.ClearField("reads")
        if plan.searches:
            return self._search(record, call, plan, result.value, failed=failed)
        if failed:
            record.ClearField("writes")
        elif len(plan.reads) == 1 and result.value is not None and plan.action != "shell":
            if plan.reads[0].is_answer:
                record.reads[0].result_digest.CopyFrom(self._privacy.key.keyed(answer_digest(result.value)))
            elif not is_cut(text := as_text(result.value), None):
                record.reads[0].result_sha256 = sha256(text.encode()).digest()
        if taints:
            taint_by_reads(record)
        if plan.action == "open":
            return self._opened(record, call, plan, None if failed else result.value)
        return self._added_lines(record, call, plan) if plan.writes and not failed else b""

    def _opened(self, record: Record, call: ReportedCall, plan: Plan, result: object) -> bytes:
        """The audit's line for an open. Its read is in the record already."""
        if any(not read.is_answer for read in plan.reads):
            # From the plan, where it is masked as a name, and where a failed call still has it.
            query = Record.FromString(self._plan(call).fragment).reads[0].path
        elif not (query := self._privacy.prose(plan.query or "")):
            return b""
        retrieval = record.retrieval
        retrieval.operation = Retrieval.OPERATION_OPEN
        retrieval.source = self._privacy.identifier(self._profile(call.tool).rule.source or call.tool)
        if result is not None:
            retrieval.result_count = int(bool(result))
        return Erasable(query=query).SerializeToString()

    def _added_lines(self, record: Record, call: ReportedCall, plan: Plan) -> bytes:
        erasable, deadline = Erasable(), call_deadline()
        if self._privacy.settings.line_hashes and self._profile(call.tool).rule.sensitivity != "secret":
            for number, write in enumerate(plan.writes, len(record.writes) - len(plan.writes)):
                if (lines := planned_lines(write, deadline)) is not None:
                    self._privacy.keep_lines(lines, number, erasable)
        return erasable.SerializeToString()

    def _conclude(self, record: Record, call_id: str, *, failed: bool) -> None:
        call = record.call
        call.result = Call.RESULT_FAILED if failed else Call.RESULT_OK
        if call_id:
            call.id = self._privacy.unique_name(call_id)

    def _search(
        self, record: Record, call: ReportedCall, plan: Plan, result: object, *, failed: bool
    ) -> bytes:
        profile = self._profile(call.tool)
        rule = profile.rule
        if rule.external is None and profile.searches_files and not call.remote:
            rule = msgspec.structs.replace(rule, external=False)
        operation = Retrieval.OPERATION_RECALL if plan.action == "recall" else Retrieval.OPERATION_SEARCH
        search = Search(plan.query, result, rule.source or call.tool, operation=operation)
        erasable = record_search(
            record, search, self._privacy, rule, failed=failed, of_files=profile.searches_files
        )
        taint_by_reads(record)
        return erasable

    def _profile(self, tool: str) -> Profile:
        return self._profiles.get(tool) or self._profiles.put(
            tool, profile_of(tool, self._privacy.name(tool), rule_for(self._tools, tool)), 3 * len(tool)
        )

    def _plan(self, call: ReportedCall) -> _Planned:
        arguments = call.arguments
        if type(arguments) is not str or len(arguments) > _MAX_CACHED_ARGUMENTS:
            return self._make_plan(call)
        key = (call.tool, arguments, call.remote, call.cut_at)
        planned = self._plans.get(key)
        if planned is None:
            planned = self._make_plan(call)
            # The same write seldom comes twice, and would crowd out the reads, which do.
            if not planned.plan.writes:
                self._plans.put(key, planned, len(call.tool) + 3 * len(arguments))
        return planned

    def _make_plan(self, call: ReportedCall) -> _Planned:
        profile, record = self._profile(call.tool), Record()
        rule, planned = profile.rule, record.call
        planned.tool, planned.effect = profile.name, profile.effect
        planned.effect_guessed = rule.effect is None and rule.action in (None, "none")
        if call.arguments in (None, "") or (isinstance(call.arguments, str) and is_withheld(call.arguments)):
            if call.arguments:
                planned.arguments.CopyFrom(self._privacy.digest("content", call.arguments))
            if rule.action != "none":
                record.gaps.add(reason=Gap.REASON_NO_ARGUMENTS, detail=profile.name)
            if call.remote or profile.action in ("fetch", "search"):
                record.taint.external = rule.external is not False
            add_plan(record, Plan(), profile, self._privacy, remote=call.remote)
            taint_by_reads(record)
            return _Planned(record.SerializeToString(), Plan())
        arguments = read_arguments(call.arguments)
        if not arguments.cut:
            planned.arguments.CopyFrom(self._privacy.key.digest("content", as_text(arguments.original)))
        plan = plan_call(profile, arguments, call.cut_at)
        add_plan(record, plan, profile, self._privacy, remote=call.remote)
        if call.remote and not record.reads and plan.action not in ("search", "recall", "none"):
            record.taint.external = rule.external is not False
        taints = any(read.external or read.sensitivity for read in record.reads)
        return _Planned(record.SerializeToString(), plan, taints)
