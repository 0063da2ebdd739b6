"""A gap counts against an answer only while it could hide a match."""

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.influence.hiding_gaps import gapped_runs
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.store.snapshot import Snapshot
from tests.support.histories import PAGE, names


def test_runs_that_finished_after_an_idle_seal_are_not_even_loaded(history, clock):
    sealer = Sealer(history.recorder)
    *slow, killed = [history.run(f"run_{number}") for number in range(6)]
    for finishing in (slow, []):
        clock.now += 60 * SECOND
        while sealer.step():
            pass
        for run in finishing:
            run.end()
    catalog = RunCatalog(Snapshot(history.recorder.store))
    unknown, is_cut = gapped_runs(catalog)
    assert (names(unknown), is_cut, catalog.runs_loaded) == ([killed.name], False, 1)


def test_a_prune_leaves_complete_a_change_that_rests_on_no_other_run(history, monkeypatch):
    monkeypatch.setattr(RunCatalog, "pruned_until", 1)
    with history.run("run_a") as run:
        run.read(PAGE)
        run.write("first.md", "from the page alone")
        run.read("memory.md", "which a pruned run may have written")
        run.write("second.md", "from both")
    assert history.explain("first.md").complete
    assert [each.reason for each in history.explain("second.md").unknown] == ["pruned"]
