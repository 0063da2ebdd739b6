import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import HISTORY, READ, READ_LATER, SAVE, Scenario
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "langgraph"


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "langgraph", approve)


def test_a_free_form_answer_is_neither_allow_nor_deny(rig, tmp_path):
    outcome = rig.record("langgraph", "gate", tmp_path, runs=2, prompt=script(SAVE), approve="CANARY-perhaps")
    assert [fact.decision.effect for fact in outcome.of_kind("gate_decision")] == ["answered"]
    [explained] = rig.query("explain", tmp_path / "notes.md")["runs"]
    assert [gate["effect"] for gate in explained["gates"]] == ["answered"]


@pytest.mark.parametrize("kept_by", ["checkpointer", "application"])
def test_a_second_turn_recalls_the_first(rig, tmp_path, kept_by):
    checks.check_second_turn(rig, tmp_path, "langgraph", kept_by=kept_by)


@pytest.mark.parametrize("case", ["retrieve", "retrieve_async"])
def test_a_retrievers_hits_are_external_reads(rig, tmp_path, case):
    checks.check_retriever(rig, tmp_path, "langgraph", case)


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "langgraph", "recall_notes", "memory://langgraph/notes/note-1")


@pytest.mark.parametrize("case", ["share_a_memory", "share_a_batched_memory"])
def test_a_memory_that_one_run_saves_and_another_reads_has_one_name(rig, tmp_path, case):
    outcome = rig.record("langgraph", case, tmp_path, runs=2)
    [saved] = outcome.of_kind("outcome")
    [reader] = set(outcome.runs) - {saved.run}
    assert len(outcome.of_kind("retrieval")) == 2
    assert [write.path for write in saved.writes] == list(rig.manifest(reader)) != []


@pytest.mark.parametrize("style", ["sync", "async"])
def test_a_stores_batch_is_recorded_and_blocked(rig, tmp_path, style):
    written, outcome = checks.check_memory_write(rig, tmp_path, "langgraph", "use_store_batch", style=style)
    assert written == "memory://langgraph/new/fact"
    assert set(rig.manifest(outcome.runs[0])) == {
        f"memory://langgraph/{each}/fact" for each in ("known", "found")
    }


def test_a_batch_has_one_intent_for_each_kind_of_change_even_in_a_tool_of_that_name(rig, tmp_path):
    prompt = script(("delete_memory", {"key": "2"}))
    outcome = rig.record("langgraph", "change_many_memories", tmp_path, prompt=prompt)
    expected = [("delete_memory", []), ("delete_memory", ["2"]), ("put_memory", ["0", "1"])]
    for kind in ("intent", "outcome"):
        named = [
            (fact.call.tool, [write.path.removeprefix("memory://langgraph/all/") for write in fact.writes])
            for fact in outcome.of_kind(kind)
        ]
        assert sorted(named) == expected


def test_interleaved_streams_keep_their_reads_and_users_apart(rig, tmp_path):
    prompts = {"usr_a": script(READ), "usr_b": script(READ_LATER)}
    outcome = rig.record("langgraph", "interleave", tmp_path, runs=2, prompts=prompts)

    reads = {
        fact.provenance.on_behalf_of: list(rig.manifest(fact.run)) for fact in outcome.of_kind("run_end")
    }
    assert reads == {"usr_a": [str(tmp_path / "plan.md")], "usr_b": [str(tmp_path / "later.md")]}


def test_fifty_concurrent_runs_keep_their_reads_and_users_apart(rig, tmp_path):
    files = {f"usr_{number}": tmp_path / f"{number}.md" for number in range(50)}
    for user, file in files.items():
        file.write_text(user)
    prompts = {user: script(("read_slowly", {"path": file.name})) for user, file in files.items()}
    outcome = rig.record("langgraph", "run_at_once", tmp_path, runs=50, prompts=prompts)

    reads = [(fact.provenance.on_behalf_of, read.path) for fact in outcome.facts for read in fact.reads]
    assert sorted(reads) == sorted((user, str(file)) for user, file in files.items())


def test_an_abandoned_stream_ends_its_run_once(rig, tmp_path):
    outcome = rig.record("langgraph", "abandon", tmp_path, prompt=script(READ, READ_LATER))
    assert outcome.answer == {"result": None}
    assert [span.name for _, span, _ in rig.spans("dev", outcome.runs[0])].count("invoke_agent scribe") == 1


def test_a_sub_agent_is_part_of_the_run(rig, tmp_path):
    prompts = {"prompt": script(("ask_researcher", {})), "inner_prompt": script(READ)}
    [run] = rig.record("langgraph", "delegate", tmp_path, **prompts).runs
    assert set(rig.manifest(run)) == {str(tmp_path / "plan.md")}


