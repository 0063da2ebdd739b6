"""Answers stay true and short where every run shares a memory file; and the run index can be trusted."""

import json
import shutil
import socket
import sqlite3
import threading
from contextlib import closing

import pytest
import uvicorn

from flight_recorder_processor import Investigator
from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.base.errors import TooLarge, Unavailable
from flight_recorder_processor.base.times import DAY, utc_day
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.provenance.influence.index import Summariser, open_index, read_head
from flight_recorder_processor.provenance.influence.labels import ALL, label_group
from flight_recorder_processor.provenance.influence.rows import Rows
from flight_recorder_processor.provenance.influence.summaries import run_id
from flight_recorder_processor.provenance.queries import impact, registry, run_list
from flight_recorder_processor.provenance.questions import ImpactQuestion
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.retention.pruning import prune
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.app import build_app
from flight_recorder_proto.record_pb2 import Record
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.histories import PAGE, History, names
from tests.support.server import ADMIN_TOKEN
from tests.support.team_history import MEMORY, POISON, POISONED_RUN, TeamHistory

RUNS = 400


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    data = tmp_path_factory.mktemp("team") / "data"
    with open_recorder(load_config(data=data)) as recorder:
        TeamHistory(RUNS).record(recorder, RUNS)
    return data


def test_the_poisoned_page_opens_a_short_explanation(team, tmp_path):
    with Investigator(team) as log:
        answer = log.explain(MEMORY, repo=tmp_path)
        pages = log.impact("https://docs.example", depth=0).totals.runs
    first, *others = answer.sources
    assert (first.path, first.depth, first.via) == (POISON, 0, [f"run_{POISONED_RUN}"])
    assert 0 < len(others) <= pages and {"runs", "upstream"} <= set(answer.cut)
    assert [source.depth > 0 for source in others] == sorted(source.depth > 0 for source in others)
    lines = cli("explain", MEMORY, "--data", team, cwd=tmp_path).stdout.splitlines()
    assert len(lines) < 120 and POISON in lines[2]


def test_impact_has_true_totals_and_pages_and_runs_agrees(team):
    with Investigator(team) as log:
        pages = [log.impact(POISON, limit=120)]
        while pages[-1].next:
            pages.append(log.impact(POISON, limit=120, cursor=pages[-1].next))
        external = log.runs(taint="external", limit=RUNS).runs
        whole = log.impact(POISON)
    assert [run for page in pages for run in page.runs] == whole.runs
    assert set(names(whole.runs)) <= set(names(external))
    assert all((page.totals, page.users) == (whole.totals, whole.users) for page in pages)
    assert (whole.totals.runs, whole.totals.readers) == (RUNS - POISONED_RUN, 1)
    assert whole.totals.files == len({write.path for run in whole.runs for write in run.writes})
    assert whole.totals.actions == sum(len(run.actions) for run in whole.runs)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM postings WHERE term = (SELECT min(term) FROM postings WHERE term > x'7e49')",
        "UPDATE postings SET offsets = x'00' WHERE term = (SELECT max(term) FROM postings)",
    ],
    ids=["a reader hidden", "a summary damaged"],
)
def test_verify_finds_a_changed_run_index_and_reindex_mends_it(history, data, tmp_path, change):
    for name, path, content in (("fetcher", PAGE, None), ("reader", "notes.md", "the notes")):
        with history.run(name) as run:
            run.read(path, content)
            run.write("notes.md" if content is None else "out.md", f"the notes{content or ''}")
    history.summarise()
    copy = shutil.copytree(data, tmp_path / "copy")
    with closing(sqlite3.connect(copy / "index.db")) as connection, connection:
        assert connection.execute(change).rowcount == 1
    [problem] = json.loads(cli("verify", "--data", copy, "--json").stdout)["problems"]
    assert problem["fault"] == "index" and "run index" in problem["reason"]
    assert cli("reindex", "--data", copy).code == cli("verify", "--data", copy).code == 0


def test_a_prune_takes_its_runs_out_of_the_index(history, clock, data):
    with history.run("fetcher") as fetcher:
        fetcher.read(PAGE)
        fetcher.write("notes.md", "the notes")
    clock.now += 3 * DAY
    with history.run("reader") as run:
        run.read("notes.md", "the notes")
    straggler = Record(kind="KIND_SPAN", trace_id=fetcher.stream, span_id=b"s" * 8, call={"tool": "late"})
    history.recorder.writer.append([NewRecord(straggler.SerializeToString())])
    history.summarise()
    assert names(history.runs(taint="external").runs) == ["reader", "fetcher"]
    assert prune(history.recorder, utc_day(clock.now - DAY))["records"]
    assert names(history.runs(taint="none").runs) == [f"run_{fetcher.stream.hex()}", "reader"]
    assert "pruned" in [each.reason for each in history.impact(PAGE).unknown]
    report = json.loads(cli("verify", "--data", data, "--json").stdout)
    assert report["ok"] and "run index" not in str(report["warnings"])


