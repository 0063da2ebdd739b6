import pytest

from tests.support import framework_checks as checks
from tests.support.framework_checks import READ, READ_LATER, WRITE, Scenario
from tests.support.frameworks import PLAN
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "langchain"


class TestExecutorScenario(Scenario):
    agent = "executor"
    styles = ("sync", "async", "streaming", "events")


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_is_a_gate_decided_in_the_run_that_acts(rig, tmp_path, approve):
    checks.check_gate(rig, tmp_path, "langchain", approve)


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


def test_a_model_that_a_tool_asks_is_no_source(rig, tmp_path):
    prompts = {"prompt": script(("summarise", READ[1])), "inner_prompt": script()}
    outcome = rig.record("langchain", "summarise_in_a_tool", tmp_path, **prompts)
    assert outcome.answer == {"result": f"{PLAN}nothing to do"}
    assert list(rig.manifest(outcome.runs[0])) == [str(tmp_path / "plan.md")]


def test_a_tool_that_the_provider_may_run_is_a_gap(rig, tmp_path):
    [run] = rig.record("langchain", "search_the_web", tmp_path, prompt=script()).runs
    manifest = rig.query("manifest", run)
    assert not manifest["complete"] and "web_search" in str(manifest["gaps"])


@pytest.mark.parametrize("kept_by", ["memory", "wrapper", "iterator"])
def test_an_executors_second_turn_recalls_the_first(rig, tmp_path, kept_by):
    outcome = checks.check_second_turn(rig, tmp_path, "executor", kept_by=kept_by)
    assert outcome.of_kind("intent")[0].provenance.principal == "scribe"


@pytest.mark.parametrize("style", ["sync", "async"])
def test_each_input_of_an_executors_batch_is_a_run(rig, tmp_path, style):
    prompts = {"usr_a": script(READ), "usr_b": script(READ_LATER)}
    outcome = rig.record("executor", "run_batch", tmp_path, runs=2, prompts=prompts, style=style)
    assert outcome.answer == {"result": [PLAN, "CANARY-later"]}
    assert checks.accesses_by_user(outcome, "reads") == [("usr_a", "plan.md"), ("usr_b", "later.md")]


def test_telling_the_model_that_a_tool_does_not_exist_is_no_action(rig, tmp_path):
    outcome = rig.record("executor", "run_sync", tmp_path, prompt=script(("juggle", {})))
    assert "not a valid tool" in outcome.answer["result"] and not outcome.of_kind("intent")
