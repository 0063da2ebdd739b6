"""SQLite databases that a tool opens."""

import hashlib
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import flight_recorder as fr

COUNT, INSERT = "select count(*) from t", "insert into t values ('CANARY')"


def execute(name, statement, **options):
    with closing(sqlite3.connect(name, isolation_level=None, **options)) as database:
        return database.execute(statement).fetchall()


def hash_of(name):
    return f"sha256:{hashlib.sha256(Path(name).read_bytes()).hexdigest()}"


@pytest.fixture(params=["delete", "wal"])
def shop(work, request):
    execute("my shop.db", f"pragma journal_mode={request.param}")
    execute("my shop.db", "create table t(a)")
    return "my shop.db"


@pytest.mark.parametrize("tool", ["get_orders", "run_sql"])
def test_a_query_is_a_read_of_the_file_by_any_name(recording, work, shop, tool):
    query = fr.tool(lambda name, **options: execute(name, COUNT, **options), name=tool)
    uri = (work / shop).as_uri()
    for name in (shop, Path(shop), shop.encode()):
        query(name)
    for name in ("file:my%20shop.db?mode=ro", f"{uri}#part", uri.replace("//", "//localhost", 1)):
        query(name, uri=True)
    reads = [read for fact in recording.facts for read in fact.record.reads if read.repo]
    assert {(read.path, f"sha256:{read.sha256.hex()}") for read in reads} == {(shop, hash_of(shop))}
    assert sum(read.count or 1 for read in reads) == 6
    assert (recording.writes, recording.gaps) == ([], set())


def test_a_change_is_an_inferred_write_that_keeps_what_was_there(recording, shop):
    before = hash_of(shop)
    fr.tool(lambda: execute(shop, INSERT), name="add_order")()
    [write] = [write for fact in recording.facts for write in fact.record.writes]
    assert [(e.path, e.sha256, e.origin) for e in recording.writes] == [(shop, hash_of(shop), "inferred")]
    assert (f"sha256:{write.kept_sha256.hex()}", recording.gaps) == (before, set())


def test_a_new_database_is_written_and_not_read(recording):
    fr.tool(lambda: execute("new.db", "create table t(a)"), name="set_up")()
    assert (recording.read_paths, recording.written_paths) == (set(), {"new.db"})


def test_a_change_during_a_read_only_call_is_a_gap(recording, shop):
    fr.tool(lambda: execute(shop, INSERT), name="get_order")()
    assert (recording.read_paths, recording.writes, recording.gaps) == ({shop}, [], {"unobserved"})


def test_a_file_whose_log_holds_changes_has_no_hash(recording):
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as held:
        held.executescript("pragma journal_mode=wal; create table t(a)")
        fr.tool(lambda: execute("shop.db", COUNT), name="count_orders", effect="read")()
        assert (recording.writes, recording.gaps) == ([], set())
        fr.tool(lambda: execute("shop.db", INSERT), name="add_order")()
    assert [(entry.path, entry.sha256) for entry in recording.reads + recording.writes] == [
        ("shop.db", "")
    ] * 2


def test_databases_in_memory_and_temporary_ones_are_left_alone(recording):
    Path("shared").write_text("only its name is the same")

    @fr.tool
    def get_sum():
        for name in (":memory:", b":memory:", "", "file::memory:?cache=shared", "file:shared?mode=memory"):
            execute(name, "create table t(a)", uri=True)
        with tempfile.TemporaryDirectory() as folder:
            execute(f"{folder}/scratch.db", "create table t(a)")
            return execute(f"{folder}/scratch.db", COUNT)

    assert get_sum() == [(0,)]
    assert (recording.read_paths, recording.writes, recording.gaps) == ({"tool://get_sum"}, [], set())


def test_a_kept_connection_is_a_gap_in_later_runs_until_it_is_closed(recording, shop):
    pool = []

    @fr.tool
    def get_pooled():
        pool[:] = pool or [sqlite3.connect(shop)]

    for name in ("first", "second", "third"):
        with fr.run(id=name):
            get_pooled()
        if name == "second":
            pool[0].close()
    assert [entry.run for entry in recording.reads if "://" not in entry.path] == ["first"]
    assert [fact.record.run for fact in recording.facts if fact.record.gaps] == ["second"]


def test_a_kept_connection_is_a_gap_also_in_a_call_that_opens_another_database(recording, shop):
    pool = []

    @fr.tool
    def add_order():
        pool[:] = pool or [sqlite3.connect(shop, isolation_level=None)]
        pool[0].execute(INSERT)
        execute("other.db", "select 1")

    for name in ("first", "second"):
        with fr.run(id=name):
            add_order()
    pool[0].close()
    assert [fact.record.run for fact in recording.facts if fact.record.gaps] == ["second"]


def test_the_applications_own_connection_is_not_one_that_the_tool_kept(recording, shop):
    get_count = fr.tool(lambda is_asked: is_asked and execute(shop, COUNT), name="get_count")
    with closing(sqlite3.connect(shop)):
        get_count(True)
        get_count(False)
    assert recording.gaps == set()


def test_a_checkpoint_of_earlier_changes_is_no_write(recording):
    earlier = sqlite3.connect("shop.db", isolation_level=None)
    earlier.executescript("pragma journal_mode=wal; create table t(a)")
    fr.tool(lambda: (execute("shop.db", COUNT), earlier.close()), name="run_sql")()
    assert (recording.writes, recording.gaps) == ([], {"unobserved"})


def test_explain_and_impact_follow_a_database(agents):
    writer, reader = agents.run("database.py").stdout.split()
    assert [run["run"] for run in agents.ask("explain", "shop.db")["runs"]] == [writer]
    assert [run["run"] for run in agents.ask("impact", "shop.db")["runs"]] == [reader]
    explained = agents.ask("explain", "report.md")
    assert [run["run"] for run in explained["upstream"]] == [writer]
    assert explained["runs"][0]["manifest"]["complete"]
