"""One request to a model and its reply, apart from the HTTP client that carries them."""

import json
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from urllib.parse import urlsplit

from flight_recorder._context.scope import SCOPE, Scope, current_scope, set_for_block
from flight_recorder._observer.model_requests import refusals
from flight_recorder._observer.model_requests.agent_loops import AgentLoop, loop_for
from flight_recorder._observer.model_requests.callers import make_current
from flight_recorder._recording.declarations import record_retrieval
from flight_recorder._recording.requested_call import RequestedCall, Turn
from flight_recorder._recording.waiting_calls import declared_effects
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work, warn_once
from flight_recorder_client.base.loops import off_loop
from flight_recorder_client.calls.retrievals import ReportedHit
from flight_recorder_client.config.current import configuration
from flight_recorder_client.context.accounting import account_for
from flight_recorder_client.context.remembering import remember_answer
from flight_recorder_client.runs.intents import Intent
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.model_apis.endpoints import Endpoint, endpoint_of
from flight_recorder_proto.model_apis.messages import Message, RecentConversations
from flight_recorder_proto.model_apis.replies import AskedCall, Reply
from flight_recorder_proto.model_apis.requests import ModelRequest, names_a_model, parse_request
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.tools.effects import names_an_act

UNREAD_REQUEST = "a request to a model"
HISTORY = "conversation-history"
UNREAD_REPLY = "a model's reply"

_NOT_HELD = (
    "a model asked for a consequential tool call, which is recorded but does not wait for its receipt. "
    "To make it wait, use `flight-recorder run`, or set FLIGHT_RECORDER_URL or FLIGHT_RECORDER_INTENT"
)

# True while a request to a model is being sent. One client may send it through another.
asking_model: ContextVar[bool] = ContextVar("flight_recorder_asking_model", default=False)
recent_conversations = RecentConversations(8)
_runs_that_asked: "weakref.WeakSet[Run]" = weakref.WeakSet()


class Exchange:
    """A request that gives the model nothing to follow, such as one for embeddings. It is not a fetch."""

    def prepare(self) -> None:
        """Raises IntentNotRecorded for a request that must not be sent."""

    async def prepare_async(self) -> None:
        self.prepare()

    @contextmanager
    def sending(self) -> Iterator[None]:
        scope = SCOPE.get()
        try:
            with set_for_block(asking_model, True), set_for_block(SCOPE, scope and scope._replace(call=None)):
                yield
        except BaseException:
            self.failed()
            raise

    def failed(self) -> None:
        """No whole reply came."""


class WatchedExchange(Exchange):
    """A request from a framework or from inside a tool, where calls are seen as they run."""

    def __init__(self, request: ModelRequest | None, scope: Scope) -> None:
        self._request, self._scope = request, scope

    def prepare(self) -> None:
        run = self._scope.run
        # Its replies are not read, so any but the run's first request is taken to name one of them.
        _account(run, self._request, knows_history=run in _runs_that_asked)
        _runs_that_asked.add(run)

    @contextmanager
    def sending(self) -> Iterator[None]:
        if self._scope.call and self._request and self._request.hosted:
            yield  # a tool that has the provider search is fetching that answer
        else:
            with super().sending():
                yield


