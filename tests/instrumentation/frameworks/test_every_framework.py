"""One scenario, through each real framework, with and without the recorder.

These share one file so that they share the worker processes, which take seconds to import the frameworks.
"""

import pytest

from flight_recorder_proto.record_pb2 import Call, Gap, Retrieval
from tests.support.frameworks import ENVIRONMENTS, PLAN, sha256
from tests.support.scripted_model import script

READ = ("read_file", {"path": "plan.md"})
WRITE = ("write_file", {"path": "notes.md", "content": "CANARY-content"})
SAVE = ("save_file", WRITE[1])
READ_LATER = ("read_slowly", {"path": "later.md"})

STYLES = dict.fromkeys(ENVIRONMENTS, ("sync", "async", "streaming")) | {
    "llama": ("async", "streaming"),
    "smol": ("sync", "streaming", "code"),
    "crew": ("sync", "async", "streaming", "alone"),
}
WITH_USER = ("langgraph", "langchain", "pydantic", "adk", "strands", "openai")
TELL_THE_MODEL = ("llama", "smol", "strands", "crew")
WITHOUT_CONVERSATION = ("smol", "crew")

every_framework = pytest.mark.parametrize("agent", ENVIRONMENTS)
every_style = pytest.mark.parametrize(
    ("agent", "style"), [(agent, style) for agent, styles in STYLES.items() for style in styles]
)


def scenario(rig, style="sync"):
    fetch = ("fetch_page", {"url": f"{rig.model.url}/page"})
    return script(READ, fetch, WRITE, READ_LATER, style="code" if style == "code" else "tools")


def plain_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    return tmp_path / "plain"


def tool_spans(rig, agent, run):
    spans = rig.spans(ENVIRONMENTS[agent], run)
    return [
        (scope, values) for scope, _, values in spans if values.get("gen_ai.operation.name") == "execute_tool"
    ]


@every_style
def test_the_scenario_is_recorded_truly_and_changes_nothing(rig, tmp_path, agent, style):
    request = {"prompt": scenario(rig, style), "conversation": "CANARY-session"}
    outcome = rig.record(agent, f"run_{style}", tmp_path, **request)
    [run] = outcome.runs

    assert PLAN in outcome.answer["result"]
    assert outcome.answer == rig.call(
        agent, f"run_{style}", plain_folder(tmp_path), recorded=False, **request
    )

    manifest = rig.query("manifest", run)
    assert manifest["complete"], manifest["gaps"]
    page, plan, later = f"{rig.model.url}/page", str(tmp_path / "plan.md"), str(tmp_path / "later.md")
    entries = {entry["path"]: entry for entry in manifest["entries"]}
    assert set(entries) == {plan, page, later}
    assert (entries[plan]["sha256"], entries[plan]["origin"]) == (sha256(PLAN), "observed")
    assert entries[page]["external"] and not entries[plan].get("external")

    [explained] = rig.query("explain", tmp_path / "notes.md")["runs"]
    assert explained["run"] == run and explained["principal"] == "scribe"
    assert {entry["path"] for entry in explained["manifest"]["entries"]} == {plan, page}
    assert [write["sha256"] for write in explained["writes"]] == [sha256("CANARY-content")]
    assert explained.get("on_behalf_of") == ("usr_42" if agent in WITH_USER else None)

    [intent], [result] = outcome.of_kind("intent"), outcome.of_kind("outcome")
    assert (intent.call.tool, result.call.result) == ("write_file", Call.RESULT_OK)
    assert intent.provenance.HasField("conversation") == (agent not in WITHOUT_CONVERSATION)

    spans = tool_spans(rig, agent, run)
    names = [values["gen_ai.tool.name"] for _, values in spans]
    assert sorted(names) == ["fetch_page", "read_file", "read_slowly", "write_file"]
    assert all("flight_recorder.facts" in values for _, values in spans)
    assert all((scope != "flight_recorder") == (agent in ("adk", "strands")) for scope, _ in spans)


@every_framework
def test_a_tools_exception_takes_the_same_course_and_is_a_failed_outcome(rig, tmp_path, agent):
    case, prompt = f"run_{STYLES[agent][0]}", script(("publish", {"path": "notes.md"}))
    outcome = rig.record(agent, case, tmp_path, prompt=prompt)

    assert outcome.answer == rig.call(agent, case, tmp_path, recorded=False, prompt=prompt)
    [result] = outcome.of_kind("outcome")
    assert (result.call.result, result.call.error_type) == (Call.RESULT_FAILED, "ValueError")
    assert not result.writes


