"""What every framework must do, with and without the recorder.

Each framework has a test file that inherits these, so only one test process imports that framework.
"""

from flight_recorder_proto.record_pb2 import Call, Retrieval
from tests.support.frameworks import AGENTS, ENVIRONMENTS, PLAN, python_command, sha256
from tests.support.scripted_model import script

READ = ("read_file", {"path": "plan.md"})
WRITE = ("write_file", {"path": "notes.md", "content": "CANARY-content"})
SAVE = ("save_file", WRITE[1])
READ_LATER = ("read_slowly", {"path": "later.md"})
HISTORY = "memory://conversation-history"

WITH_USER = ("langgraph", "langchain", "executor", "pydantic", "adk", "strands", "openai")
TELL_THE_MODEL = ("llama", "smol", "strands", "crew")
WITHOUT_CONVERSATION = ("smol", "crew")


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


class Scenario:
    """conftest.py gives each test the class's `agent`, and each of its `styles`."""

    agent: str
    styles = ("sync", "async", "streaming")

    def test_the_scenario_is_recorded_truly_and_changes_nothing(self, rig, tmp_path, agent, style):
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

    def test_a_tools_exception_takes_the_same_course_and_is_a_failed_outcome(self, rig, tmp_path, agent):
        case, prompt = f"run_{self.styles[0]}", script(("publish", {"path": "notes.md"}))
        outcome = rig.record(agent, case, tmp_path, prompt=prompt)

        assert outcome.answer == rig.call(agent, case, tmp_path, recorded=False, prompt=prompt)
        [result] = outcome.of_kind("outcome")
        assert (result.call.result, result.call.error_type) == (Call.RESULT_FAILED, "ValueError")
        assert not result.writes

    def test_with_the_recorder_down_reads_work_and_the_write_does_not_happen(
        self, rig, tmp_path, agent, style
    ):
        kind = "code" if style == "code" else "tools"
        with rig.recorder_down(ENVIRONMENTS[agent]):
            reading = rig.call(agent, f"run_{style}", tmp_path, prompt=script(READ, READ_LATER, style=kind))
            writing = rig.call(agent, f"run_{style}", tmp_path, prompt=script(WRITE, style=kind))

        assert PLAN in reading["result"] and "CANARY-later" in reading["result"]
        assert not (tmp_path / "notes.md").exists()
        assert rig.tap.url in str(writing) and "FLIGHT_RECORDER_INTENT" in str(writing)
        assert ("result" in writing) == (agent in TELL_THE_MODEL)

    def test_a_function_declared_with_fr_tool_keeps_its_effect_and_is_one_call(self, rig, tmp_path, agent):
        request = {"agent": agent, "entry": f"run_{self.styles[0]}", "prompt": script(("ponder", READ[1]))}
        outcome = rig.record((ENVIRONMENTS[agent], "controls"), "with_a_declared_tool", tmp_path, **request)

        assert PLAN in outcome.answer["result"] and not outcome.of_kind("intent")
        assert len(tool_spans(rig, agent, outcome.runs[0])) == 1
        assert list(rig.manifest(outcome.runs[0])) == [str(tmp_path / "plan.md")]

    def test_uninstrumenting_undoes_every_patch(self, rig, tmp_path, agent):
        environment, case = ENVIRONMENTS[agent], f"run_{self.styles[0]}"
        rig.control(environment, "switch", on=False)
        with rig.recorder_down(environment):
            answer = rig.call(agent, case, tmp_path, prompt=script(WRITE))
        rig.control(environment, "switch", on=True)
        assert "written" in answer["result"]

        found = rig.control(environment, "hook_points")
        assert found["left"] == [] and found["loaded"] == found["before"] == found["again"] > 0
        assert rig.record(agent, case, tmp_path, prompt=script(WRITE)).of_kind("intent")

    def test_no_canary_leaves_the_process(self, rig, tmp_path, agent):
        """It looks at what earlier tests sent, too. Others' spans are theirs, but none of it is stored."""
        case = f"run_{self.styles[0]}"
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


def check_a_tool_called_with_no_agent(rig, tmp_path, agent):
    with rig.recorder_down(ENVIRONMENTS[agent]):
        assert rig.call(agent, "call_directly", tmp_path)["error"] == "IntentNotRecorded"
    assert not (tmp_path / "notes.md").exists()
    assert rig.call(agent, "call_directly", tmp_path) == {"result": "written"}


def check_retriever(rig, tmp_path, agent, case="retrieve"):
    outcome = rig.record(agent, case, tmp_path, prompt=script(("search_wiki", {"query": "rollback"})))

    assert "CANARY-document" in outcome.answer["result"]
    [fact] = outcome.of_kind("retrieval")
    assert (fact.retrieval.result_count, fact.retrieval.hits[0].id) == (1, "doc-1")
    [(path, entry)] = rig.manifest(outcome.runs[0]).items()
    assert path.endswith("/doc-1") and entry["external"]
    history = rig.query("audit")["history"]
    assert [lookup["query"] for lookup in history if lookup["run"] == outcome.runs[0]] == ["rollback"]


