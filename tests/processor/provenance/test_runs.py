"""Listing runs, and the taint and flags that they are listed with."""

import pytest

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import format_time
from flight_recorder_proto.record_pb2 import KIND_READS, SENSITIVITY_PRIVATE, Call, Erasable
from tests.support.histories import PAGE, names
from tests.support.otlp import ingest, span


def test_pages_neither_repeat_nor_skip_while_runs_arrive_and_go_on(history):
    started = [history.run(f"run_{number}") for number in range(7)]
    listed, cursor = [], None
    for turn in range(4):
        page = history.runs(limit=2, cursor=cursor)
        listed, cursor = listed + names(page.runs), page.next
        history.run(f"new_{turn}").end()
        history.recorder.writer.indexer.catch_up()
        for run in started:
            run.read("plan.md", "the plan")
    assert (listed, cursor) == ([f"run_{number}" for number in reversed(range(7))], None)


def test_a_trace_with_no_agent_is_not_a_run(history):
    ingest(history.recorder, span("GET /health"))
    assert history.runs().runs == []


def test_filters(history):
    history.run("run_a", principal="agt_docs", on_behalf_of="usr_1", purpose="Update the RUNBOOK").end()
    between = format_time(history.tick())
    with history.run("run_b", principal="agt_docs_2") as run:
        history.recorder.writer.indexer.catch_up()
        run.provenance.on_behalf_of = "usr_10"
    expected = [
        ({"principal": "agt_docs"}, ["run_a"]),
        ({"user": "usr_1"}, ["run_a"]),
        ({"user": "usr_10", "principal": "agt_docs_2"}, ["run_b"]),
        ({"search": "runbook"}, ["run_a"]),
        ({"search": "AGT_"}, ["run_b", "run_a"]),
        ({"search": "%"}, []),
        ({"since": between}, ["run_b"]),
        ({"until": between}, ["run_a"]),
    ]
    assert [(wanted, names(history.runs(**wanted).runs)) for wanted, _ in expected] == expected


def test_a_person_is_found_by_address_and_named_only_to_the_owner(history):
    address = "someone@example.com"
    pseudonym = history.recorder.digest_key.pseudonym(address)
    with history.run("run_a", "usr_1", on_behalf_of=pseudonym) as run:
        run.fact(KIND_READS, Erasable(names=[{"key": pseudonym, "value": address}]))
    assert [run.on_behalf_of for run in history.runs(user=address, caller="usr_1").runs] == [address]
    assert [run.on_behalf_of for run in history.runs(search=address).runs] == [pseudonym]


def test_part_of_an_address_finds_it_only_for_whoever_may_see_it(history):
    for name, purpose in (("alice", ""), ("malice", "wordy " * 100), ("bob", "")):
        pseudonym = history.recorder.digest_key.pseudonym(address := f"{name}@example.com")
        with history.run(f"run_{len(name)}", "ann", on_behalf_of=pseudonym, purpose=purpose) as run:
            run.fact(KIND_READS, Erasable(names=[{"key": pseudonym, "value": address}]))
    assert names(history.runs(user="Alice", caller="ann").runs) == ["run_5"]
    assert names(history.runs(search="alice", caller="ann").runs) == ["run_6", "run_5"]
    assert history.runs(user="alic", caller="ann").runs == history.runs(search="alice").runs == []
    history.run("run_by_id", "ann", on_behalf_of="alice").end()
    assert names(history.runs(user="alice", caller="ann").runs) == ["run_by_id"]


def test_a_person_is_found_by_id_where_everyone_has_a_pseudonym(history):
    history.run("run_a", on_behalf_of=history.recorder.digest_key.pseudonym("usr_42")).end()
    history.run("run_b", on_behalf_of=history.recorder.digest_key.pseudonym("usr_43")).end()
    assert names(history.runs(user="usr_42").runs) == names(history.runs(search="usr_42").runs) == ["run_a"]


def test_taint_is_inherited_and_the_rule_of_two_needs_an_act_after_both(history):
    with history.run("fetcher") as run:
        run.write("clean.md", "written before the page")
        run.read(PAGE)
        run.write("memory.md", "poisoned note")
    with history.run("careful") as run:
        run.read("clean.md", "written before the page")
    with history.run("acts_first") as run:
        run.read("memory.md", "poisoned note")
        run.act("send_mail")
        run.read("payroll.csv", "salaries", sensitivity=SENSITIVITY_PRIVATE)
    with history.run("acts_last") as run:
        run.read("memory.md", "poisoned note")
        run.read("payroll.csv", "salaries", sensitivity=SENSITIVITY_PRIVATE)
        run.act("send_mail")
    assert names(history.runs(taint="external").runs) == ["acts_last", "acts_first", "fetcher"]
    assert names(history.runs(taint="none").runs) == ["careful"]
    assert names(history.runs(taint="private").runs) == ["acts_last", "acts_first"]
    [flagged] = history.runs(flag="rule_of_two").runs
    assert (flagged.run, flagged.taint.inherited_from) == ("acts_last", ["fetcher"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cursor": "zz"}, "cursor"),
        ({"limit": 0}, "limit"),
        ({"flag": "odd"}, "rule_of_two"),
        ({"since": "yesterday-ish"}, "not a time"),
        ({"search": "\udcff"}, "Unicode"),
    ],
)
def test_a_bad_filter_is_named(history, fields, message):
    with pytest.raises(BadInput, match=message):
        history.runs(**fields)


def test_taint_is_taken_back_when_an_announced_write_turns_out_not_to_have_happened(history):
    """Even from two runs that feed each other, and would each vouch for the other's."""
    fetcher = history.run("fetcher")
    fetcher.read(PAGE)
    intent = fetcher.intend("notes.md")
    with history.run("parent") as parent:
        parent.read("notes.md")
        with history.run("child", parent_run="parent") as child:
            child.write("out.md", "the result")
    with history.run("reader") as run:
        run.read("out.md", "the result")
    history.summarise()
    assert names(history.runs(taint="external").runs) == ["reader", "child", "parent", "fetcher"]
    fetcher.conclude(intent, result=Call.RESULT_REFUSED)
    for _ in ("in memory", "stored"):
        assert names(history.runs(taint="external").runs) == names(history.impact(PAGE).runs) == ["fetcher"]
        history.summarise()
