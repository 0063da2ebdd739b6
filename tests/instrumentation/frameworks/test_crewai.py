import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import HISTORY, READ, SAVE, Scenario
from tests.support.frameworks import PLAN
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "crew"
    styles = ("sync", "async", "streaming", "alone")


def test_a_tool_called_with_no_agent_is_blocked_too(rig, tmp_path):
    checks.check_a_tool_called_with_no_agent(rig, tmp_path, "crew")


def test_a_retrievers_hits_are_external_reads(rig, tmp_path):
    checks.check_retriever(rig, tmp_path, "crew")


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "crew", "recall_notes", "memory://crewai/note-1")


def test_a_blocking_hook_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "crew", "deny", [SAVE], "save_file", "before_tool_call")


def test_a_guardrail_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "crew", "trip_wire", [], "output", "no_answers")


def test_several_agents_are_one_run(rig, tmp_path):
    checks.check_team_is_one_run(rig, tmp_path, "crew")


def test_a_flows_second_turn_recalls_the_first(rig, tmp_path):
    outcome = checks.check_second_turn(rig, tmp_path, "crew")
    first, second = (fact.provenance.conversation for fact in outcome.of_kind("run_end"))
    assert first == second and first.ByteSize()


@pytest.mark.parametrize("in_background", [True, False])
def test_a_memory_write_is_recorded_and_blocked(rig, tmp_path, in_background):
    written, _ = checks.check_memory_write(rig, tmp_path, "crew", "memorise", in_background=in_background)
    assert written == f"memory://crewai/{(tmp_path / 'notes.md').read_text()}"


def test_a_storages_own_files_are_no_tools_doing(rig, tmp_path):
    outcome = rig.record("crew", "use_stock_memory", tmp_path)
    assert "result" in outcome.answer and not [fact for fact in outcome.facts if fact.gaps]
    written = sorted((fact.call.tool, len(fact.writes)) for fact in outcome.of_kind("outcome"))
    assert written == [("delete_memory", 0), ("put_memory", 2), ("save_notes", 0)]


def test_a_result_that_another_run_cached_is_a_gap(rig, tmp_path):
    outcome = rig.record("crew", "use_cache", tmp_path, runs=2, prompt=script(READ, READ))
    assert all(PLAN in answer for answer in outcome.answer["result"])
    [(second, tool)] = {(fact.run, gap.detail) for fact in outcome.facts for gap in fact.gaps}
    [first] = set(outcome.runs) - {second}
    assert tool == "read_file"
    assert list(rig.manifest(first)) == [str(tmp_path / "plan.md")]


@pytest.mark.parametrize(
    ("case", "options"),
    [("review", {"answers": ["CANARY-feedback", ""]}), ("ask", {})],
    ids=["task", "question"],
)
def test_human_input_is_a_gate(rig, tmp_path, case, options):
    outcome = rig.record("crew", case, tmp_path, prompt=script(READ), **options)
    requests, decisions = outcome.of_kind("gate_request"), outcome.of_kind("gate_decision")
    assert [fact.decision.effect for fact in decisions][:2] == ["answered", "allow"]
    assert [fact.decision.gate for fact in requests] == [fact.decision.gate for fact in decisions]
    assert "result" in outcome.answer and "CANARY" not in str(outcome.facts)


@pytest.mark.parametrize("approve", [True, False])
def test_a_flows_feedback_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    outcome = rig.record("crew", "gate", tmp_path, runs=2, approve=approve)
    request, decision = checks.check_decision(outcome, approve)
    assert request.run != decision.run and list(rig.manifest(decision.run)) == [HISTORY]
    assert request.provenance.conversation == decision.provenance.conversation
    assert [fact.run for fact in outcome.of_kind("intent")] == [decision.run] * approve