def test_a_prune_is_not_starved_by_the_job_while_records_arrive(history):
    history.run("old").end()
    history.summarise()
    store, attempts = history.recorder.store, []

    def arrive(*_):
        attempts.append(history.run(f"new_{len(attempts)}"))
        history.recorder.writer.indexer.catch_up()
        Summariser(store).job().step()
        assert len(attempts) < 5

    pruning = Summariser(store)
    pruning.listeners.append(arrive)
    pruning.drop_pruned(history.recorder.writer.log, 1)
    Summariser(store).job().step()
    assert len(attempts) == 1
    assert list(read_head(store.summaries)[1].covered.values()) == [history.recorder.writer.size]


def test_a_search_finds_any_part_of_a_claim_and_looks_at_few_keys(team, history, monkeypatch):
    claims = {
        "short": "Fix the Straße sign",
        "a" * 200 + "-tail-end": "",
        "wordy": "so " * 600 + "at long last",
    }
    for name, purpose in claims.items():
        history.run(name, purpose=purpose).end()
    history.summarise()
    text = claims["short"]
    for part in (text[start:end] for start in range(8) for end in (start + 5, -3, -2, -1, None)):
        assert names(history.runs(search=part).runs) == ["short"], part
    assert names(history.runs(search="STRASSE").runs) == ["short"]
    assert len(history.runs(search="a" * 150 + "-tail").runs) == 1
    assert names(history.runs(search="long last").runs) == ["wordy"]

    scan, scanned = Rows.scan, set()
    monkeypatch.setattr(
        Rows, "scan", lambda rows, group, *a, **k: scanned.add(group) or scan(rows, group, *a, **k)
    )
    with Investigator(team) as log:
        assert log.runs(search="nothing").runs == log.runs(search="task 1234").runs == []
        assert label_group(ALL) not in scanned
        first = log.runs(search="task 12", limit=6)
        found = first.runs + log.runs(search="task 12", cursor=first.next).runs
        assert names(found) == [f"run_{number}" for number in (*range(129, 119, -1), 12)]
        assert names(log.runs(search="task", principal="agt_dev", limit=300).runs) == names(
            log.runs(limit=300).runs
        )


def test_of_several_filters_the_narrowest_is_followed(team, monkeypatch):
    monkeypatch.setattr(run_list._Listing, "_passes", lambda *_: pytest.fail("a run was tried"))
    with Investigator(team) as log:
        assert log.runs(search="task", flag="incomplete", owner="nobody").runs == []


def test_a_query_sees_one_state_of_the_index_and_listeners_hear_of_late_taint(any_config):
    with open_recorder(any_config) as recorder:
        history, heard = History(recorder), []
        summariser = Summariser(recorder.store)
        summariser.listeners.append(
            lambda graph, catalog, runs: heard.extend(run.name for run in runs.values())
        )
        fetcher, early = history.run("fetcher"), history.tick()
        fetcher.write("notes.md", "the notes")
        with history.run("reader") as run:
            run.read("notes.md", "the notes")
        history.run("bystander").end()
        history.summarise()
        with open_index(Snapshot(recorder.store)) as index:
            fetcher.read(PAGE, time_unix_nano=early)
            summariser.catch_up()
            assert index.graph.run(run_id(RunKey("local", "reader"))).parts[-1].marks == {}
        assert sorted(heard) == ["fetcher", "reader"] == sorted(names(history.runs(taint="external").runs))


@pytest.mark.parametrize(
    ("limits", "error"),
    [({"seconds": 0}, Unavailable), ({"megabytes": 0.2}, TooLarge)],
    ids=["time", "memory"],
)
def test_a_query_ends_with_its_budget(team, limits, error):
    with open_store(load_config(data=team)) as store, pytest.raises(error, match="Narrow the question"):
        registry.IMPACT.answer(Snapshot(store, budget=Budget(**limits)), ImpactQuestion(target=POISON), None)


@pytest.mark.parametrize("path", ["/api/v1/impact", "/impact"])
def test_a_query_stops_when_its_client_has_gone(data, monkeypatch, path):
    began, stopped = threading.Event(), threading.Event()

    def endless(index, *arguments):
        began.set()
        try:
            wait_for(index.graph.budget.hold, "the client to go")
        except Unavailable:
            stopped.set()
            raise

    monkeypatch.setattr(impact, "_impact", endless)
    monkeypatch.setenv("FLIGHT_RECORDER_ADMIN_TOKEN", ADMIN_TOKEN)
    with (
        open_recorder(load_config(data=data)) as recorder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = uvicorn.Server(
            uvicorn.Config(build_app(recorder, Authenticator(recorder), Intake(recorder)), log_config=None)
        )
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            with socket.create_connection(listener.getsockname()) as client:
                headers = f"Host: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}"
                client.sendall(f"GET {path}?target=a.md HTTP/1.1\r\n{headers}\r\n\r\n".encode())
                assert began.wait(20) and not stopped.is_set()
            assert stopped.wait(20)
        finally:
            server.should_exit = True
            serving.join()