def test_a_failure_handed_to_the_model_is_not_a_read(rig, tmp_path):
    outcome = rig.record("langgraph", "handled_failure", tmp_path, prompt=script(("read_report", READ[1])))
    assert outcome.answer == {"result": "CANARY-error"}
    assert rig.manifest(outcome.runs[0]) == {}


TUTORIALS = ("dev", "langgraph_tutorials")


@pytest.mark.parametrize(
    "case",
    [
        "parallel_calls",
        "parallel_async_calls",
        "swallowed_errors",
        "invalid_arguments",
        "streamed_messages",
        "checkpointer",
        "subgraphs",
        "injected_arguments",
        "tool_class",
        "functional_api",
        "batch",
        "chain",
        "streamed_chain",
        "async_chain",
        "async_streamed_chain",
    ],
)
def test_a_tutorials_agent_is_one_run_and_is_unchanged(rig, tmp_path, case):
    outcome = rig.record(TUTORIALS, case, tmp_path)

    assert (
        outcome.answer == rig.call(TUTORIALS, case, tmp_path, recorded=False) and "result" in outcome.answer
    )
    [result] = outcome.of_kind("outcome")
    assert [write.path for write in result.writes] == [str(tmp_path / "notes.md")]
    assert list(rig.manifest(result.run)) == [str(tmp_path / "plan.md")]


@pytest.mark.parametrize("case", ["swallowed_errors", "tool_class", "chain"])
def test_a_tutorials_write_is_refused_while_the_recorder_is_down(rig, tmp_path, case):
    with rig.recorder_down("dev"):
        answer = rig.call(TUTORIALS, case, tmp_path)
    assert rig.tap.url in str(answer) and not (tmp_path / "notes.md").exists()
    assert ("result" in answer) == (case == "swallowed_errors")


def test_a_run_resumed_from_a_breakpoint_recalls_its_state(rig, tmp_path):
    [intent] = rig.record(TUTORIALS, "static_interrupt", tmp_path, runs=3).of_kind("intent")
    assert list(rig.manifest(intent.run)) == [HISTORY]


def test_a_model_is_no_source_whichever_client_asks_it(rig, tmp_path):
    outcome = rig.record(TUTORIALS, "ask_with_each_client", tmp_path, prompt=script())
    assert outcome.answer == {"result": "[200, 200, 200, 'CANARY-page']"}
    manifest = rig.query("manifest", outcome.runs[0])
    assert manifest["complete"] and [entry["path"] for entry in manifest["entries"]] == [
        f"{rig.model.url}/page"
    ]


BATCHES = ("dev", "langchain_batches")


@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("reader", ["plain", "retried", "routed", "chosen"])
def test_each_input_of_a_chains_batch_is_a_run(rig, tmp_path, style, reader):
    users = ["usr_a", "usr_b", "usr_c"]
    for user in users:
        (tmp_path / f"{user}.md").write_text(user)
    outcome = rig.record(BATCHES, "copy", tmp_path, runs=3, users=users, style=style, reader=reader)

    assert outcome.answer == {"result": ["3"] * 3}, "a step still gets all inputs at once"
    assert (tmp_path / "usr_a.copy").read_text() == "['reader', 'thread_id', 'user_id']"
    assert checks.accesses_by_user(outcome, "reads") == [(user, f"{user}.md") for user in users]
    assert checks.accesses_by_user(outcome, "writes") == [(user, f"{user}.copy") for user in users]
    assert len({str(fact.provenance.conversation) for fact in outcome.of_kind("intent")}) == 3


@pytest.mark.parametrize("return_exceptions", [True, False])
def test_an_input_that_fails_takes_the_same_course_in_a_batch(rig, tmp_path, return_exceptions):
    (tmp_path / "usr_b.md").write_text("usr_b")
    request = {"users": ["usr_a", "usr_b"], "style": "sync", "return_exceptions": return_exceptions}
    outcome = rig.record(BATCHES, "copy", tmp_path, runs=2, **request)

    assert checks.accesses_by_user(outcome, "writes") == [("usr_b", "usr_b.copy")] * return_exceptions
    assert outcome.answer == rig.call(BATCHES, "copy", tmp_path, recorded=False, **request)


def test_a_mapped_chain_is_one_run(rig, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.md").write_text(name)
    outcome = rig.record(BATCHES, "copy_each", tmp_path, users=["a", "b"])
    assert checks.accesses_by_user(outcome, "writes") == [("usr_42", "a.copy"), ("usr_42", "b.copy")]
