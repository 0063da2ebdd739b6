import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import Scenario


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
