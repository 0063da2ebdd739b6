import pytest

from flight_recorder_proto.record_pb2 import Call
from flight_recorder_proto.tools.arguments import read_arguments
from flight_recorder_proto.tools.effects import guess_effect
from flight_recorder_proto.tools.planning import plan_call
from flight_recorder_proto.tools.profiles import profile_of
from flight_recorder_proto.tools.rules import NO_RULE


@pytest.mark.parametrize(
    ("tool", "arguments", "edits"),
    [
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": "y"}, [[("x", "y")]]),
        ("edit_file", {"path": "a", "edits": [{"oldText": "x", "newText": ""}] * 2}, [[("x", "")] * 2]),
        (
            "apply_patch",
            "*** Update File: a\n@@\n k\n-x\n+y\n*** Add File: b\n+z\n",
            [[("x\n", "y\n")], [("", "z\n")]],
        ),
        ("patch", "--- a/a\n+++ b/a\n-x\n--- a/b\n+++ b/b\n+z\n", [[("x\n", "")], [("", "z\n")]]),
    ],
)
def test_a_write_carries_its_old_and_new_text(tool, arguments, edits):
    plan = plan_call(profile_of(tool, tool, NO_RULE), read_arguments(arguments))
    assert [list(write.edits) for write in plan.writes] == edits


def test_a_question_reads_unless_it_checks_in_or_out():
    questions = ["check_stock", "checkRefundEligibility", "can_delete_user", "can_check_in"]
    acts = ["check_in", "check_guest_out", "checkout", "check_and_fix", "deposit_check", "cancel"]
    assert [name for name in questions + acts if guess_effect(name) == Call.EFFECT_READ] == questions
