from tests.support import framework_checks as checks
from tests.support.framework_checks import SAVE, Scenario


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