class LoopExchange(Exchange):
    """A request from an application that carries out the model's calls by itself."""

    reply: Reply

    def __init__(self, request: ModelRequest | None, scope: Scope | None) -> None:
        self._parsed, self._request, self._scope = request, request or ModelRequest(), scope
        self._loop: AgentLoop
        self._loop, self._left = loop_for(self._request, scope)

    def prepare(self) -> None:
        make_current(self._loop.outer)
        self._settle()
        self._ask()

    async def prepare_async(self) -> None:
        make_current(self._loop.outer)
        if self._loop.turn or self._left or refusals.was_refused(self._request):
            await off_loop(self._settle)
        self._ask()

    def failed(self) -> None:
        self._loop.has_failed = True
        self._loop.rest()

    def abandoned(self) -> None:
        """The application stopped reading before any call was shown to it."""
        self._loop.rest()

    def replied(self) -> None:
        """Returns once the application may see the reply's calls. Raises IntentNotRecorded."""
        with self._starting_calls() as intents:
            _confirm(intents)

    async def replied_async(self) -> None:
        with self._starting_calls() as intents:
            if any(intent.needs_waiting for intent in intents):
                await off_loop(lambda: _confirm(intents))
            else:
                _confirm(intents)

    def _settle(self) -> None:
        """All that may have to wait."""
        for loop in self._left:
            loop.rest()
        with own_work:
            harmless(self._loop.answer)(self._request.new_results, self._scope)
            refusals.refuse_again(self._request)

    def _ask(self) -> None:
        loop = self._loop
        loop.asking(self._request)
        self.reply = loop.reply
        results = sum(message.role == "tool" for message in self._request.messages)
        if results and not loop.knows_history:  # their calls ran in another process, or long ago
            record_retrieval("recall", source=HISTORY, tool=HISTORY, hits=[ReportedHit()] * results)
        _account(loop.run, self._parsed, knows_history=loop.knows_history)

    @contextmanager
    def _starting_calls(self) -> Iterator[list[Intent]]:
        loop, calls = self._loop, []
        if not self.reply.is_understood and (self._request.tools or not self._parsed):
            loop.run.note_gap(Gap.REASON_UNOBSERVED, UNREAD_REPLY)
        asked = [call for call in self.reply.calls if not self._is_structured_output(call)]
        if not asked:
            said = [self.reply.text, *(call.arguments for call in self.reply.calls)]
            remember_answer(loop.run, "\n".join(said))
            loop.rest()
            yield []
            return
        intents: list[Intent] = []
        try:
            turn = Turn(loop.outer, asked)
            with set_for_block(SCOPE, loop.outer):
                for call in turn.calls:
                    calls.append(call)
                    intents += filter(None, [call.start()])
            _warn_unless_held(calls)
            yield intents
        except BaseException as error:
            for call in calls:
                harmless(call.refuse)(error)
            self.failed()
            if isinstance(error, IntentNotRecorded):
                raise refusals.remember(self._request, error) from None
            raise
        loop.turn = turn
        make_current(turn.scope())

    def _is_structured_output(self, call: AskedCall) -> bool:
        """The model was made to answer in the shape of a tool that is not known, or named, to act."""
        name = call.name
        if name != self._request.forced_tool or name in declared_effects:
            return False
        rule = configuration().rules.tool(name)
        return not (rule.effect or rule.action or names_an_act(name))


@harmless
def exchange_for(url: object, body: object) -> Exchange | None:
    """None unless this POST goes to a model."""
    endpoint = endpoint_of(urlsplit(str(url)).path)
    if endpoint is None:
        return None
    recent = None
    if isinstance(body, str | bytes | bytearray):
        with suppress(ValueError, RecursionError):
            body, recent = json.loads(body), recent_conversations
    if endpoint is Endpoint.UTILITY:
        return Exchange()
    if endpoint is Endpoint.MAYBE_MODEL and not names_a_model(body):
        return None
    request = None if endpoint is Endpoint.REMOTE_AGENT else harmless(parse_request)(body, recent)
    scope = current_scope()
    if scope and (scope.run.is_over or scope.run.is_process_run):
        scope = None
    is_in_tool = scope and scope.call and scope.call.observation and not isinstance(scope.call, RequestedCall)
    if scope and (is_in_tool or scope.run.agents_at_work):
        return WatchedExchange(request, scope)
    return LoopExchange(request, scope)


@harmless
def _account(run: Run, request: ModelRequest | None, *, knows_history: bool) -> None:
    if request is None:
        run.note_gap(Gap.REASON_UNOBSERVED, UNREAD_REQUEST)
        return
    for name in sorted(set(request.hosted)):
        run.note_gap(Gap.REASON_UNOBSERVED, name)
    items = [*request.tools, *request.messages]
    if request.previous_reply and not knows_history:
        items.append(Message("user", held="previous_response_id"))
    account_for(run, items)


def _confirm(intents: list[Intent]) -> None:
    with own_work:
        for intent in intents:
            intent.confirm()


def _warn_unless_held(calls: list[RequestedCall]) -> None:
    if not configuration().settings.holds_requested_calls and any(call.has_intent for call in calls):
        warn_once(_NOT_HELD)
