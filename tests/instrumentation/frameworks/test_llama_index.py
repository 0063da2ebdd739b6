import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import HISTORY, WRITE, Scenario
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "llama"
    styles = ("async", "streaming")


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "llama", approve)


def test_a_second_turn_recalls_the_first(rig, tmp_path):
    checks.check_second_turn(rig, tmp_path, "llama")


def test_a_tool_called_with_no_agent_is_blocked_too(rig, tmp_path):
    checks.check_a_tool_called_with_no_agent(rig, tmp_path, "llama")


def test_a_retrievers_hits_are_external_reads(rig, tmp_path):
    checks.check_retriever(rig, tmp_path, "llama")


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "llama", None, HISTORY)


def test_a_llama_index_team_is_one_run_and_its_hand_off_is_no_action(rig, tmp_path):
    prompt = script(("handoff", {"to_agent": "scribe", "reason": "CANARY-reason"}), WRITE)
    outcome = rig.record("llama", "run_team", tmp_path, prompt=prompt)
    assert [fact.call.tool for fact in outcome.of_kind("intent")] == ["write_file"]


def test_a_workflow_is_a_run(rig, tmp_path):
    outcome = rig.record("llama", "run_workflow", tmp_path)
    [intent] = outcome.of_kind("intent")
    assert outcome.answer == {"result": "written"} and intent.provenance.principal == "Copying"
    assert list(rig.manifest(intent.run)) == [str(tmp_path / "plan.md")]


def test_a_memory_block_is_recalled_and_written_under_one_name(rig, tmp_path):
    written, outcome = checks.check_memory_write(rig, tmp_path, "llama", "use_memory_blocks", prompt=script())
    assert written == "memory://facts"
    assert set(rig.manifest(outcome.runs[0])) == {"memory://facts", "memory://rules"}