def check_recall(rig, tmp_path, agent, tool, path):
    prompt = script((tool, {"query": "rollback"})) if tool else script()
    outcome = rig.record(agent, "remember", tmp_path, prompt=prompt)

    assert "result" in outcome.answer
    [fact] = outcome.of_kind("retrieval")
    assert (fact.retrieval.operation, fact.retrieval.result_count) == (Retrieval.OPERATION_RECALL, 1)
    [recalled] = rig.manifest(outcome.runs[0])
    assert recalled.startswith(path)


def check_memory_write(rig, tmp_path, agent, case, **arguments):
    """The case leaves notes.md once the memory is written. Returns the memory's name, and the outcome."""
    with rig.recorder_down(ENVIRONMENTS[agent]):
        rig.call(agent, case, tmp_path, **arguments)
    assert not (tmp_path / "notes.md").exists()

    outcome = rig.record(agent, case, tmp_path, **arguments)
    assert "result" in outcome.answer and (tmp_path / "notes.md").exists()
    [intent], [result] = outcome.of_kind("intent"), outcome.of_kind("outcome")
    [write] = result.writes
    assert intent.call.tool == "put_memory" and "CANARY" not in str(outcome.facts)
    return write.path, outcome


def check_gate(rig, tmp_path, agent, approve):
    runs = 1 if agent == "llama" else 2
    outcome = rig.record(agent, "gate", tmp_path, runs=runs, prompt=script(SAVE), approve=approve)

    request, decision = check_decision(outcome, approve)
    assert request.decision.action == "save_file"
    assert decision.decision.by == ("usr_7" if agent == "pydantic" else "")
    writers = [fact.run for fact in outcome.of_kind("outcome") if fact.writes]
    assert writers == ([decision.run] if approve else [])
    results = [fact.call.result for fact in outcome.of_kind("outcome")]
    assert Call.RESULT_FAILED not in results
    # These ask from inside the tool.
    assert (Call.RESULT_AWAITING_APPROVAL in results) == (agent in ("langgraph", "llama"))


def check_decision(outcome, approve):
    assert (outcome.folder / "notes.md").exists() == approve
    [request], [decision] = outcome.of_kind("gate_request"), outcome.of_kind("gate_decision")
    assert request.decision.gate == decision.decision.gate != ""
    assert (decision.decision.action, decision.decision.effect) == (
        "save_file",
        "allow" if approve else "deny",
    )
    return request, decision


def check_denial(rig, tmp_path, agent, case, calls, action, rule):
    outcome = rig.record(agent, case, tmp_path, prompt=script(*calls))

    assert outcome.answer == rig.call(agent, case, tmp_path, recorded=False, prompt=script(*calls))
    [denial] = outcome.of_kind("policy_denial")
    assert (denial.decision.action, denial.decision.rule) == (action, rule)
    assert not outcome.of_kind("intent")


def check_team_is_one_run(rig, tmp_path, agent):
    outcome = rig.record(agent, "run_team", tmp_path, prompt=script(WRITE))
    assert "result" in outcome.answer and len(outcome.of_kind("intent")) == 2


def check_second_turn(rig, tmp_path, agent, **options):
    """What the first turn read is still before the model, so the second has not read nothing."""
    turns = {"first": script(READ), "second": script(WRITE)}
    outcome = rig.record(agent, "two_turns", tmp_path, runs=2, **turns, **options)
    [intent] = outcome.of_kind("intent")
    [first] = set(outcome.runs) - {intent.run}
    assert list(rig.manifest(first)) == [str(tmp_path / "plan.md")]
    assert list(rig.manifest(intent.run)) == [HISTORY]
    return outcome


def accesses_by_user(outcome, field):
    """(user, file name) of each of the "reads" or "writes"."""
    facts = [fact for fact in outcome.facts if fact not in outcome.of_kind("intent")]
    return sorted(
        (fact.provenance.on_behalf_of, access.path.rpartition("/")[2])
        for fact in facts
        for access in getattr(fact, field)
    )


def check_mcp_tool(rig, tmp_path, agent):
    """It is one call, and keeps its annotations."""
    prompt = script(("ponder", READ[1]), ("get_ticket", {"path": "queue"}), WRITE)
    command = python_command(ENVIRONMENTS[agent], AGENTS / "mcp_server.py", recorded=False)
    outcome = rig.record(
        agent, "use_mcp", tmp_path, prompt=prompt, command=command, environment=rig.variables()
    )

    assert PLAN in outcome.answer["result"]
    assert [fact.call.tool for fact in outcome.of_kind("intent")] == ["get_ticket", "write_file"]
    manifest = rig.query("manifest", outcome.runs[0])
    entries = manifest["entries"]
    assert manifest["gaps"] == []
    # The server runs in the agent's folder, so what it opened there is seen too.
    [opened] = [entry for entry in entries if not entry["external"] and "://" not in entry["path"]]
    assert opened["path"].endswith("/plan.md") and opened["shown"] and len(entries) > 1
