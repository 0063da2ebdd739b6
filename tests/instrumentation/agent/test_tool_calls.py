"""Record first, then act, in every calling style."""

import asyncio
import inspect
import json
import random
import threading
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder.frameworks._adapter_api import ToolCall
from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.vocabulary.kinds import kind_name
from tests.support.work_tree import sha256_of


def save(path):
    Path(path).write_text("text")
    return "done"


async def save_async(path):
    await asyncio.sleep(0)
    return save(path)


def save_stream(path):
    yield save(path)


async def save_async_stream(path):
    yield await save_async(path)


def returns_coroutine(path):
    return save_async(path)


STYLES = [save, save_async, save_stream, save_async_stream, returns_coroutine]


def consume(value):
    async def collect():
        [item] = [item async for item in value]
        return item

    if inspect.isgenerator(value):
        [item] = value
        return item
    if inspect.isasyncgen(value):
        return asyncio.run(collect())
    return asyncio.run(value) if inspect.iscoroutine(value) else value


def records(recording, kind):
    return [fact.record for fact in recording.facts if kind_name(fact.record.kind) == kind]


@pytest.mark.parametrize("function", STYLES)
def test_an_intent_comes_first_and_an_outcome_follows(recording, function):
    tool = fr.tool(function, name="save")
    assert consume(tool("notes.md")) == "done"
    [intent], [outcome] = records(recording, "intent"), records(recording, "outcome")
    assert (outcome.intent, outcome.call.result) == (intent.fact_id, Call.RESULT_OK)
    assert [write.path for write in (*intent.writes, *outcome.writes)] == ["notes.md", "notes.md"]
    kinds = (
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        inspect.signature,
    )
    assert [kind(tool) for kind in kinds] == [kind(function) for kind in kinds]


@pytest.mark.parametrize("function", STYLES)
def test_no_receipt_no_action(recording, function):
    recording.available = False
    with pytest.raises(fr.IntentNotRecorded):
        consume(fr.tool(function, name="save")("notes.md"))
    recording.available = True
    assert not Path("notes.md").exists()
    assert [record.call.result for record in records(recording, "outcome")] == [Call.RESULT_REFUSED]


def test_a_guessed_read_gets_its_intent_when_it_writes(recording):
    fr.tool(save, name="get_report")("notes.md")
    assert (recording.intents, recording.written_paths) == (["get_report"], {"notes.md"})


@pytest.mark.parametrize("act", [save, lambda path: Path(path).unlink(), lambda path: Path(path).rename("x")])
def test_a_swallowed_refusal_is_raised_again(recording, act):
    @fr.tool
    def get_report():
        try:
            act("later.md")
        except Exception:
            return "never mind"

    recording.available = False
    with pytest.raises(fr.IntentNotRecorded):
        get_report()
    assert Path("later.md").read_text() == "read after the write\n"


def test_a_declared_read_is_never_blocked_and_its_writes_are_flagged(recording):
    recording.available = False
    fr.tool(save, effect="read")("notes.md")
    recording.available = True
    assert [(r.no_intent, r.writes[0].path) for r in records(recording, "outcome")] == [(True, "notes.md")]


def test_the_tools_own_exception_passes_through_and_only_its_type_is_kept(recording):
    error = KeyError("CANARY-error")

    @fr.tool
    def write_file(path, content):
        raise error

    with pytest.raises(KeyError) as raised:
        write_file("notes.md", "CANARY-content")
    [outcome] = records(recording, "outcome")
    assert raised.value is error
    assert (outcome.call.result, outcome.call.error_type, outcome.writes) == (
        Call.RESULT_FAILED,
        "KeyError",
        [],
    )
    assert not any(b"CANARY" in fact.SerializeToString() for fact in recording.facts)


def test_hostile_arguments_and_results_do_no_harm(recording, capfd):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

        __str__ = __repr__

        def __getattr__(self, name):
            raise RuntimeError

    cycle = []
    cycle.append(cycle)
    for name in ("read_file", "write_file", "search", "bash"):
        for value in (Hostile(), [Hostile()], cycle, {1: 2, "a": 3}, "\ud800\0", 10**5000, threading.Lock()):
            assert fr.tool(lambda path, query, offset: path, name=name)(value, value, value) is value
    assert len(records(recording, "outcome")) == 14
    assert "lost_facts" not in recording.gaps
    assert capfd.readouterr() == ("", "")


def test_generators_keep_their_protocol_and_their_consumer_stays_outside(recording):
    @fr.tool
    def read_lines():
        try:
            yield (yield 1)
        except KeyError:
            yield Path("docs/plan.md").read_text()[0]
        return "end"

    lines = read_lines()
    assert (next(lines), Path("later.md").read_text()[0], lines.send(2), lines.throw(KeyError())) == (
        1,
        "r",
        2,
        "#",
    )
    with pytest.raises(StopIteration, match="end"):
        next(lines)
    assert recording.read_paths == {"docs/plan.md"}


def test_waiting_for_a_receipt_does_not_block_the_event_loop(recording, monkeypatch):
    """The recorder answers only once the loop has run something else."""
    asked, answer = threading.Event(), threading.Event()
    receive = recording._receive
    monkeypatch.setattr(recording, "_receive", lambda body: (asked.set(), answer.wait(), receive(body))[2])

    async def main():
        saving = asyncio.create_task(fr.tool(save_async)("notes.md"))
        await asyncio.to_thread(asked.wait)
        existed = Path("notes.md").exists()
        answer.set()
        return existed, await saving

    assert asyncio.run(main()) == (False, "done")


