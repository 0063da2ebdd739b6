"""A tool call that is known only from a model's reply. The application carries it out in its own way."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from flight_recorder._context.scope import SCOPE, Scope
from flight_recorder._context.spans import request_user
from flight_recorder._recording.tool_call import REQUEST_LAYER, ToolCall
from flight_recorder._recording.waiting_calls import declared_effects, waiting
from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.calls.file_changes import claims
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.accesses import local_path
from flight_recorder_client.resources.file_hashes import Signature, signature, status_of
from flight_recorder_client.resources.writes import written
from flight_recorder_client.resources.written_lines import LineHasher, read_content
from flight_recorder_client.runs.intents import Intent, RecordedAction
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.model_apis.replies import AskedCall
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Call


class FileBeforeCall(NamedTuple):
    signature: Signature | None
    claimed_at: int | None
    """When a call was last seen to change it."""
    content: bytes | None = None


class RequestedCall(ToolCall):
    """It lasts from the reply to the next request, which brings its result."""

    was_handed_over = False
    _unconfirmed: Intent | None = None
    _is_answered = True

    def __init__(self, asked: AskedCall, turn: "Turn") -> None:
        effect = declared_effects.get(asked.name)
        super().__init__(asked.name, asked.arguments, call_id=asked.id, effect=effect, layer=REQUEST_LAYER)
        self.asked, self._turn = asked, turn
        self._targets: dict[str, FileBeforeCall] = {}
        self._is_held = configuration().settings.holds_requested_calls

    @property
    def call_id(self) -> str:
        return self._call_id

    def start(self) -> Intent | None:
        """Returns the intent that the application must wait for, if there is one."""
        intent = self._start()
        waiting[self] = request_user() or ""
        harmless(self._note_targets)()
        if self._is_held:
            return intent
        self._unconfirmed = intent
        return None

    def require_intent(self, write: Access | None, subject: Access | None = None) -> None:
        if self._is_held:
            super().require_intent(write, subject)
            return
        with self._lock:
            if self._action is None:
                self.subject = subject
                self._unconfirmed = harmless(self._announce)([write] if write else [])

    def refuse(self, error: BaseException) -> None:
        waiting.pop(self, None)
        super().refuse(error)

    def conclude(self, result: Message | None) -> None:
        """With no result, only what was observed is known."""
        waiting.pop(self, None)
        self._is_answered = result is not None
        if observation := self._take_observation():
            failure = "tool_error" if result and result.is_error else ""
            value = "\n".join(result.texts) if result else None
            self._end(observation, value, failure, failed=bool(failure) or not result, wait=self._is_held)

    def hand_over(self, tool: ToolCall) -> Intent | None:
        """`tool` goes on as this very call. Returns an intent that nobody has waited for yet."""
        observation = self._take_observation()
        tool.run, tool._agent, tool.stream_id = self.run, self._agent, self.run.hold(tool)
        tool.observation = observation or Observation(tool)
        tool.observation.call = tool
        tool._began, tool._call_id, tool._action = self._began, self._call_id, self._action
        tool.trace_id, tool.span_id, tool.read_manifest = self.trace_id, self.span_id, self.read_manifest
        tool._is_spanless = self._is_spanless
        tool._span, tool._owns_span, tool._stamp = self._span, self._owns_span, self._stamp
        tool._scope, tool._context = Scope(self.run, tool, self._agent), self._context
        # Another thread may still have this call as its own, and what it opens is no straggler's work.
        self.was_handed_over = self.has_straggler = True
        self.run.release(self)
        if (scope := SCOPE.get()) and scope.call is self:
            SCOPE.set(self._turn.scope())
        return self._unconfirmed

    def _note_targets(self) -> None:
        plan = self.arguments.plan(self.profile)
        for write in () if plan.action == "shell" else plan.writes:
            if path := local_path(write.name):
                real = os.path.realpath(path)
                self._targets[real] = _state_of(real)._replace(content=read_content(real))

    def _unseen_writes(self) -> Iterator[Access]:
        """Its files that changed with no call seen to do it: the tool ran in another thread or task."""
        for path, before in self._targets.items():
            now = _state_of(path)
            if now.signature not in (None, before.signature) and now.claimed_at == before.claimed_at:
                write = written(path, ORIGIN_INFERRED, b"")
                LineHasher().compare(write, path, before.content)
                yield write

    def _record_outcome(self, writes: list[Access], failure: str, *, wait: bool) -> None:
        if not writes and not self._refusal:
            writes = list(self._unseen_writes())
        if self._is_answered or self._refusal:
            super()._record_outcome(writes, failure, wait=wait)
            return
        action = self._action or RecordedAction(self.run, self._fact())
        action.call.call.programs[:] = self._programs
        self.read_manifest = action.conclude(Call.RESULT_UNKNOWN, "", writes, wait=wait)


class Turn:
    """The calls of one reply. Nothing shows which the application is busy with, so one stands for all."""

    def __init__(self, outer: Scope, asked: list[AskedCall]) -> None:
        self._outer = outer
        self.calls = [RequestedCall(call, self) for call in asked]

    def scope(self) -> Scope:
        """What the application's work belongs to."""
        leader = self._leader()
        return self._outer._replace(call=leader) if leader else self._outer

    def conclude(self, results: list[Message]) -> None:
        unpaired = list(results)
        paired = {call: _take_result(call.asked, unpaired) for call in self.calls}
        if (leader := self._leader()) is None or (seen := leader.observation) is None:
            return
        leader.conclude(paired.pop(leader))
        opened = {os.path.basename(path) for path in seen.opened}
        for call, result in paired.items():
            if observation := call.observation:
                observation.has_started_process |= seen.has_started_process
                named = {os.path.basename(read.name) for read in call.arguments.plan(call.profile).reads}
                if named & opened:
                    observation.has_read, observation.sources = True, seen.sources
                call.conclude(result)

    def _leader(self) -> RequestedCall | None:
        """One that may change things, and of those a shell, which may change anything."""
        live = [call for call in self.calls if call.observation]
        return min(
            live, key=lambda c: (c.profile.effect == "read", c.profile.action != "shell"), default=None
        )


def _take_result(asked: AskedCall, results: list[Message]) -> Message | None:
    """By id. Without one, by name and order: a library may then invent ids of its own."""
    for result in results:
        by_id = asked.id and result.call_id
        if asked.id == result.call_id if by_id else result.tool in ("", asked.name):
            results.remove(result)
            return result
    return None


def _state_of(path: str) -> FileBeforeCall:
    status = status_of(path)
    return FileBeforeCall(signature(status) if status else None, claims.get(path))
