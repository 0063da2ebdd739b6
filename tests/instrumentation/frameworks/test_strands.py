import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import SAVE, WRITE, Scenario
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "strands"


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "strands", approve)


def test_a_second_turn_recalls_the_first(rig, tmp_path):
    checks.check_second_turn(rig, tmp_path, "strands")


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "strands", "search_memory", "memory://strands/note-1")


def test_a_cancelled_tool_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "strands", "deny", [SAVE], "save_file", "cancel_tool")


def test_several_agents_are_one_run(rig, tmp_path):
    checks.check_team_is_one_run(rig, tmp_path, "strands")


def test_an_mcp_tool_is_one_call_that_keeps_its_annotations(rig, tmp_path):
    checks.check_mcp_tool(rig, tmp_path, "strands")


def test_a_swarm_is_one_run_and_its_hand_off_is_no_action(rig, tmp_path):
    prompt = script(("handoff_to_agent", {"agent_name": "scribe", "message": "CANARY-reason"}))
    outcome = rig.record("strands", "run_swarm", tmp_path, prompt=prompt, second_prompt=script(WRITE))
    [intent] = outcome.of_kind("intent")
    assert outcome.answer == {"result": ["lead", "scribe"]} and intent.call.tool == "write_file"
    assert intent.provenance.on_behalf_of == "usr_42" and intent.provenance.HasField("conversation")


@pytest.mark.parametrize("by", ["hook", "extraction"])
def test_a_memory_write_is_recorded_and_blocked(rig, tmp_path, by):
    written, _ = checks.check_memory_write(rig, tmp_path, "strands", "memorise", prompt=script(), by=by)
    assert written == "memory://strands"


def test_an_extraction_that_finds_nothing_writes_nothing(rig, tmp_path):
    [result] = rig.record("strands", "extract_nothing", tmp_path, prompt=script()).of_kind("outcome")
    assert (result.call.tool, list(result.writes)) == ("put_memory", [])
