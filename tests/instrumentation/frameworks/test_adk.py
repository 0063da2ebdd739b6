import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import READ, WRITE, Scenario
from tests.support.frameworks import sha256
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "adk"


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "adk", approve)


def test_a_second_turn_recalls_the_first(rig, tmp_path):
    checks.check_second_turn(rig, tmp_path, "adk")


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "adk", "recall_notes", "memory://InMemoryMemoryService/")


def test_an_adk_workflows_tool_node_is_recorded_and_blocked(rig, tmp_path):
    with rig.recorder_down("main"):
        assert rig.tap.url in rig.call("adk", "run_tool_node", tmp_path)["message"]
    assert not (tmp_path / "notes.md").exists()

    [result] = rig.record("adk", "run_tool_node", tmp_path).of_kind("outcome")
    assert [write.path for write in result.writes] == [str(tmp_path / "notes.md")]


def test_an_mcp_tool_is_one_call_that_keeps_its_annotations(rig, tmp_path):
    checks.check_mcp_tool(rig, tmp_path, "adk")


def test_a_live_session_is_a_run_with_its_streaming_tools(rig, tmp_path):
    with rig.recorder_down("main"):
        assert "error" in rig.call("adk", "run_live", tmp_path, calls=[WRITE])["result"]
    assert not (tmp_path / "notes.md").exists()

    calls = [READ, ("read_as_it_grows", {"path": "later.md"}), WRITE]
    outcome = rig.record("adk", "run_live", tmp_path, calls=calls)
    [intent] = outcome.of_kind("intent")
    assert "written" in outcome.answer["result"] and (tmp_path / "notes.md").exists()
    assert intent.provenance.on_behalf_of == "usr_42" and intent.provenance.HasField("conversation")
    assert set(rig.manifest(intent.run)) == {str(tmp_path / "plan.md"), str(tmp_path / "later.md")}


def test_a_memory_write_is_recorded_and_blocked(rig, tmp_path):
    assert checks.check_memory_write(rig, tmp_path, "adk", "memorise", prompt=script())[0] == "memory://Notes"


def test_an_artifact_that_one_run_saves_and_another_loads_has_one_name_and_hash(rig, tmp_path):
    outcome = rig.record("adk", "share_an_artifact", tmp_path, runs=2, prompt=script())
    [saved] = outcome.of_kind("outcome")
    [reader], [write] = set(outcome.runs) - {saved.run}, saved.writes
    assert (
        rig.manifest(reader)[write.path]["sha256"]
        == f"sha256:{write.sha256.hex()}"
        == sha256("CANARY-content")
    )


def test_the_models_own_code_is_consequential_and_a_gap(rig, tmp_path):
    with rig.recorder_down("main"):
        assert rig.tap.url in rig.call("adk", "execute_code", tmp_path)["message"]
    assert not (tmp_path / "notes.md").exists()

    outcome = rig.record("adk", "execute_code", tmp_path)
    [intent] = outcome.of_kind("intent")
    assert outcome.answer == {"result": "done"} and intent.call.tool == "execute_code"
    manifest = rig.query("manifest", intent.run)
    assert not manifest["complete"] and "Sandbox" in str(manifest["gaps"])
