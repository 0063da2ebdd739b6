"""Within a process, counters say what came first, whatever its clock did."""

from flight_recorder_processor.base.times import SECOND
from flight_recorder_proto.record_pb2 import KIND_OUTCOME, KIND_READS, Call
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id
from tests.support.histories import PAGE, access, names, paths


def test_reads_and_gaps_from_before_the_clock_went_back_are_before_the_write(history):
    with history.run("run_a") as run:
        run.read(PAGE, "poison")
        run.gap()
        run.counter += 1
        run.read("plan.md", "plan")
        history.now -= 60 * SECOND
        outcome = run.write("notes.md", "poisoned")

    [explained] = history.explain("notes.md").runs
    by_id = history.manifest(format_manifest_id("run_a", outcome.end_time_unix_nano))
    for manifest in (explained.manifest, by_id):
        assert set(paths(manifest.entries)) == {PAGE, "plan.md"}
        assert {gap.reason for gap in manifest.gaps} == {"subprocess", "lost_facts"}
    [reached] = history.impact(PAGE).runs
    assert paths(reached.writes) == ["notes.md"]


def test_a_read_after_the_clock_went_back_is_not_before_an_earlier_write(history):
    with history.run("run_a") as run:
        run.write("notes.md", "clean")
        history.now -= 60 * SECOND
        run.fact(KIND_READS, reads=[access(PAGE, "poison")], end_time_unix_nano=history.now + 2 * SECOND)

    assert history.explain("notes.md").runs[0].manifest.entries == []
    assert names(history.impact(PAGE).runs) == ["run_a"]


def test_a_pause_that_was_recorded_as_a_failure_is_shown_as_a_pause(history):
    with history.run("run_a") as run:
        run.read(PAGE, "poison")
        for error in ("langgraph.errors.GraphInterrupt", "OSError"):
            call = Call(tool="publish", result=Call.RESULT_FAILED, error_type=error)
            run.fact(KIND_OUTCOME, call=call, intent=run.intend(tool="publish").fact_id)

    [reached] = history.impact(PAGE).runs
    assert [action.status for action in reached.actions] == ["awaiting_approval", "failed"]
