import hashlib

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.manifests import sealed_manifest
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.record_pb2 import KIND_MANIFEST
from tests.support.histories import names, paths
from tests.support.otlp import ingest, span, tool_span


def seals_after(seconds, sealer, history, clock):
    clock.now += seconds * SECOND
    while sealer.step():
        pass
    return Snapshot(history.recorder.store).find(kind_term(KIND_MANIFEST))


def test_an_ended_run_is_sealed_once_over_the_records_that_fed_it(history, clock):
    sealer = Sealer(history.recorder)
    with history.run("run_a", "usr_1") as run:
        run.read("plan.md", "the plan")
        run.write("notes.md", "the notes")
        run.read("plan.md", "the plan")
    assert seals_after(0, sealer, history, clock) == []
    [seal] = seals_after(3, sealer, history, clock)
    record, manifest = seal.record, history.manifest("run_a")
    assert (record.owner, record.run, record.trace_id) == ("usr_1", "run_a", run.stream)
    assert (record.manifest.entries, record.manifest.records, record.manifest.complete) == (1, 2, True)
    assert (manifest.id, manifest.seal.seq) == (record.read_manifest, seal.seq)
    [ranges] = record.manifest.fed_by
    seqs = [
        seq
        for start, end in zip(ranges.bounds[::2], ranges.bounds[1::2], strict=True)
        for seq in range(start, end)
    ]
    fed = Snapshot(history.recorder.store).load(Ref(seal.log, seq) for seq in seqs)
    assert (
        record.manifest.records_sha256 == hashlib.sha256(b"".join(sorted(each.hash for each in fed))).digest()
    )
    assert (
        seals_after(60, sealer, history, clock)
        == seals_after(60, Sealer(history.recorder), history, clock)
        == [seal]
    )


def test_an_idle_run_is_sealed_across_a_restart_and_stays_a_known_gap(history, clock):
    history.run("killed").read("plan.md", "the plan")
    history.run("ended").end()
    assert names(seal.record for seal in seals_after(3, Sealer(history.recorder), history, clock)) == [
        "ended"
    ]
    _, seal = seals_after(30, Sealer(history.recorder), history, clock)
    assert (seal.record.run, seal.record.manifest.complete) == ("killed", False)
    assert names(history.impact("other.md").unknown) == ["killed"]


def test_a_run_that_ends_after_all_is_sealed_again_as_complete(history, clock):
    sealer, run = Sealer(history.recorder), history.run("slow")
    seals_after(31, sealer, history, clock)
    run.end()
    assert [seal.record.manifest.complete for seal in seals_after(3, sealer, history, clock)] == [False, True]
    assert history.impact("other.md").complete


def test_a_later_read_adds_a_newer_seal_and_leaves_the_first_as_it_was(history, clock):
    sealer = Sealer(history.recorder)
    early = tool_span("read_file", {"path": "early.md"}, "text")
    ingest(history.recorder, tool_span("read_file", {"path": "later.md"}, "text", trace_id=early.trace_id))
    seals_after(3, sealer, history, clock)
    ingest(history.recorder, early)
    first, second = seals_after(3, sealer, history, clock)
    snapshot = Snapshot(history.recorder.store)
    assert paths(sealed_manifest(snapshot, first).entries) == ["later.md"]
    assert [(entry.path, entry.late) for entry in sealed_manifest(snapshot, second).entries] == [
        ("early.md", True),
        ("later.md", False),
    ]


def test_a_backlog_is_sealed_whole_but_not_its_traces_without_an_agent(history, clock):
    calls = [tool_span("read_file", {"path": "plan.md"}, "text") for _ in range(300)]
    ingest(history.recorder, *calls, span("GET /health"))
    sealed = names(seal.record for seal in seals_after(3, Sealer(history.recorder), history, clock))
    assert sorted(sealed) == sorted(f"run_{call.trace_id.hex()}" for call in calls)


def test_a_run_in_two_segments_is_sealed_once_though_its_seal_is_not_yet_indexed(history, clock):
    recorder, sealer = history.recorder, Sealer(history.recorder)
    first = tool_span("read_file", {"path": "first.md"}, "text")
    ingest(recorder, first, *(tool_span("read_file", {"path": "plan.md"}, "text") for _ in range(100)))
    recorder.writer.indexer.catch_up()
    ingest(recorder, tool_span("read_file", {"path": "second.md"}, "text", trace_id=first.trace_id))
    recorder.writer.indexer.catch_up()
    clock.now += 60 * SECOND
    ingest(recorder, *(span("GET /health") for _ in range(300)))
    sealed = names(seal.record for seal in seals_after(1, sealer, history, clock))
    assert len(sealed) == len(set(sealed)) == 101


def test_a_run_is_not_sealed_while_its_latest_spans_wait_to_be_indexed(history, clock):
    recorder, sealer = history.recorder, Sealer(history.recorder)
    first = tool_span("read_file", {"path": "first.md"}, "text")
    ingest(recorder, first)
    recorder.writer.indexer.catch_up()
    clock.now += 3 * SECOND // 2
    late = tool_span("read_file", {"path": "late.md"}, "text", trace_id=first.trace_id)
    ingest(recorder, late, *(span("GET /health") for _ in range(300)))
    assert seals_after(1, sealer, history, clock) == []
    [seal] = seals_after(2, sealer, history, clock)
    assert seal.record.manifest.entries == 2


def test_a_run_that_goes_on_is_not_read_again_and_again(history, clock, monkeypatch):
    sealer, read_runs = Sealer(history.recorder), []
    load_run = RunCatalog.run
    monkeypatch.setattr(RunCatalog, "run", lambda self, key: read_runs.append(key) or load_run(self, key))
    with history.run("long") as run:
        for number in range(5):
            run.read(f"{number}.md", "a page")
            history.recorder.writer.indexer.catch_up()
            assert seals_after(1, sealer, history, clock) == []
    assert read_runs == []

    [seal] = seals_after(3, sealer, history, clock)
    assert seal.record.manifest.entries == 5
