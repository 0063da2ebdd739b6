import pytest

from flight_recorder_proto.record_pb2 import Call, Gap
from tests.support import framework_checks as checks
from tests.support.framework_checks import HISTORY, SAVE, Scenario


class TestScenario(Scenario):
    agent = "openai"


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "openai", approve)


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_callback_is_a_gate(rig, tmp_path, approve):
    checks.check_decision(rig.record("openai", "gate_inline", tmp_path, approve=approve), approve)


def test_a_second_turn_recalls_the_first(rig, tmp_path):
    checks.check_second_turn(rig, tmp_path, "openai")


def test_memory_is_a_recall(rig, tmp_path):
    checks.check_recall(rig, tmp_path, "openai", None, HISTORY)


def test_a_tool_guardrail_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "openai", "deny", [SAVE], "save_file", "no_writes")


def test_an_output_guardrail_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "openai", "trip_wire", [], "output", "no_answers")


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


def test_an_mcp_tool_is_one_call_that_keeps_its_annotations(rig, tmp_path):
    checks.check_mcp_tool(rig, tmp_path, "openai")


def test_an_input_guardrail_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "openai", "refuse_input", [], "input", "no_questions")


@pytest.mark.parametrize("option", ["previous_response_id", "conversation_id"])
def test_history_that_the_provider_keeps_is_a_recall(rig, tmp_path, option):
    outcome = rig.record("openai", "continue_at_the_provider", tmp_path, **{option: "CANARY-session"})
    assert outcome.answer == {"result": "done"} and list(rig.manifest(outcome.runs[0])) == [HISTORY]


@pytest.mark.parametrize("case", ["use_local_shell", "use_computer"])
def test_a_local_shell_or_a_computer_is_recorded_and_blocked(rig, tmp_path, case):
    with rig.recorder_down("main"):
        assert rig.tap.url in rig.call("openai", case, tmp_path)["message"]
    assert not (tmp_path / "notes.md").exists()

    outcome = rig.record("openai", case, tmp_path)
    [result] = outcome.of_kind("outcome")
    assert outcome.answer == {"result": "done"} and result.call.result == Call.RESULT_OK
    assert (tmp_path / "notes.md").exists() and "CANARY" not in str(outcome.facts)
    [(path, entry)] = rig.manifest(result.run).items()
    if case == "use_computer":
        assert path == f"tool://{result.call.tool}" and entry["external"]
        assert result.call.tool in {gap.detail for fact in outcome.facts for gap in fact.gaps}
    else:
        assert path == str(tmp_path / "plan.md")
