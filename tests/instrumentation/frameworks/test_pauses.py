"""A tool that stops to ask a person has not failed."""

import pytest

from flight_recorder_proto.record_pb2 import Call
from tests.support.framework_checks import SAVE
from tests.support.scripted_model import script


@pytest.mark.parametrize("agent", ["pydantic", "strands", "adk"])
def test_a_tool_that_asks_from_inside_is_awaiting_approval(rig, tmp_path, agent):
    outcome = rig.record(agent, "pause", tmp_path, prompt=script(SAVE))

    [paused] = outcome.of_kind("outcome")
    assert (paused.call.result, paused.call.error_type) == (Call.RESULT_AWAITING_APPROVAL, "")
    assert [request.decision.action for request in outcome.of_kind("gate_request")] == ["save_file"]
