"""Turns a request to a model into a run's context items, and into reads of what was found in them."""

import base64
import hashlib
import time
from collections.abc import Iterable, Iterator
from types import MethodType

from flight_recorder_client.base.harmless import harmless, own_work, report_fault
from flight_recorder_client.context.memory import memory
from flight_recorder_client.context.preloads import preloads
from flight_recorder_client.context.run_account import Announced, RunAccount, account_of, add_keys
from flight_recorder_client.resources.accesses import Read, named_access
from flight_recorder_client.resources.mcp_servers import offered_in
from flight_recorder_client.runs import unused_answers
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import (
    KIND_READS,
    ORIGIN_DECLARED,
    ORIGIN_INFERRED,
    Access,
    ContextItem,
    Gap,
    Record,
)
from flight_recorder_proto.resources import WEB_SCHEMES

MAX_ITEMS_PER_FACT = 100
MAX_NAMED_SOURCES = 50
MAX_ANNOUNCED = 64
# Of a prompt that only grows, this much of the old end is probed again, for a text that spans the join.
_OVERLAP = 256
OTHER_ANSWERS = "another run's answer"


def account_for(run: Run, items: Iterable[Message]) -> None:
    """Call it with the whole of each request, before that is sent. It never waits and never raises."""
    try:
        with own_work:
            account, sent, now = account_of(run), list(items), time.time_ns()
            if account.announced:
                _drop_superseded(account, sent)
            new = [item for item in sent if hash(item) not in account.chained]
            _chain(run, account, Announced(now, _describe(run, account, new, now)))
    except Exception as error:
        note_unaccounted(run, error)


def announce(run: Run, items: Iterable[Message]) -> None:
    """For a request that a framework hands to its model, which may or may not send it over HTTP.

    What is found in it is read at once. Its items are chained at the run's next tool call or at its end,
    unless `account_for` is given the same request first.
    """
    with own_work:
        account, now = account_of(run), time.time_ns()
        if new := [item for item in items if hash(item) not in account.handed_over]:
            request = Announced(now, _describe(run, account, new, now))
            add_keys(account.handed_over, map(hash, new))
            if len(account.announced) >= MAX_ANNOUNCED:
                chain_announced(run)
            # Equal each time, so the run holds it once.
            run.when_ending.add(MethodType(chain_announced, run))
            account.announced.append(request)


@harmless
def chain_announced(run: Run) -> None:
    """The requests that never reached the wire."""
    account = account_of(run)
    while account.announced:
        _chain(run, account, account.announced.pop(0))


def note_answer(run: Run) -> None:
    """The run is asking a model."""
    run.inputs.user, run.inputs.trace_id = run.provenance.on_behalf_of, run.trace_id
    for answers in (run.unused_answers, unused_answers.for_process, unused_answers.for_ambient):
        answers.add(run.inputs)


@harmless
def use_answers(run: Run, trace_id: bytes) -> None:
    """Call it as the program acts with no call asking for that. `trace_id` is the current span's, if any."""
    if run.is_process_run:
        answers = unused_answers.for_process
    elif run.is_ambient:
        answers = unused_answers.for_ambient
    elif run.is_recognised:
        answers = run.unused_answers
    else:  # the program said where it begins and ends
        return
    if run.has_own_user and not run.is_recognised and not trace_id:
        return
    now = time.time_ns()
    for inputs in answers.take(trace_id):
        if inputs is run.inputs:
            continue
        is_same_user = inputs.user == run.provenance.on_behalf_of
        if is_same_user:
            for read in inputs.reads.copy():
                _as_entry(run, account_of(run), read, now)
            for gap in inputs.gaps.copy():
                run.note_encoded_gap(gap, now)
        if not (is_same_user and inputs.is_whole):
            run.note_gap(Gap.REASON_UNOBSERVED, OTHER_ANSWERS)


def note_unaccounted(run: Run, error: Exception) -> None:
    report_fault("reading a request to a model", error)
    run.note_gap(Gap.REASON_UNOBSERVED, "a request to a model")


def _drop_superseded(account: RunAccount, sent: list[Message]) -> None:
    """Instructions and questions reach the wire word for word. Each provider has its own form of the rest."""
    texts = {text for item in sent for text in item.texts}
    for request in filter(lambda each: each.items, account.announced.copy()):
        prompts = [text for item in request.items if item.role in ("system", "user") for text in item.texts]
        if all(text in texts or any(text.strip() in each for each in texts) for text in prompts):
            request.items.clear()


def _describe(run: Run, account: RunAccount, items: list[Message], now: int) -> dict[Message, ContextItem]:
    described = {}
    for item in dict.fromkeys(items):
        sources = [_as_entry(run, account, read, now) for read in dict.fromkeys(_reads_in(item, account))]
        names = {(each.repo, each.path): Access(repo=each.repo, path=each.path) for each in sources}
        described[item] = ContextItem(
            role=item.role,
            digest=unkeyed_digest("content", "\n".join((*item.texts, *item.media))),
            sources=list(names.values())[:MAX_NAMED_SOURCES],
        )
    for role in {item.role for item in items}:
        ruled = named_access(f"context://{role}", ORIGIN_DECLARED)
        if (ruled.external or ruled.sensitivity) and account.add_entry(read := Read.of(ruled)):
            run.note_read(read, now)
    preloads.note_request()
    note_answer(run)
    return described


def _as_entry(run: Run, account: RunAccount, read: Read, now: int) -> Access:
    access = Access.FromString(read.encoded)
    if account.add_entry(read):
        access.origin = ORIGIN_INFERRED
        # It may also come by way of another run, where it is inferred already.
        if (inferred := Read.of(access)) == read or account.add_entry(inferred):
            run.note_read(inferred, now)
    return access


def _reads_in(item: Message, account: RunAccount) -> Iterator[Read]:
    behind = account.reads_behind(item)
    yield from behind or ()
    if item.role in ("system", "user", "tool_definition"):
        yield from offered_in(item.texts, is_definition=item.role == "tool_definition")
    if message := "\n".join(item.texts):
        earlier, found = account.latest.get(item.role, ("", ()))
        # An agent that sends its whole history as one string.
        if len(earlier) > _OVERLAP and message.startswith(earlier):
            found += memory.find(message[len(earlier) - _OVERLAP :], account.users)
        else:
            found = memory.find(message, account.users, with_results=behind is None)
        account.latest[item.role] = message, tuple(dict.fromkeys(found))
        yield from found
    for part in item.media:
        if part.startswith(WEB_SCHEMES):  # the provider fetches it
            yield Read.of(named_access(part, ORIGIN_INFERRED))
        elif content := _attached(part):
            yield from memory.find_attachment(hashlib.sha256(content).digest(), account.users)


def _attached(part: str) -> bytes:
    try:
        return base64.b64decode(part.rpartition("base64,")[2], altchars=b"-_")
    except ValueError:  # a provider's id
        return b""


def _chain(run: Run, account: RunAccount, request: Announced) -> None:
    for item in request.items:
        if item.held:
            run.note_gap(Gap.REASON_UNOBSERVED, item.held)
    new = {key: each for item, each in request.items.items() if (key := hash(item)) not in account.chained}
    add_keys(account.chained, new)
    items = list(new.values())
    for start in range(0, len(items), MAX_ITEMS_PER_FACT):
        part = items[start : start + MAX_ITEMS_PER_FACT]
        run.add(Record(kind=KIND_READS, start_time_unix_nano=request.time, context=part))
