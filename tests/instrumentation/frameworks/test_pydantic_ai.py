import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import READ, SAVE, Scenario, tool_spans
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "pydantic"


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "pydantic", approve)


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_handler_is_a_gate(rig, tmp_path, approve):
    checks.check_decision(
        rig.record("pydantic", "gate_inline", tmp_path, prompt=script(SAVE), approve=approve), approve
    )


def test_a_second_turn_recalls_the_first_in_the_same_conversation(rig, tmp_path):
    outcome = checks.check_second_turn(rig, tmp_path, "pydantic")
    assert len({fact.provenance.conversation.hmac for fact in outcome.facts}) == 1
    assert len(outcome.of_kind("retrieval")) == 1


def test_pydantic_ais_own_spans_are_reused(rig, tmp_path):
    [run] = rig.record("pydantic", "with_own_spans", tmp_path, prompt=script(READ)).runs

    [(scope, values)] = tool_spans(rig, "pydantic", run)
    assert scope == "pydantic-ai" and "flight_recorder.facts" in values
    assert "flight_recorder" not in {scope for scope, _, _ in rig.spans("main", run)}


def test_pydantic_ai_still_names_an_agent_after_its_variable(rig, tmp_path):
    outcome = rig.record("pydantic", "inferred_name", tmp_path, prompt=script())
    assert outcome.answer["result"] == outcome.facts[0].provenance.principal == "named_after_me"
