"""Opens or joins a run, and finds the run for a tool call outside any."""

import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from flight_recorder._context import spans
from flight_recorder._context.activity import Activity
from flight_recorder._context.observing import ensure_observing
from flight_recorder._context.scope import Scope, current_scope, scope_at_work
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.base.text import as_text, identifier, person
from flight_recorder_client.context.accounting import use_answers
from flight_recorder_client.runs import unused_answers
from flight_recorder_client.runs.process_run import ProcessRun
from flight_recorder_client.runs.run import Attributes, Run, new_id
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_proto.privacy.digests import format_unkeyed, unkeyed_digest
from flight_recorder_proto.record_pb2 import Provenance
from flight_recorder_proto.vocabulary import attributes, semconv

MAX_AMBIENT_RUNS = 4096
# Long enough for a person to confirm what the model's last reply proposes.
LINGER_SECONDS = 600

# By the environment's run, the trace and the request's user.
_ambient: OrderedDict[tuple[str, bytes, str], Run] = OrderedDict()
_ambient_lock = threading.RLock()
_recognised: "weakref.WeakSet[Run]" = weakref.WeakSet()


class RunScope(Activity):
    """A stretch of code inside a run. See `Activity` for the ways to use it."""

    def __init__(self, *, with_span: bool) -> None:
        self._with_span = with_span
        self._span: trace.Span | None = None
        self._run: Run | None = None
        self._opened = False
        self._is_finished = False

    @property
    def id(self) -> str:
        """The run's id, once it has begun."""
        return self._run.id if self._run else ""

    def begin(self) -> None:
        harmless(self._begin)()

    def finish(self, error: BaseException | None = None) -> None:
        if self._run and not self._is_finished:
            self._is_finished = True
            harmless(self._finish)(self._run, error)

    def _choose(self, outer: Scope | None) -> Scope:
        raise NotImplementedError

    def _describe(self, scope: Scope) -> tuple[str, Attributes]:
        return "invoke_workflow", {semconv.OPERATION: "invoke_workflow"}

    def _inherited(self) -> RunContext:
        return RunContext.from_environment()

    def _begin(self) -> None:
        ensure_observing()
        outer = scope_at_work()
        self._scope = self._choose(outer)
        run = self._run = self._scope.run
        self._opened, self._is_finished = outer is None or run is not outer.run, False
        span = trace.get_current_span()
        if self._opened and not span.get_span_context().is_valid:
            carrier = {"traceparent": self._inherited().traceparent}
            span = trace.get_current_span(TraceContextTextMapPropagator().extract(carrier))
        if self._with_span:
            name, values = self._describe(self._scope)
            span = self._span = spans.start_span(
                name, values | run.span_attributes(), trace.set_span_in_context(span)
            )
        self._context = trace.set_span_in_context(span)
        if self._opened:
            trace_id, run.span_id = spans.span_ids(span)
            run.trace_id = trace_id or run.trace_id
        stream_id = run.hold(self)
        if self._span:
            self._span.set_attribute(attributes.FACTS, stream_id)

    def _finish(self, run: Run, error: BaseException | None) -> None:
        if self._opened:
            run.end_open_work()
        run.is_over |= self._opened
        run.release(self)
        if self._span:
            self._span.set_attributes(run.span_attributes())
            spans.end_span(self._span, error_type(error))


class ExplicitRun(RunScope):
    """`fr.run`: always a run of its own, and what it is given wins."""

    def __init__(self, run_id: str, given: Provenance) -> None:
        super().__init__(with_span=True)
        self._id, self._given = run_id, given

    def _choose(self, outer: Scope | None) -> Scope:
        if outer:
            scope = Scope(_child_run(outer.run, self._id, self._given), outer.call, outer.agent)
        else:
            context = RunContext.from_environment()
            if context.inherited and self._id != context.run:
                context = context._replace(run="", parent_run=context.run, inherited=False)
            scope = Scope(new_run(context._replace(run=self._id or context.run), self._given))
        scope.run.has_fixed_user |= bool(self._given.on_behalf_of)
        return scope