@every_style
def test_with_the_recorder_down_reads_work_and_the_write_does_not_happen(rig, tmp_path, agent, style):
    kind = "code" if style == "code" else "tools"
    with rig.recorder_down(ENVIRONMENTS[agent]):
        reading = rig.call(agent, f"run_{style}", tmp_path, prompt=script(READ, READ_LATER, style=kind))
        writing = rig.call(agent, f"run_{style}", tmp_path, prompt=script(WRITE, style=kind))

    assert PLAN in reading["result"] and "CANARY-later" in reading["result"]
    assert not (tmp_path / "notes.md").exists()
    assert rig.tap.url in str(writing) and "FLIGHT_RECORDER_INTENT" in str(writing)
    assert ("result" in writing) == (agent in TELL_THE_MODEL)


@every_framework
def test_a_function_declared_with_fr_tool_keeps_its_effect_and_is_one_call(rig, tmp_path, agent):
    request = {"agent": agent, "entry": f"run_{STYLES[agent][0]}", "prompt": script(("ponder", READ[1]))}
    outcome = rig.record((ENVIRONMENTS[agent], "controls"), "with_a_declared_tool", tmp_path, **request)

    assert PLAN in outcome.answer["result"] and not outcome.of_kind("intent")
    assert len(tool_spans(rig, agent, outcome.runs[0])) == 1
    assert list(rig.manifest(outcome.runs[0])) == [str(tmp_path / "plan.md")]


@pytest.mark.parametrize("agent", ["llama", "crew"])
def test_a_tool_called_with_no_agent_is_blocked_too(rig, tmp_path, agent):
    with rig.recorder_down(ENVIRONMENTS[agent]):
        assert rig.call(agent, "call_directly", tmp_path)["error"] == "IntentNotRecorded"
    assert not (tmp_path / "notes.md").exists()
    assert rig.call(agent, "call_directly", tmp_path) == {"result": "written"}


@pytest.mark.parametrize("agent", ["langgraph", "llama", "crew"])
def test_a_retriever_gives_one_retrieval_whose_hits_are_external_reads(rig, tmp_path, agent):
    outcome = rig.record(agent, "retrieve", tmp_path, prompt=script(("search_wiki", {"query": "rollback"})))

    assert "CANARY-document" in outcome.answer["result"]
    [fact] = outcome.of_kind("retrieval")
    assert (fact.retrieval.result_count, fact.retrieval.hits[0].id) == (1, "doc-1")
    [(path, entry)] = rig.manifest(outcome.runs[0]).items()
    assert path.endswith("/doc-1") and entry["external"]
    assert any(item["query"] == "rollback" for item in rig.query("audit")["history"])


@pytest.mark.parametrize(
    ("agent", "tool", "path"),
    [
        ("langgraph", "recall_notes", "memory://langgraph/notes/note-1"),
        ("adk", "recall_notes", "memory://InMemoryMemoryService/"),
        ("strands", "search_memory", "memory://strands/note-1"),
        ("crew", "recall_notes", "memory://crewai/note-1"),
        ("openai", None, "memory://conversation-history"),
        ("llama", None, "memory://conversation-history"),
    ],
)
def test_memory_is_a_recall(rig, tmp_path, agent, tool, path):
    prompt = script((tool, {"query": "rollback"})) if tool else script()
    outcome = rig.record(agent, "remember", tmp_path, prompt=prompt)

    assert "result" in outcome.answer
    [fact] = outcome.of_kind("retrieval")
    assert (fact.retrieval.operation, fact.retrieval.result_count) == (Retrieval.OPERATION_RECALL, 1)
    [recalled] = rig.manifest(outcome.runs[0])
    assert recalled.startswith(path)


@pytest.mark.parametrize("approve", [True, False])
@pytest.mark.parametrize("agent", ["langgraph", "langchain", "openai", "pydantic", "llama", "adk", "strands"])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, agent, approve):
    runs = 1 if agent == "llama" else 2
    outcome = rig.record(agent, "gate", tmp_path, runs=runs, prompt=script(SAVE), approve=approve)

    assert (tmp_path / "notes.md").exists() == approve
    [request], [decision] = outcome.of_kind("gate_request"), outcome.of_kind("gate_decision")
    assert request.decision.gate == decision.decision.gate != ""
    assert request.decision.action == decision.decision.action == "save_file"
    assert decision.decision.effect == ("allow" if approve else "deny")
    assert decision.decision.by == ("usr_7" if agent == "pydantic" else "")
    writers = [fact.run for fact in outcome.of_kind("outcome") if fact.writes]
    assert writers == ([decision.run] if approve else [])


