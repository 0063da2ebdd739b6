"""How an agent with no framework is recognised, and what its calls become."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import httpx
import pytest

import flight_recorder as fr
from flight_recorder_client.base import harmless
from flight_recorder_client.config.current import configuration, use_configuration
from flight_recorder_proto.record_pb2 import KIND_INTENT, KIND_OUTCOME, Call, Gap
from tests.support.scripted_providers import encode_reply

READ = ("read_file", {"path": "docs/plan.md"})
WRITE = ("write_file", {"path": "notes.md", "content": "the hosts"})
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("read_file", "write_file")]
URL = "http://127.0.0.1/v1/chat/completions"


class Chat:
    """One conversation, with a model that is in this process and says what it is told to."""

    def __init__(self, task="go", **options):
        self.body = {"model": "m", "messages": [{"role": "user", "content": task}], "tools": TOOLS} | options
        self.times_asked = 0

    def client(self, reply, kind=httpx.Client):
        def answer(request):
            self.times_asked += 1
            body, _ = encode_reply(URL, {}, reply, f"{id(self)}_{self.times_asked}")
            return httpx.Response(200, content=body)

        return kind(transport=httpx.MockTransport(answer))

    def ask(self, reply):
        return self.heard(self.client(reply).post(URL, json=self.body))

    async def ask_async(self, reply):
        return self.heard(await self.client(reply, httpx.AsyncClient).post(URL, json=self.body))

    def heard(self, response):
        self.body["messages"].append(message := response.json()["choices"][0]["message"])
        self.calls = message.get("tool_calls", [])
        return self

    def tell(self, *results):
        for call, result in zip(self.calls, results, strict=True):
            self.body["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return self


def ask_out_of_sight(chat, reply):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(chat.ask, reply).result()


def write_notes(name="notes.md"):
    Path(name).write_text("the hosts")
    return "written"


def of_kind(recording, kind):
    return [fact.record for fact in recording.facts if fact.record.kind == kind]


def runs(recording):
    return {fact.record.run for fact in recording.facts if fact.record.context}


def gaps(recording):
    found = [gap for fact in recording.facts for gap in fact.record.gaps]
    return {gap.detail for gap in found if gap.reason == Gap.REASON_UNOBSERVED}


def test_calls_of_one_reply_each_get_an_intent_and_their_work_is_recorded_once(recording):
    other = ("write_file", {"path": "more.md", "content": "the hosts"})
    chat = Chat().ask([READ, WRITE, other])
    assert recording.intents == ["write_file", "write_file"]
    chat.tell(Path("docs/plan.md").read_text(), write_notes(), write_notes("more.md")).ask("Done.")

    assert sorted((write.path, write.origin) for write in recording.writes) == [
        ("more.md", "observed"),
        ("notes.md", "observed"),
    ]
    assert [(read.path, bool(read.repo)) for read in recording.reads] == [("docs/plan.md", True)]
    assert len(runs(recording)) == 1
    assert not gaps(recording)


def test_conversations_that_begin_alike_are_runs_of_their_own(recording):
    async def converse(name):
        chat = await Chat().ask_async([("write_file", {"path": name})])
        await asyncio.sleep(0)
        await chat.tell(write_notes(name)).ask_async("Done.")

    async def both():
        await asyncio.gather(converse("a.md"), converse("b.md"))

    asyncio.run(both())
    assert sorted(write.path for write in recording.writes) == ["a.md", "b.md"]
    assert {write.run for write in recording.writes} == runs(recording)
    assert len(runs(recording)) == 2
    assert not gaps(recording)


def test_a_trimmed_history_goes_on_and_a_later_question_is_the_conversations_next_run(recording):
    chat = Chat().ask([WRITE]).tell(write_notes())
    del chat.body["messages"][0]
    chat.ask("Done.")
    assert len(runs(recording)) == 1
    chat.body["messages"].append({"role": "user", "content": "And now?"})
    chat.ask("Nothing.")
    assert len(runs(recording)) == 2
    assert len({fact.record.provenance.conversation.SerializeToString() for fact in recording.facts}) == 1


def test_results_of_calls_that_ran_elsewhere_are_external_history(recording):
    chat = Chat()
    chat.body["messages"].append({"role": "tool", "tool_call_id": "call_of_another_process", "content": "x"})
    chat.ask([WRITE]).tell(write_notes()).ask("Done.")
    assert [(read.path, read.external) for read in recording.reads] == [
        ("memory://conversation-history", True)
    ]


def test_a_request_made_for_a_call_or_from_the_reply_is_part_of_the_run(recording):
    errand = "Find out which hosts the rollback touches."
    chat = Chat().ask([("delegate", {"task": errand})])
    Chat("Summarise this page.", tools=[]).ask("A summary.")
    Chat(f"Your task: {errand}").ask([WRITE]).tell(write_notes()).ask("Found.")
    chat.tell("Found.").ask("I have put the hosts in the notes.")
    Chat("Write a message for:\n> I have put the hosts in the notes.", tools=[]).ask("Add the hosts")
    assert len(runs(recording)) == 1
    assert not gaps(recording)


def test_a_named_run_wins_and_ends_a_call_that_nothing_answered(recording):
    with fr.run(id="run_named"):
        Chat().ask([WRITE])
        write_notes()
    (outcome,) = of_kind(recording, KIND_OUTCOME)
    assert (outcome.run, outcome.call.result) == ("run_named", Call.RESULT_UNKNOWN)
    assert [write.path for write in outcome.writes] == ["notes.md"]


def test_a_run_that_is_over_is_no_parent_and_takes_no_more_reads(recording):
    Chat().ask("Done.")
    Path("later.md").read_text()
    with fr.run(id="run_named"):
        pass
    assert not recording.reads
    assert not any(fact.record.provenance.parent_run for fact in recording.facts)


def test_a_chain_after_a_plain_request_is_a_run_of_its_own(recording):
    step = pytest.importorskip("langchain_core.runnables").RunnableLambda
    Chat().ask("Done.")
    (step(fr.tool(name="write_file")(write_notes)) | step(str)).invoke("notes.md")
    (write,) = recording.writes
    assert write.run not in runs(recording)


def test_a_pools_next_job_is_not_the_last_ones_work(recording):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Chat().ask, [READ]).result()
        pool.submit(Path("later.md").read_text).result()
    assert "later.md" not in recording.read_paths


@pytest.mark.parametrize("where", ["here", "in threads", "after a job of its own"])
def test_a_decorated_tool_is_recorded_once(recording, where):
    write_file = fr.tool(name="write_file")(write_notes)
    chat, calls = Chat(), [("write_file", {"name": name}) for name in ("a.md", "b.md")]
    ask_out_of_sight(chat, calls) if "job" in where else chat.ask(calls)
    with ThreadPoolExecutor(2) as pool:
        results = list((pool.map if "threads" in where else map)(write_file, ["b.md", "a.md"]))
    chat.tell(*results).ask("Done.")

    intents = {record.fact_id.counter: record for record in of_kind(recording, KIND_INTENT)}
    outcomes = {r.writes[0].path: intents[r.intent.counter].call.id for r in of_kind(recording, KIND_OUTCOME)}
    asked = chat.body["messages"][1]["tool_calls"]
    assert outcomes == {json.loads(call["function"]["arguments"])["name"]: call["id"] for call in asked}
    assert len(intents) == len(recording.writes) == 2
    assert not gaps(recording)


def test_a_tool_that_is_declared_read_only_is_not_held(recording):
    ponder = fr.tool(effect="read", name="mull_over")(lambda: "thought")
    recording.available = False
    Chat().ask([("mull_over", {})]).tell(ponder()).ask("Done.")
    recording.available = True
    assert recording.intents == []


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("how", ["wait_for", "to_thread", "run"])
def test_the_caller_of_a_request_in_its_own_task_or_thread_is_observed(recording, how, named):
    chat = Chat()

    async def converse():
        for reply in ([WRITE], "Done."):
            if how == "wait_for":
                await asyncio.wait_for(chat.ask_async(reply), 60)
            else:
                await asyncio.to_thread(chat.ask, reply)
            chat.tell(*(write_notes() for _ in chat.calls))

    with fr.run() if named else nullcontext():
        if how == "run":
            asyncio.run(chat.ask_async([WRITE]))
            asyncio.run(chat.tell(write_notes()).ask_async("Done."))
        else:
            asyncio.run(converse())
    assert [(write.path, write.origin) for write in recording.writes] == [("notes.md", "observed")]
    assert recording.intents == ["write_file"]
    assert len(runs(recording)) == 1
    assert not gaps(recording)


def test_work_that_was_out_of_sight_is_inferred_and_leaves_a_gap(recording):
    chat = ask_out_of_sight(Chat(), [WRITE])
    chat.tell(write_notes()).ask("Done.")
    assert ("notes.md", "inferred") in [(write.path, write.origin) for write in recording.writes]
    assert gaps(recording) == {"write_file"}


@pytest.mark.parametrize(("tool", "intents"), [("UserProfile", []), ("send_email", ["send_email"])])
def test_a_forced_call_is_an_action_only_if_its_tool_acts(recording, tool, intents):
    Chat(tool_choice={"type": "function", "function": {"name": tool}}).ask([(tool, {"name": "Ada"})])
    assert recording.intents == intents


def test_a_refused_request_is_sent_again_only_once_the_recorder_is_back(recording):
    chat, recording.available = Chat("a task of this test alone"), False
    for _ in range(3):
        with pytest.raises(fr.IntentNotRecorded):
            chat.ask([WRITE])
    assert chat.times_asked == 1
    recording.available = True
    chat.ask([WRITE]).tell(write_notes()).ask("Done.")
    assert [r.call.result for r in of_kind(recording, KIND_OUTCOME) if r.writes] == [Call.RESULT_OK]
    assert len(runs(recording)) == 1


def test_unless_a_recorder_was_chosen_only_a_decorated_tool_waits(recording, monkeypatch):
    warnings = []
    monkeypatch.setattr(harmless, "_warned", set())
    monkeypatch.setattr(harmless.log, "warning", lambda _, message: warnings.append(message))
    loaded, recording.available = configuration(), False
    use_configuration(loaded._replace(settings=loaded.settings._replace(holds_requested_calls=False)))

    chat = Chat().ask([READ]).tell(write_notes("log.md")).ask([WRITE]).tell(write_notes()).ask([WRITE])
    # The git hook takes such a run as one that never waits.
    child = subprocess.run(["printenv", "FLIGHT_RECORDER_PROCESS_RUN"], capture_output=True, text=True)
    chat.tell("written").ask([("publish", {})])
    with pytest.raises(fr.IntentNotRecorded):
        fr.tool(name="publish")(write_notes)("published.md")

    recording.available = True
    assert recording.written_paths == {"log.md", "notes.md"}
    assert child.stdout.split()[0] in runs(recording)
    assert sum("does not wait for its receipt" in warning for warning in warnings) == 1


def test_a_streams_text_comes_at_once_and_its_calls_after_their_receipt(recording):
    body, content_type = encode_reply(URL, {"stream": True}, [WRITE], "1")
    sent = []

    def chunks():
        for event in body.split(b"\n\n")[:-1]:
            sent.append(event)
            yield event + b"\n\n"

    reply = httpx.Response(200, content=chunks(), headers={"Content-Type": content_type})
    client = httpx.Client(transport=httpx.MockTransport(lambda request: reply))
    with closing(client), client.stream("POST", URL, json=Chat().body) as response:
        received = response.iter_raw()
        text = next(received)
        assert b"One moment." in text
        assert len(sent) == 1
        calls = next(received)
        assert recording.intents == ["write_file"]
        assert text + calls + b"".join(received) == body


def test_what_cannot_be_understood_is_a_gap(recording):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json={"new": 1})))
    assert client.post(URL, json=Chat().body).json() == {"new": 1}
    assert gaps(recording) == {"a model's reply"}
    client.post(URL, content=iter([b"{}"]))
    client.post(URL, json={"model": "m", "input": "go", "previous_response_id": "resp_elsewhere"})
    assert gaps(recording) == {"a model's reply", "a request to a model", "previous_response_id"}
