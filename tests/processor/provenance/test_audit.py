import pytest

import flight_recorder as fr
from flight_recorder_processor.base.times import format_time
from flight_recorder_proto.record_pb2 import Call, Erasable
from tests.support.cli import cli
from tests.support.otlp import ingest, tool_span
from tests.support.workshop import open_workshop


def spots(answer):
    return [(spot.query, spot.count, spot.resolved) for spot in answer.blind_spots]


def test_a_blind_spot_needs_two_answers_that_were_known_to_be_empty(history):
    with history.run("run_a") as run:
        for wording in ("Café  menu", "cafe\u0301 MENU ", "ｃａｆé\tmenu"):
            run.search(wording, 0)
        run.search("once", 0)
        run.search("once", None)
        run.search("once", 0, result=Call.RESULT_FAILED)
        run.write("notes.md", "not a lookup")
    answer = history.audit()
    assert spots(answer) == [("Café menu", 3, False)]
    assert [(each.query, each.count) for each in answer.frequent] == [("once", 3), ("Café menu", 3)]
    assert [(lookup.result_count, lookup.failed) for lookup in answer.history[:3]] == [
        (None, True),
        (None, False),
        (0, False),
    ]


@pytest.mark.parametrize(
    ("counts", "resolved"), [([0, 0, 2], True), ([0, 0, 2, None], True), ([0, 2, 0], False)]
)
def test_a_blind_spot_is_resolved_while_its_latest_answer_has_hits(history, counts, resolved):
    with history.run("run_a") as run:
        for count in counts:
            run.search("rollback", count)
    assert spots(history.audit()) == [("rollback", 2, resolved)]


def test_a_line_has_the_calls_details_and_its_hits(history):
    with history.run("run_a", agent="writer") as run:
        run.search(
            "plans",
            7,
            "recall_notes",
            operation="OPERATION_RECALL",
            scope="wiki",
            hits=[{"id": "n1", "score": 0.5}],
        )
    [line] = history.audit().history
    assert (line.tool, line.operation, line.agent, line.scope, line.run) == (
        "recall_notes",
        "recall",
        "writer",
        "wiki",
        "run_a",
    )
    assert [(hit.id, hit.title, hit.score) for hit in line.hits] == [("n1", "Title of n1", 0.5)]


def test_filters_paging_and_the_window(history):
    with history.run("run_a", agent="one") as one, history.run("run_b", agent="two") as two:
        one.search("first", 1)
        between = format_time(history.tick())
        two.search("second", 1, "open_note", operation="OPERATION_OPEN")
        one.search("third", 1)
    expected = [
        ({"tool": "open_note"}, ["second"]),
        ({"agent": "one"}, ["third", "first"]),
        ({"operation": "search"}, ["third", "first"]),
        ({"since": between}, ["third", "second"]),
        ({"until": between}, ["first"]),
        ({"cursor": history.audit(limit=1).next}, ["second", "first"]),
    ]
    assert [
        (wanted, [line.query for line in history.audit(**wanted).history]) for wanted, _ in expected
    ] == expected
    assert history.audit(window=2).counted_since > between and history.audit(window=3).counted_since is None


def test_two_spans_of_one_empty_search_are_no_blind_spot(history):
    outer = tool_span("search", {"query": "rollback"}, [])
    inner = tool_span(
        "search", {"query": "rollback"}, [], trace_id=outer.trace_id, parent_span_id=outer.span_id
    )
    ingest(history.recorder, outer, inner)
    answer = history.audit()
    assert (answer.lookups, answer.blind_spots) == (1, [])


def test_it_is_its_owners_alone_and_empty_once_erased(history, data):
    with history.run("run_a", "usr_1") as run:
        run.search("rollback", 0)
    assert history.audit().history == history.audit(caller="usr_2").history == []
    assert "rollback" in cli("audit", "--owner", "usr_1", "--data", data).stdout
    history.recorder.store.erasable.delete_range(history.recorder.writer.log, 0)
    erased = cli("audit", "--owner", "usr_1", "--data", data, "--json")
    assert (erased.code, erased.json["history"], erased.json["frequent"]) == (0, [], [])


def test_each_hit_names_its_own_read(history):
    with history.run("run_a") as run:
        run.fact(
            "KIND_RETRIEVAL",
            Erasable(query="rollback"),
            retrieval={"result_count": 2, "hits": [{"id": "11"}, {"id": "1"}]},
            reads=[{"path": "wiki://11"}, {"path": "wiki://1"}],
        )
    assert [hit.path for hit in history.audit().history[0].hits] == ["wiki://11", "wiki://1"]


def test_a_filter_looks_beyond_the_window_of_what_is_counted(history):
    for agent in ("rare", "busy"):
        with history.run(f"run_{agent}", agent=agent) as run:
            run.search("rollback", 0)
    answer = history.audit(agent="rare", window=1)
    assert [lookup.agent for lookup in answer.history] == ["rare"]
    assert answer.counted_since == history.audit().history[0].time
    assert len(history.audit(window=1).history) == 2


def test_other_projects_and_masked_parts_do_not_pass_for_the_same_question(history):
    with history.run("run_a") as run:
        for _ in range(2):
            run.search("rollback", 0, scope="ops")
            run.search("orders of [masked:email]", 0)
        run.search("rollback", 3, scope="billing")
    assert spots(history.audit()) == [("rollback", 2, False)]


def test_a_note_that_is_opened_by_its_id_leaves_a_line(data):
    @fr.tool
    def open_note(id):
        return "the note"

    @fr.tool
    def open_memory(note_id):
        return "the memory"

    with open_workshop(data) as workshop:
        workshop.does("run_a", open_note, 7)
        workshop.does("run_b", open_memory, "m1")
        lines = workshop.cli("audit", "--json").json["history"]
        entries = workshop.cli("manifest", "run_a", "--json").json["entries"]
    assert [(line["tool"], line["query"]) for line in lines] == [("open_memory", "m1"), ("open_note", "7")]
    assert [entry["path"] for entry in entries] == ["tool://open_note"]
