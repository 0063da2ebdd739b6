"""Which records make a run, and what its manifest may claim."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.provenance.answers import Range
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import FactId, Record
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id
from tests.support.cli import cli
from tests.support.environment import shared_data
from tests.support.histories import access, names, paths, run_records, sha
from tests.support.otlp import ingest, span, tool_span

TRACE = b"\x07" * 16
TRACE_RUN = f"run_{TRACE.hex()}"


def reading(path, **fields):
    return tool_span("read_file", {"path": path}, "text", trace_id=TRACE, **fields)


def reasons(manifest):
    return [gap.reason for gap in manifest.gaps]


def test_an_entry_is_one_version_of_one_resource_with_its_ranges_merged(history):
    with history.run("run_a") as run:
        run.read("plan.md", "first", ranges=[record_pb2.Range(start=1, end=4)], count=999)
        run.read("plan.md", "first", ranges=[record_pb2.Range(start=5, end=9)])
        run.read("plan.md", "second")
        run.read("plan.md", "first", repo="example.com/acme/other")
    first, second, elsewhere = history.manifest("run_a").entries
    assert (first.count, first.ranges) == (1000, [Range("line", 1, 9)])
    assert (second.sha256, second.ranges) == (f"sha256:{sha('second').hex()}", None)
    assert elsewhere.repo == "example.com/acme/other"


def test_a_manifest_id_gives_the_reads_that_began_before_its_cutoff(history):
    with history.run("run/ä b") as run:
        run.read("before.md", "one two")
        cutoff = history.tick()
        run.read("after.md", "three four")
        run.gap()
    as_of = history.manifest(format_manifest_id("run/ä b", cutoff))
    assert (paths(as_of.entries), as_of.complete) == (["before.md"], True)
    whole = history.manifest("run/ä b")
    assert (paths(whole.entries), reasons(whole)) == (["before.md", "after.md"], ["subprocess"])
    assert history.manifest(whole.id) == whole


def test_a_read_that_arrives_after_the_change_it_precedes_is_late(history):
    with history.run("run_a") as run:
        began = history.tick()
        run.read("prompt.md", "on time")
        run.write("notes.md", "the notes")
        run.read("slow.md", "held up", time_unix_nano=began)
    [explained] = history.explain("notes.md").runs
    assert {entry.path: entry.late for entry in explained.manifest.entries} == {
        "slow.md": True,
        "prompt.md": False,
    }


def test_a_hole_in_a_stream_spoils_only_what_comes_after_it(history):
    with history.run("run_a") as run:
        run.write("early.md", "early text")
        run.counter += 2
        run.write("late.md", "later text")
    assert history.explain("early.md").complete
    [gap] = history.explain("late.md").runs[0].manifest.gaps
    assert (gap.reason, gap.detail) == ("lost_facts", "2 facts are missing")


def test_a_stream_that_never_ended_is_incomplete_after_its_last_fact(history):
    history.run("run_a").write("notes.md", "the notes")
    assert history.explain("notes.md").complete
    whole = history.manifest("run_a")
    assert reasons(whole) == reasons(history.manifest(whole.id)) == ["unfinished"]


def test_spans_whose_facts_never_came_are_a_gap(history):
    stamp = {"flight_recorder.run": "run_a", "flight_recorder.facts": "ab" * 16}
    ingest(history.recorder, reading("plan.md", attributes=stamp))
    assert reasons(history.manifest("run_a")) == ["lost_facts"]
    assert names(history.impact("anything.md").unknown) == ["run_a"]


def test_unstamped_spans_follow_their_ancestors_among_fifty_runs_of_one_trace(history):
    spans = [reading("orphan.md")]
    for number in range(50):
        root = span("agent", {"flight_recorder.run": f"run_{number}"}, trace_id=TRACE)
        between = span("chain", trace_id=TRACE, parent_span_id=root.span_id)
        spans += [reading(f"{number}.md", parent_span_id=between.span_id), between, root]
    ingest(history.recorder, *spans)
    assert paths(history.manifest("run_17").entries) == ["17.md"]
    assert paths(history.manifest(TRACE_RUN).entries) == ["orphan.md"]
    assert sorted(names(history.runs(limit=99).runs)) == sorted([TRACE_RUN, *(f"run_{n}" for n in range(50))])


def test_a_trace_becomes_its_only_claimed_run_when_the_claim_arrives(history):
    ingest(history.recorder, reading("plan.md"))
    assert names(history.runs().runs) == [TRACE_RUN]
    ingest(history.recorder, span("agent", {"flight_recorder.run": "run_a"}, trace_id=TRACE))
    assert names(history.runs().runs) == ["run_a"]
    assert paths(history.manifest("run_a").entries) == ["plan.md"]
    assert len(run_records(Snapshot(history.recorder.store), "run_a")) == 2


def test_parents_that_form_a_cycle_do_not_hang_a_query(history):
    one, two = b"\x01" * 8, b"\x02" * 8
    claims = [span("agent", {"flight_recorder.run": name}, trace_id=TRACE) for name in ("run_a", "run_b")]
    loop = reading("a.md", span_id=one, parent_span_id=two), reading("b.md", span_id=two, parent_span_id=one)
    ingest(history.recorder, *claims, *loop)
    assert paths(history.manifest(TRACE_RUN).entries) == ["a.md", "b.md"]


def test_a_span_without_arguments_is_no_gap_if_another_span_of_the_call_has_them(history):
    outer = tool_span("read_file", trace_id=TRACE)
    ingest(history.recorder, outer, reading("plan.md", parent_span_id=outer.span_id), reading("plan.md"))
    manifest = history.manifest(TRACE_RUN)
    assert (manifest.complete, [(entry.path, entry.count) for entry in manifest.entries]) == (
        True,
        [("plan.md", 2)],
    )


def test_a_reused_call_id_is_another_call(history):
    same_id = {"gen_ai.tool.call.id": "call_1"}
    ingest(history.recorder, reading("plan.md", attributes=same_id), reading("plan.md", attributes=same_id))
    assert history.manifest(TRACE_RUN).entries[0].count == 2


def test_nothing_is_inferred_from_another_instrumentors_span_of_a_call_that_facts_record(history):
    with history.run("run_a") as run:
        outcome = run.write("docs/notes.md", "the notes")
    theirs = tool_span(
        "write_file",
        {"path": "notes.md", "content": "the notes"},
        trace_id=run.stream,
        start_time_unix_nano=outcome.start_time_unix_nano - 1,
        end_time_unix_nano=outcome.end_time_unix_nano + 1,
    )
    ingest(history.recorder, theirs)
    detail = history.ask(registry.TIMELINE, run="run_a")
    assert paths(detail.writes) == ["docs/notes.md"]
    assert [step.kind for step in detail.timeline] == ["run_start", "intent", "run_end"]


def test_a_conflicting_record_is_flagged_and_can_hide_no_read(history):
    with history.run("run_a") as run:
        first = run.read("plan.md", "the plan")
    run.fact(record_pb2.KIND_READS, fact_id=first.fact_id, reads=[*first.reads, access("other.md", "other")])
    assert [(entry.path, entry.count) for entry in history.manifest("run_a").entries] == [
        ("plan.md", 1),
        ("other.md", 1),
    ]
    assert history.runs().runs[0].flags == ["conflict"]


def test_each_distinct_answer_of_a_tool_is_an_entry(history):
    answers = [
        record_pb2.Access(path="tool://get_email", result_digest={"hmac": hmac})
        for hmac in (b"a", b"b", b"a")
    ]
    with history.run("run_a") as run:
        run.fact(record_pb2.KIND_READS, reads=answers)
    entries = history.manifest("run_a").entries
    assert [(entry.result_digest, entry.count) for entry in entries] == [("hmac:61", 2), ("hmac:62", 1)]


def test_a_failed_call_is_neither_a_read_nor_a_write(history):
    failure = {"status": {"code": 2}, "trace_id": TRACE}
    failed = (
        tool_span("read_file", {"path": "a.md"}, **failure),
        tool_span("write_file", {"path": "b.md"}, **failure),
    )
    ingest(history.recorder, *failed)
    assert history.manifest(TRACE_RUN).entries == history.explain("b.md").runs == []


@pytest.mark.parametrize(("inner_codes", "is_written"), [([2], False), ([2, 1], True), ([1], True)])
def test_a_write_failed_if_every_span_inside_its_own_did(history, inner_codes, is_written):
    outer = tool_span("write_file", {"path": "b.md", "content": "x"}, trace_id=TRACE)
    inside = {"trace_id": TRACE, "parent_span_id": outer.span_id}
    attempts = [tool_span("write_file", status={"code": code}, **inside) for code in inner_codes]
    ingest(history.recorder, outer, *attempts)
    detail = history.ask(registry.TIMELINE, run=TRACE_RUN)
    assert paths(detail.writes) == ["b.md"] * is_written
    assert [step.status for step in detail.timeline] == ["ok" if is_written else "failed"]


def test_order_of_arrival_and_a_second_log_change_nothing(history):
    with history.run("run_a") as run:
        run.read("plan.md", "the plan")
        run.write("notes.md", "the notes")
        run.read("plan.md", "the plan")
    records = run_records(Snapshot(history.recorder.store), "run_a")
    resent = [stored._replace(log=Log.named("another/node")) for stored in records]

    @settings(max_examples=25)
    @given(st.permutations(records + resent))
    def check(arrived):
        shuffled = RecordedRun(RunKey("local", "run_a"), arrived)
        assert (len(shuffled.reads), len(shuffled.writes), shuffled.gaps) == (2, 1, [])
        assert [change.status for change in shuffled.changes] == ["ok"]

    check()


def test_a_run_that_lost_its_start_to_a_prune_says_so(history):
    prune = Record(kind=record_pb2.KIND_PRUNE, prune=record_pb2.Prune(before_day="2026-05-28"))
    history.recorder.writer.append_own(prune)
    rest = Record(kind=record_pb2.KIND_RUN_END, run="run_a", fact_id=FactId(stream=b"s" * 16, counter=7))
    history.recorder.writer.append([NewRecord(rest.SerializeToString(), "usr_1")])
    assert reasons(history.manifest("run_a", caller="usr_1")) == ["pruned"]
    assert "pruned" in {unknown.reason for unknown in history.impact("a.md", caller="usr_2").unknown}


def test_two_owners_may_use_one_run_name(history):
    for owner in ("usr_1", "usr_2"):
        with history.run("nightly", owner) as run:
            run.read(f"{owner}.md", "some text")
    assert paths(history.manifest("nightly", caller="usr_1").entries) == ["usr_1.md"]
    assert paths(history.manifest("nightly", owner="usr_2").entries) == ["usr_2.md"]
    with pytest.raises(BadInput, match=r"usr_1, usr_2.*--owner"):
        history.manifest("nightly")
    with pytest.raises(NotFound):
        history.manifest("nightly", caller="usr_1", owner="usr_2")


@pytest.mark.parametrize(
    "name", ["otel-genai-langchain.pb", "pydantic-ai.pb", "openinference-openai-agents.pb"]
)
def test_real_traces_give_the_manifest_the_write_and_the_blind_spot(name, data, tmp_path):
    assert cli("import", shared_data(f"corpus/{name}"), "--data", data).code == 0
    [explained] = cli("explain", "notes.md", "--data", data, "--json", cwd=tmp_path).json["runs"]
    read = json.dumps(cli("manifest", explained["run"], "--data", data, "--json").json["entries"])
    assert "docs/plan.md" in read and "https://example.com/post?token=" in read and "notes.md" not in read
    assert [write["path"] for write in explained["writes"]] == ["notes.md"]
    spots = cli("audit", "--data", data, "--json").json["blind_spots"]
    assert [(spot["query"], spot["count"]) for spot in spots] == [("rollback procedure", 2)]