def test_seeded_randomness_is_undisturbed(recording):
    state = random.getstate()
    with fr.run():
        fr.tool(save)("notes.md")
    assert random.getstate() == state


def test_two_layers_around_one_tool_are_one_call_but_recursion_is_not(recording):
    ToolCall("save", {"path": "notes.md"}, call_id="call_1").call(fr.tool(save), "notes.md")

    @fr.tool
    def publish(depth):
        return depth and publish(depth - 1)

    publish(1)
    assert recording.intents == ["save", "publish", "publish"]


def test_an_external_tool_is_known_by_its_arguments_unless_it_failed(recording):
    for path, result in (("docs/plan.md", "text"), ("absent.md", "error")):
        call = ToolCall("read_file", {"path": path}, external=True, failed=lambda result: result == "error")
        call.call(str, result)
    assert [(e.path, e.repo, e.sha256, e.origin, e.external) for e in recording.reads] == [
        ("docs/plan.md", "", "", "inferred", True)
    ]


def test_no_write_is_inferred_from_a_tool_that_declined(recording):
    for path, answer in (("later.md", "not today"), ("/outside/a.md", "Error: outside the workspace")):
        fr.tool(lambda path, content, answer=answer: answer, name="write_file")(path, "text")
    assert recording.writes == []


HITS = [{"id": "kb/a.md", "title": "A", "score": 0.5, "text": "CANARY"}, {"id": 7}]


@pytest.mark.parametrize(
    ("result", "count", "reads"),
    [
        ([], 0, set()),
        ("No results found.", 0, set()),
        (HITS, 2, {"kb/a.md", "retrieval://search_wiki/7"}),
        (json.dumps({"results": HITS}), 2, {"kb/a.md", "retrieval://search_wiki/7"}),
        ({"hits": {"hits": [{"_id": "7", "_source": {"text": "CANARY"}}]}}, 1, {"retrieval://search_wiki/7"}),
        (["CANARY passage", "CANARY"], 2, {"retrieval://search_wiki"}),
        ("CANARY prose", None, {"retrieval://search_wiki"}),
    ],
)
def test_a_search_tool_gives_a_retrieval(recording, result, count, reads):
    assert fr.tool(lambda query: result, name="search_wiki")("rollback steps") is result
    [fact] = [fact for fact in recording.facts if fact.record.HasField("retrieval")]
    retrieval = fact.record.retrieval
    assert (fact.erasable.query, fact.record.call.tool) == ("rollback steps", "search_wiki")
    assert (retrieval.result_count if retrieval.HasField("result_count") else None) == count
    assert {entry.path for entry in recording.reads if entry.external} == reads
    assert b"CANARY" not in fact.SerializeToString()


def test_a_search_through_local_files_taints_nothing_and_keeps_no_matching_line(recording):
    @fr.tool
    def grep(pattern):
        return ["docs/plan.md", f"docs/plan.md:2:{Path('docs/plan.md').read_text().split()[2]}"]

    grep("ship")
    fr.tool(lambda pattern: ["later.md"], name="glob")("*.md")
    fr.tool(lambda number: [], name="lookup_customer")("CANARY-number")
    assert [(entry.path, entry.external) for entry in recording.reads] == [
        ("docs/plan.md", False),
        ("tool://glob", False),
        ("tool://lookup_customer", False),
    ]
    assert [record.retrieval.result_count for record in records(recording, "retrieval")] == [2, 1]
    assert not any(b"CANARY" in fact.SerializeToString() for fact in recording.facts)


def test_a_read_only_tool_never_waits_for_a_recorder_that_hangs(recording, monkeypatch):
    asked, answer = threading.Event(), threading.Event()
    receive = recording._receive
    monkeypatch.setattr(recording, "_receive", lambda body: (asked.set(), answer.wait(), receive(body))[2])
    read = fr.tool(lambda path: Path(path).read_text(), name="read_file")
    with fr.run():
        read("docs/plan.md")
        asked.wait()
        read("later.md")
    assert not recording._facts
    answer.set()
    assert recording.read_paths == {"docs/plan.md", "later.md"}


def test_an_intent_never_resends_what_was_acknowledged(recording, monkeypatch):
    sizes, receive = [], recording._receive
    monkeypatch.setattr(recording, "_receive", lambda body: (sizes.append(len(body)), receive(body))[1])
    with fr.run():
        for number in range(50):
            fr.read(f"memory://{number}")
            fr.tool(save)("notes.md")
    assert sum(sizes) < 3 * sum(fact.ByteSize() for fact in recording.facts)


def test_tools_that_run_elsewhere_give_inferred_reads_writes_and_gaps(recording):
    def remote(name, **arguments):
        ToolCall(name, json.dumps(arguments), external=True, source="mcp://box").call(str, "CANARY")

    remote("write_file", path="later.md", content="CANARY-content")
    remote("bash", command="head -n 2 docs/plan.md")
    remote("open_note", path="kb/a.md")
    remote("open_note", id="n7")
    assert [(e.path, e.repo, e.sha256) for e in recording.writes] == [
        ("later.md", "", sha256_of("CANARY-content"))
    ]
    assert recording.read_paths == {
        "mcp://box/write_file",
        "mcp://box/bash",
        "docs/plan.md",
        "kb/a.md",
        "mcp://box/open_note",
        "mcp://box/n7",
    }
    assert [r.retrieval.hits[0].id for r in records(recording, "retrieval")] == ["kb/a.md", "n7"]
    assert recording.gaps == {"unobserved"} and all(entry.external for entry in recording.reads)