class AgentRun(RunScope):
    """An agent invocation: it opens a run, or joins the one that it is inside."""

    def __init__(self, agent: object, conversation_id: object, user_id: object, *, with_span: bool) -> None:
        super().__init__(with_span=with_span)
        self._names = agent, conversation_id, user_id

    def _begin(self) -> None:
        super()._begin()
        if self._run:
            self._run.agents_at_work.add(self)

    def _finish(self, run: Run, error: BaseException | None) -> None:
        run.agents_at_work.discard(self)
        super()._finish(run, error)

    def _choose(self, outer: Scope | None) -> Scope:
        agent, conversation, user = self._names
        given = self._given = Provenance(agent=identifier(agent), on_behalf_of=person(user))
        if conversation := as_text(conversation):
            given.conversation.CopyFrom(unkeyed_digest("session", conversation))
        # A task can outlive the run that created it, and go on to serve others.
        if outer is None or outer.run.is_over:
            return Scope(new_run(RunContext.from_environment(), given), agent=given.agent)
        if not outer.agent and not outer.call and _is_for_another_user(outer.run, given):
            return Scope(_child_run(outer.run, "", given), agent=given.agent)
        _complete(outer.run, given)
        return Scope(outer.run, outer.call, given.agent or outer.agent, outer.borrowed)

    def _describe(self, scope: Scope) -> tuple[str, Attributes]:
        values: Attributes = {semconv.OPERATION: semconv.INVOKE_AGENT}
        if self._given.agent:
            values[semconv.AGENT_NAME] = self._given.agent
        if self._given.HasField("conversation"):
            values[semconv.CONVERSATION_ID] = format_unkeyed(self._given.conversation)
        return f"invoke_agent {self._given.agent}".strip(), values


class ContinuedRun(RunScope):
    """The run that a request from another process names. It wins over whatever is current here."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(with_span=False)
        self._carried = context

    def _inherited(self) -> RunContext:
        return self._carried

    def _begin(self) -> None:
        if self._carried.run:
            super()._begin()

    def _choose(self, outer: Scope | None) -> Scope:
        if outer and outer.run.id == self._carried.run:
            return outer
        return Scope(new_run(self._carried, Provenance(on_behalf_of=self._carried.on_behalf_of)))


def agent_run(
    agent: object = None, *, conversation_id: object = None, user_id: object = None, span: bool = True
) -> RunScope:
    """One agent invocation. At top level it opens a run; inside a run it joins it, as a sub-agent.

    Pass only ids that the framework or its user gave. With `span=False` no `invoke_agent` span is made,
    for a framework that makes its own.
    """
    return AgentRun(agent, conversation_id, user_id, with_span=span)


def continued_run(carrier: Mapping[str, object] | None) -> RunScope:
    """Joins the run in a dictionary from `export_context`. If there is none in it, this does nothing."""
    return ContinuedRun(harmless(RunContext.from_carrier)(carrier or {}) or RunContext())


def recognised_run(earlier: Run | None) -> Run:
    """For an agent that is known only from its requests. `earlier` is its conversation's turn before this."""
    run = new_run(RunContext.from_environment(), Provenance())
    conversation = earlier.provenance.conversation if earlier else unkeyed_digest("session", run.id)
    run.provenance.conversation.CopyFrom(conversation)
    trace_id, run.span_id = spans.span_ids(trace.get_current_span())
    run.trace_id = trace_id or run.trace_id
    run.is_recognised, run.lapses = True, _has_lapsed
    with _ambient_lock:
        _recognised.add(run)
    return run


def _has_lapsed(run: Run) -> bool:
    """No block ends a recognised run, and its thread may go on to other work, or to another user's."""
    is_for_another = spans.request_user() not in (None, "", run.provenance.on_behalf_of)
    return run.is_over or is_for_another or run.idle_seconds > LINGER_SECONDS


def current_context() -> RunContext | None:
    scope = current_scope()
    return scope.run.context(spans.traceparent()) if scope else None


def export_context() -> dict[str, str]:
    """The current run, provenance, taint and trace context, as for MCP's `_meta`. Empty outside a run."""
    context = harmless(current_context)()
    return context.to_carrier() if context else {}


def scope_or_ambient() -> Scope:
    return current_scope() or Scope(_ambient_run())


def acting_unasked(run: Run) -> None:
    """The program is about to change something, outside any call that a model asked for."""
    use_answers(run, spans.span_ids(trace.get_current_span())[0])


def error_type(error: BaseException | None) -> str:
    """A generator that its consumer closed has not failed."""
    return "" if error is None or isinstance(error, GeneratorExit) else identifier(type(error).__qualname__)