@pytest.mark.parametrize(
    ("agent", "case", "calls", "action", "rule"),
    [
        ("openai", "deny", [SAVE], "save_file", "no_writes"),
        ("openai", "trip_wire", [], "output", "no_answers"),
        ("smol", "deny", [], "final_answer", "final_answer_checks"),
        ("strands", "deny", [SAVE], "save_file", "cancel_tool"),
        ("crew", "deny", [SAVE], "save_file", "before_tool_call"),
        ("crew", "trip_wire", [], "output", "no_answers"),
    ],
)
def test_a_guardrail_is_a_denial(rig, tmp_path, agent, case, calls, action, rule):
    outcome = rig.record(agent, case, tmp_path, prompt=script(*calls))

    assert outcome.answer == rig.call(agent, case, tmp_path, recorded=False, prompt=script(*calls))
    [denial] = outcome.of_kind("policy_denial")
    assert (denial.decision.action, denial.decision.rule) == (action, rule)
    assert not outcome.of_kind("intent")


def test_openai_shell_patch_and_custom_tools_are_recorded_and_blocked(rig, tmp_path):
    with rig.recorder_down("main"):
        assert rig.tap.url in rig.call("openai", "use_native_tools", tmp_path)["message"]
    assert not list(tmp_path.glob("by-*"))

    outcome = rig.record("openai", "use_native_tools", tmp_path)
    assert outcome.answer == {"result": "done"} and len(list(tmp_path.glob("by-*"))) == 3
    results = [(fact.call.tool, fact.call.result) for fact in outcome.of_kind("outcome")]
    assert results == [(tool, Call.RESULT_OK) for tool in ("shell", "apply_patch", "stamp")]
    assert rig.manifest(outcome.runs[0])[str(tmp_path / "plan.md")]["origin"] == "inferred"
    gaps = {(gap.reason, gap.detail) for fact in outcome.facts for gap in fact.gaps}
    assert (Gap.REASON_UNOBSERVED, "web_search_call") in gaps


def test_an_adk_workflows_tool_node_is_recorded_and_blocked(rig, tmp_path):
    with rig.recorder_down("main"):
        assert rig.tap.url in rig.call("adk", "run_tool_node", tmp_path)["message"]
    assert not (tmp_path / "notes.md").exists()

    [result] = rig.record("adk", "run_tool_node", tmp_path).of_kind("outcome")
    assert [write.path for write in result.writes] == [str(tmp_path / "notes.md")]


def test_code_that_may_import_more_is_a_gap(rig, tmp_path):
    [run] = rig.record("smol", "run_code_with_imports", tmp_path, prompt=script(READ, style="code")).runs
    manifest = rig.query("manifest", run)
    assert not manifest["complete"] and "LocalPythonExecutor" in str(manifest["gaps"])


def test_a_llama_index_team_is_one_run_and_its_hand_off_is_no_action(rig, tmp_path):
    prompt = script(("handoff", {"to_agent": "scribe", "reason": "CANARY-reason"}), WRITE)
    outcome = rig.record("llama", "run_team", tmp_path, prompt=prompt)
    assert [fact.call.tool for fact in outcome.of_kind("intent")] == ["write_file"]


@pytest.mark.parametrize("agent", ["crew", "strands"])
def test_several_agents_in_a_flow_or_a_graph_are_one_run(rig, tmp_path, agent):
    outcome = rig.record(agent, "run_team", tmp_path, prompt=script(WRITE))
    assert "result" in outcome.answer and len(outcome.of_kind("intent")) == 2


def test_pydantic_ais_own_spans_are_reused(rig, tmp_path):
    [run] = rig.record("pydantic", "with_own_spans", tmp_path, prompt=script(READ)).runs

    [(scope, values)] = tool_spans(rig, "pydantic", run)
    assert scope == "pydantic-ai" and "flight_recorder.facts" in values
    assert "flight_recorder" not in {scope for scope, _, _ in rig.spans("main", run)}


