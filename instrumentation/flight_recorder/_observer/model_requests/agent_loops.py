"""Recognises an agent that has no framework: a series of requests, each of which goes on from the last."""

import os
import threading
import time
from collections.abc import Iterator, Sequence

from flight_recorder._context.run_scope import recognised_run
from flight_recorder._context.scope import Scope
from flight_recorder._context.spans import request_user
from flight_recorder._recording.requested_call import Turn
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.model_apis.replies import Reply
from flight_recorder_proto.model_apis.requests import ModelRequest
from flight_recorder_proto.record_pb2 import Gap

MAX_LOOPS = 1000
# Calls that no request has answered for this long are taken to be abandoned.
ABANDONED_SECONDS = 3600
MIN_QUOTE, MAX_QUOTE = 24, 200

# The least recently used first.
_loops: dict["AgentLoop", None] = {}
_lock = threading.RLock()


class AgentLoop:
    def __init__(self, outer: Scope, user: str) -> None:
        self.outer = outer
        """What is current while none of its calls is."""
        self.run, self.user = outer.run, user
        self.reply = Reply()
        self.turn: Turn | None = None
        """The calls that the next request should answer."""
        self.has_failed = False
        self.knows_history = False
        """Its request goes on from one that was seen here."""
        self.used_at = time.monotonic()
        self._asked = 0

    def asking(self, request: ModelRequest) -> None:
        self._asked, self.reply, self.has_failed = _fingerprint(request.messages), Reply(), False
        self.run.hold(self)
        self.run.when_ending.add(self.rest)

    def answer(self, results: list[Message], scope: Scope | None) -> None:
        """Ends the calls. `scope` is where the request that brings their results was made."""
        turn, self.turn = self.turn, None
        if turn is None:
            return
        if scope is None or scope.call not in turn.calls:
            # The application's work was not in sight, or not all of it.
            for call in turn.calls:
                if not call.was_handed_over:
                    self.run.note_gap(Gap.REASON_UNOBSERVED, call.name)
        turn.conclude(results)

    @harmless
    def rest(self) -> None:
        """Lets the run end. A later request may still take it up again."""
        self.run.when_ending.discard(self.rest)
        if self.turn:
            with own_work:
                self.turn.conclude([])
        self.run.release(self)

    def signs_of_going_on(self, request: ModelRequest, marks: "_Marks") -> int:
        if self.has_failed:
            return self._asked == marks.whole
        ids = {call.asked.id for call in self.turn.calls} - {""} if self.turn else set()
        if ids and marks.answered and ids.isdisjoint(marks.answered):
            return 0  # another conversation, however alike they began
        signs = (self._asked == marks.earlier) + (request.previous_reply == self.reply.id != "")
        return signs + bool(ids & marks.answered)

    def is_quoted_in(self, request: ModelRequest) -> bool:
        """Whether the request passes on what the model said, or gave to a tool."""
        quotes = [said[:MAX_QUOTE] for said in self._said() if len(said) >= MIN_QUOTE]
        return any(quote in text for m in request.messages for text in m.texts for quote in quotes)

    def _said(self) -> Iterator[str]:
        # One line, since whoever quotes it may indent or wrap the others.
        yield max(self.reply.text.splitlines(), key=len, default="").strip()
        for call in self.turn.calls if self.turn else ():
            yield from (value.strip() for value in call.arguments.named.values() if isinstance(value, str))


class _Marks:
    """What shows which loop a request belongs to."""

    def __init__(self, request: ModelRequest) -> None:
        roles = [message.role for message in request.messages]
        end = max((place for place, role in enumerate(roles) if role == "assistant"), default=0)
        while end and roles[end - 1] == "assistant":
            end -= 1
        self.earlier = _fingerprint(request.messages[:end]) if end else None
        self.whole = _fingerprint(request.messages)
        self.results = request.new_results
        self.answered = {result.call_id for result in self.results if result.call_id}


def loop_for(request: ModelRequest, scope: Scope | None) -> tuple[AgentLoop, list[AgentLoop]]:
    """The loop that a request belongs to, and the loops that it shows to be over."""
    user = request_user() or ""
    with _lock:
        here = [loop for loop in _loops if scope and loop.run is scope.run]
        busy = [loop for loop in here if scope and loop.turn and scope.call in loop.turn.calls]
        earlier, left = _earlier_loop(request, scope, user, busy), []
        if earlier and (earlier.turn or earlier.has_failed):
            loop = earlier
        elif scope and not earlier and _is_side_request(request, here, busy):
            loop = AgentLoop(scope, user)
        else:
            loop, left = AgentLoop(_outer_scope(scope, earlier), user), busy
        loop.knows_history = earlier is not None
        _loops.pop(loop, None)
        _loops[loop], loop.used_at = None, time.monotonic()
        return loop, left + _evicted()


def _earlier_loop(
    request: ModelRequest, scope: Scope | None, user: str, busy: list[AgentLoop]
) -> AgentLoop | None:
    marks, run = _Marks(request), scope.run if scope else None
    best, best_rank = None, (1, False, False)
    for loop in _loops:
        is_candidate = loop.run is run if run and not run.is_recognised else loop.run.is_recognised
        if is_candidate and loop.user == user and not loop.run.is_over:
            fits = bool(loop.turn) == bool(marks.results)
            rank = loop.signs_of_going_on(request, marks), loop.run is run, fits
            if rank >= best_rank:
                best, best_rank = loop, rank
    # With no ids and a trimmed history, results can only be for the calls that are in progress here.
    return best or (busy[0] if busy and marks.results else None)


def _is_side_request(request: ModelRequest, here: list[AgentLoop], busy: list[AgentLoop]) -> bool:
    """Such as a tool's summary of a page, a sub-agent, or the message for a commit of the reply's edits."""
    return bool(busy and not request.tools) or any(loop.is_quoted_in(request) for loop in here[-2:])


def _outer_scope(scope: Scope | None, earlier: AgentLoop | None) -> Scope:
    if scope and not scope.run.is_recognised:
        return scope._replace(call=None)
    return Scope(recognised_run(earlier.run if earlier else None))


def _evicted() -> list[AgentLoop]:
    oldest = next(iter(_loops))
    if time.monotonic() - oldest.used_at < ABANDONED_SECONDS:
        if len(_loops) <= MAX_LOOPS:
            return []
        oldest = next((loop for loop in list(_loops)[: MAX_LOOPS // 2] if not loop.turn), oldest)
    del _loops[oldest]
    return [oldest, *_evicted()]


def _fingerprint(messages: Sequence[Message]) -> int:
    """Without system messages, which many conversations share, and which may tell the time."""
    return hash(tuple((m.role, m.texts) for m in messages if m.role != "system"))


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _loops.clear()


os.register_at_fork(after_in_child=_after_fork)