def _ambient_run() -> Run:
    """Outside any run: the environment's run, else one for each trace, else one for the process.

    Requests of different users can share a trace, but never a run of ours.
    """
    ensure_observing()
    named = os.environ.get("FLIGHT_RECORDER_RUN", "")
    if named and (process := ProcessRun.from_environment()) and process.id:
        named = ""
    trace_id, span_id = (b"", b"") if named else spans.span_ids(trace.get_current_span())
    key = named, trace_id, spans.request_user() or ""
    with _ambient_lock:
        if run := _ambient.get(key):
            _ambient.move_to_end(key)
            return run
        context = RunContext.from_environment()
        if trace_id and not key[2]:
            context = context._replace(run=f"run_{trace_id.hex()}")
        run = _ambient[key] = new_run(context, Provenance())
        outer_trace, run.span_id = (trace_id, span_id) if trace_id else context.trace_ids()
        run.trace_id = outer_trace or run.trace_id
        run.is_ambient, run.lasts_until_exit = True, not trace_id and not key[2]
        if len(_ambient) > MAX_AMBIENT_RUNS:
            _ambient.popitem(last=False)
        return run


def forget_ambient_runs() -> None:
    with _ambient_lock:
        runs = [*_ambient.values(), *_recognised]
        _ambient.clear()
        _recognised.clear()
    unused_answers.for_ambient.clear()
    for run in runs:
        run.is_over |= run.is_recognised
        run.close()


def new_run(context: RunContext, given: Provenance) -> Run:
    provenance = context.provenance()
    request_user = spans.request_user()
    provenance.on_behalf_of = request_user or provenance.on_behalf_of
    provenance.service = _service()
    provenance.MergeFrom(given)
    run = Run(context.run or new_id("run"), provenance, context.parsed_taint(), owned=not context.inherited)
    run.has_own_user = bool(given.on_behalf_of or request_user)
    if (before := current_scope()) and before.run.is_recognised:
        run.unused_answers = before.run.unused_answers
    run.has_own_principal |= bool(given.agent)
    provenance.principal = provenance.principal or provenance.agent or provenance.service
    return run


def _child_run(parent: Run, run_id: str, given: Provenance) -> Run:
    provenance = Provenance()
    provenance.CopyFrom(parent.provenance)
    provenance.ClearField("conversation")
    provenance.MergeFrom(given)
    if run_id != parent.id:
        provenance.parent_run = parent.id
    run = Run(run_id or new_id("run"), provenance, parent.taint(), owned=run_id != parent.id)
    run.has_own_user = parent.has_own_user or bool(given.on_behalf_of)
    run.has_own_principal = parent.has_own_principal or bool(given.principal)
    run.has_fixed_user, run.trace_id = parent.has_fixed_user, parent.trace_id
    return run


def _is_for_another_user(run: Run, given: Provenance) -> bool:
    """One `fr.run` may serve several requests. Fills in the request's user, if it differs."""
    if run.has_fixed_user or not run.has_own_user:
        return False
    given.on_behalf_of = given.on_behalf_of or spans.request_user() or ""
    return given.on_behalf_of not in ("", run.provenance.on_behalf_of)


def _complete(run: Run, given: Provenance) -> None:
    """The first agent inside an `fr.run` supplies what that was not given."""
    news = Provenance()
    if given.agent and not run.provenance.agent:
        news.agent = given.agent
        news.principal = "" if run.has_own_principal else given.agent
    if given.HasField("conversation") and not run.provenance.HasField("conversation"):
        news.conversation.CopyFrom(given.conversation)
    if not run.has_own_user and (user := given.on_behalf_of or spans.request_user()):
        news.on_behalf_of, run.has_own_user = user, True
    if news.ByteSize():
        run.update(news)


def _service() -> str:
    with own_work:
        name = spans.service_name() or identifier(os.environ.get("OTEL_SERVICE_NAME"))
    # As the SDK's "unknown_service" would not tell two agents apart, the script's name stands in.
    return name or identifier(os.path.basename(sys.argv[0]).removesuffix(".py") if sys.argv else "")


def _after_fork() -> None:
    global _ambient_lock
    _ambient_lock = threading.RLock()
    _ambient.clear()


os.register_at_fork(after_in_child=_after_fork)