def test_pydantic_ai_still_names_an_agent_after_its_variable(rig, tmp_path):
    outcome = rig.record("pydantic", "inferred_name", tmp_path, prompt=script())
    assert outcome.answer["result"] == outcome.facts[0].provenance.principal == "named_after_me"


def test_a_run_that_continues_a_history_is_in_the_same_conversation(rig, tmp_path):
    outcome = rig.record("pydantic", "continue_from_history", tmp_path, runs=2, prompt=script())
    assert len({fact.provenance.conversation.hmac for fact in outcome.facts}) == 1
    assert len(outcome.of_kind("retrieval")) == 1


@pytest.mark.parametrize("style", ["sync", "async"])
def test_another_instrumentor_exports_its_prompts_once_and_keeps_its_tool_span(rig, tmp_path, style):
    rig.control("main", "switch_openinference", on=True)
    try:
        outcome = rig.record("langchain", f"run_{style}", tmp_path, prompt=(prompt := script(READ, WRITE)))
    finally:
        rig.control("main", "switch_openinference", on=False)

    spans = [(span, values) for _, span, values in rig.spans("main", outcome.runs[0])]
    model_calls = [values for _, values in spans if values.get("openinference.span.kind") == "LLM"]
    assert [values["llm.input_messages.0.message.content"] for values in model_calls] == [prompt] * 3
    [(span, values)] = [(span, values) for span, values in spans if "write_file" in span.name]
    assert values["openinference.span.kind"] == "TOOL" and "flight_recorder.facts" in values
    assert outcome.of_kind("intent")[0].span_id == span.span_id
    assert list(rig.manifest(outcome.runs[0])) == [str(tmp_path / "plan.md")]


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
    # It runs inside a tool, so its requests to the model are that tool's fetches.
    assert set(rig.manifest(run)) == {str(tmp_path / "plan.md"), f"{rig.model.url}/chat/completions"}


def test_a_failure_handed_to_the_model_is_not_a_read(rig, tmp_path):
    outcome = rig.record("langgraph", "handled_failure", tmp_path, prompt=script(("read_report", READ[1])))
    assert outcome.answer == {"result": "CANARY-error"}
    assert rig.manifest(outcome.runs[0]) == {}


def test_a_memory_that_one_run_saves_and_another_reads_has_one_name(rig, tmp_path):
    outcome = rig.record("langgraph", "share_a_memory", tmp_path, runs=2)
    [saved] = outcome.of_kind("outcome")
    [reader] = set(outcome.runs) - {saved.run}
    assert [write.path for write in saved.writes] == list(rig.manifest(reader)) != []


@pytest.mark.parametrize("environment", ["dev", "main", "crewai"])
def test_uninstrumenting_undoes_every_patch(rig, tmp_path, environment):
    agents = [agent for agent in ENVIRONMENTS if ENVIRONMENTS[agent] == environment]
    rig.control(environment, "switch", on=False)
    with rig.recorder_down(environment):
        answers = [rig.call(a, f"run_{STYLES[a][0]}", tmp_path, prompt=script(WRITE)) for a in agents]
    rig.control(environment, "switch", on=True)
    assert all("written" in answer["result"] for answer in answers)

    found = rig.control(environment, "hook_points")
    assert found["left"] == [] and found["loaded"] == found["before"] == found["again"] > 0
    for agent in agents:
        assert rig.record(agent, f"run_{STYLES[agent][0]}", tmp_path, prompt=script(WRITE)).of_kind("intent")


@every_framework
def test_no_canary_leaves_the_process(rig, tmp_path, agent):
    """It looks at all that the tests above sent, too. Others' spans are theirs, but none of it is stored."""
    case = f"run_{STYLES[agent][0]}"
    rig.record(agent, case, tmp_path, prompt=scenario(rig), conversation="CANARY-session")
    rig.control(ENVIRONMENTS[agent], "flush_spans")

    ours = [body for path, body in rig.tap.sent if path != "/v1/traces"]
    for scope, span, values in rig.tap.spans():
        added = {key: value for key, value in values.items() if key.startswith("flight_recorder.")}
        ours.append(span.SerializeToString() if scope == "flight_recorder" else str(added).encode())
    stored = [record.SerializeToString() for record in rig.records()]
    for payload in (*ours, *stored):
        assert b"CANARY" not in payload
    warnings = rig.worker(ENVIRONMENTS[agent]).output_file.read_text()
    assert "the record may be incomplete" not in warnings and "NOT RECORDED" not in warnings
