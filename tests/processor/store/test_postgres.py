"""What only a shared store has: its schema, its roles, its fence, and moving a log into it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import psycopg
import pytest

from flight_recorder_processor.base.errors import BadInput, DamagedLog, LogInUse, Unavailable
from flight_recorder_processor.base.times import DAY, parse_time
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.channel import serving_operations
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import Erasable
from tests.support.cli import cli
from tests.support.entries import fact_entry, span_entry
from tests.support.environment import free_port, wait_for
from tests.support.postgres import execute

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

_roles = count()


@pytest.fixture
def url(postgres):
    return postgres.new_database()


def node(folder, url, **options):
    return open_recorder(load_config(data=folder, store=url), **options)


def problems(folder, url):
    return cli("verify", "--data", folder, "--store", url, "--json").json["problems"]


def cut_connections(url):
    execute(url, f"SELECT pg_terminate_backend(pid) {OTHERS}")
    wait_for(lambda: not execute(url, f"SELECT pid {OTHERS}"), "the connections to end")


def test_nodes_that_start_together_share_one_schema_and_digest_key(tmp_path, url):
    def start(number):
        with node(tmp_path / f"node{number}", url) as recorder:
            return recorder.writer.log.origin, recorder.digest_key.id

    with ThreadPoolExecutor(4) as threads:
        origins, key_ids = zip(*threads.map(start, range(4)), strict=True)

    assert (len(set(origins)), len(set(key_ids))) == (4, 1)


def test_a_newer_or_foreign_schema_is_refused_untouched(data, postgres):
    newer, foreign = postgres.new_database(), postgres.new_database()
    assert cli("postgres", "setup", "--store", newer).code == 0
    execute(newer, "UPDATE store_format SET version = 99")
    execute(foreign, "CREATE SCHEMA flight_recorder CREATE TABLE invoices (id int)")

    for url, message in ((newer, "store format 99"), (foreign, "not a Flight Recorder store")):
        with pytest.raises(BadInput, match=message), node(data, url):
            pass
    assert execute(newer, "SELECT * FROM logs") == []
    assert execute(foreign, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema") == [
        ("invoices",)
    ]


@pytest.mark.parametrize(("password", "code"), [("hunter2", 4), ("hunter2%zz", 2), ("hun@ter2/x", 2)])
def test_a_password_is_never_printed(data, password, code):
    result = cli("runs", "--data", data, "--store", f"postgresql://me:{password}@127.0.0.1:{free_port()}/db")

    assert result.code == code
    assert "ter2" not in result.stderr


def test_a_node_that_lost_its_connection_cannot_fork_its_log(data, tmp_path, url):
    with ExitStack() as stack:
        first = stack.enter_context(node(data, url))
        first.writer.append([span_entry(0)])
        twin = shutil.copytree(data, tmp_path / "twin")
        with pytest.raises(LogInUse, match="Another process is writing the log"), node(twin, url):
            pass

        cut_connections(url)
        with node(twin, url) as second:
            second.writer.append([span_entry(1)])
            for _ in range(2):
                with pytest.raises(Unavailable):
                    first.writer.append([span_entry(2, erasable=Erasable(query="q"))])

        receipts = first.writer.append([span_entry(1), span_entry(2)])
        assert [(receipt.seq, receipt.duplicate) for receipt in receipts] == [(2, True), (3, False)]
    assert problems(data, url) == []


def test_a_node_does_not_extend_a_database_that_went_back_in_time(data, url):
    with node(data, url) as recorder:
        recorder.writer.append([span_entry(0)])
        recorder.writer.checkpoint()
        execute(url, "DELETE FROM blocks WHERE first_seq = 1; DELETE FROM checkpoints WHERE size = 2")
        cut_connections(url)

        with pytest.raises(Unavailable):
            recorder.writer.append([span_entry(1)])
        with pytest.raises(DamagedLog, match="holds 1 records, but 2 were signed"):
            recorder.writer.append([span_entry(1)])


def test_a_dedupe_key_holds_across_nodes_that_race(tmp_path, url):
    with node(tmp_path / "a", url) as a, node(tmp_path / "b", url) as b, ThreadPoolExecutor(2) as threads:

        def send(recorder):
            return [recorder.writer.append([fact_entry(n, claim=b"%d" % n)])[0] for n in range(25)]

        for one, other in zip(*threads.map(send, (a, b)), strict=True):
            assert one[:3] == other[:3] and one.duplicate != other.duplicate
    assert problems(tmp_path / "a", url) == []


def test_verify_notices_a_log_that_vanished(tmp_path, url):
    with node(tmp_path / "a", url), node(tmp_path / "b", url) as b:
        gone = b.writer.log
    shutil.rmtree(tmp_path / "b")
    assert problems(tmp_path / "a", url) == []

    for table in ("blocks", "checkpoints", "segments", "postings"):
        execute(url, f"DELETE FROM {table} WHERE log = %s", [gone.id])
    execute(url, "DELETE FROM logs WHERE id = %s", [gone.id])

    assert gone.origin in str(problems(tmp_path / "a", url))


def test_the_recorders_role_can_forget_but_only_the_pruners_can_prune(data, url):
    names = [f"{role}_{next(_roles)}" for role in ("recorder", "pruner")]
    for name in names:
        execute(url, f"CREATE ROLE {name} LOGIN")
    assert (
        cli("postgres", "setup", "--store", url, "--recorder-role", names[0], "--pruner-role", names[1]).code
        == 0
    )
    recorder_url, pruner_url = (url.replace("admin@", f"{name}@") for name in names)
    day = parse_time("2026-01-01", 0)
    for number in range(2):
        with node(data, recorder_url, clock=lambda now=day + number * DAY: now) as recorder:
            recorder.writer.append([fact_entry(number, erasable=Erasable(query="q"))])
            assert recorder.store.weaknesses() == []

    for statement in (
        "UPDATE blocks SET pruned = 1",
        "DELETE FROM blocks",
        "TRUNCATE blocks",
        "DELETE FROM logs",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute(recorder_url, statement)
    assert cli("forget", "--run", "run_a", "--yes", "--data", data, "--store", recorder_url).code == 0
    assert execute(url, "SELECT * FROM erasable") == []
    prune = ["prune", "--before", "2026-01-02", "--yes", "--data", data, "--store"]
    refused = cli(*prune, recorder_url)
    assert refused.code == 4 and "pruner's role" in refused.stderr
    assert problems(data, recorder_url) == []
    pruned = cli(*prune, pruner_url)
    assert pruned.code == 0 and "`blocks`, `claims` and `postings`, until" in pruned.stdout
    assert execute(url, "SELECT first_seq FROM blocks WHERE pruned = 1") == [(1,)]
    assert problems(data, recorder_url) == []


@pytest.mark.parametrize(
    "command", ["verify", "reindex", "token create x --role read", "forget --run run_a --yes"]
)
def test_a_local_log_is_not_taken_for_a_node_of_the_store(data, tmp_path, url, command):
    with node(tmp_path / "a", url), open_recorder(load_config(data=data)) as local:
        with serving_operations(local, {"pid": 1}, {}):
            result = cli(*command.split(), "--data", data, "--store", url)

        assert result.code == 2 and "holds a SQLite log" in result.stderr
        assert local.writer.size == 1 and not (data / "last-verification.json").exists()


def test_a_folder_becomes_a_node_only_when_it_adds_something_and_is_told(tmp_path, url):
    with node(tmp_path / "a", url):
        pass
    (tmp_path / "laptop").mkdir()
    elsewhere = ["--data", tmp_path / "laptop", "--store", url]

    for command in ("reindex", "key --rotate", "prune --before 2026-01-01 --yes", "forget --run r --yes"):
        result = cli(*command.split(), *elsewhere)
        assert result.code == 4 and "Run this on a node" in result.stderr
    assert cli("verify", *elsewhere).code == 0
    assert execute(url, "SELECT count(*) FROM logs") == [(1,)]

    assert "is now a node" in cli("token", "create", "x", "--role", "read", *elsewhere).stderr
    assert cli("token", "revoke", "x", *elsewhere).code == 0


def test_a_plan_made_for_a_small_table_still_uses_its_key(data, url):
    with node(data, url) as recorder:
        execute(url, "ANALYZE")
        for lookup in ("postings WHERE term = 'x'", "blocks WHERE log = 1 ORDER BY first_seq DESC LIMIT 1"):
            plan = str(recorder.store.index.database.query(f"EXPLAIN SELECT * FROM {lookup}"))
            assert "Index Scan" in plan and "Sort" not in plan


def test_an_outage_is_named_without_waiting_for_the_pool(data, postgres, url):
    allow = f"ALTER DATABASE {url.rpartition('/')[2]} ALLOW_CONNECTIONS"
    with open_store(load_config(data=data, store=url), create=True) as store:
        assert store.records.logs() == []
        with psycopg.connect(url, autocommit=True) as last:
            execute(postgres.url(), f"{allow} false")
            while last.execute(f"SELECT pg_terminate_backend(pid, 60000) {OTHERS}").fetchall():
                pass

        for _ in range(3):
            # A wait for the pool ends in "down or busy".
            with pytest.raises(Unavailable, match="not currently accepting connections"):
                store.records.logs()
        execute(postgres.url(), f"{allow} true")

        assert store.records.logs() == []


def test_a_sqlite_log_moves_in_with_the_same_hashes_and_goes_on(data, url):
    entries = [*map(span_entry, range(200)), fact_entry(0, erasable=Erasable(query="kept"), claim=b"key")]
    with open_recorder(load_config(data=data)) as recorder:
        receipts = recorder.writer.append(entries)
        key_id = recorder.digest_key.id
    exported = cli("export", "--data", data, "--format", "jsonl").stdout

    assert cli("postgres", "move", "--data", data, "--store", url, "--json").json["records"] == 202

    assert cli("export", "--data", data, "--store", url, "--format", "jsonl").stdout == exported
    with node(data, url) as recorder:
        assert recorder.writer.append(entries) == [receipt._replace(duplicate=True) for receipt in receipts]
        assert recorder.writer.append([span_entry(200)])[0].seq == 202
        snapshot = Snapshot(recorder.store)
        assert [value.query for value in snapshot.erasable(snapshot.scan(recorder.writer.log)).values()] == [
            "kept"
        ]
        assert recorder.digest_key.id == key_id
    assert problems(data, url) == []
    with pytest.raises(DamagedLog), open_recorder(load_config(data=data)):
        pass
    assert "was moved to PostgreSQL" in cli("runs", "--data", data).stderr

    # As if the first try had ended just after the rename.
    (data / "erasable.db").write_text("kept")
    assert "moved already" in cli("postgres", "move", "--data", data, "--store", url).stderr
    assert not (data / "erasable.db").exists()


def test_a_log_is_not_moved_among_others_with_another_digest_key(data, tmp_path, url):
    with node(tmp_path / "other", url), open_recorder(load_config(data=data)):
        pass

    result = cli("postgres", "move", "--data", data, "--store", url)

    assert result.code == 2 and "another digest key" in result.stderr
    assert cli("verify", "--data", data).code == 0


def test_a_store_of_the_first_release_works_without_a_spare_table_until_its_owner_adds_it(data, url):
    role = f"recorder_{next(_roles)}"
    execute(url, f"CREATE ROLE {role} LOGIN")
    assert cli("postgres", "setup", "--store", url, "--recorder-role", role).code == 0
    execute(url, "DROP TABLE erasable_spare")

    with node(data, url.replace("admin@", f"{role}@")) as recorder:
        erasable, log = recorder.store.erasable, recorder.writer.log
        recorder.writer.append([fact_entry(0, erasable=Erasable(query="q"))])
        erasable.scrub()
        assert "postgres setup" in recorder.store.weaknesses()[0]

        assert cli("postgres", "setup", "--store", url).code == 0
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE flight_recorder.erasable")
            recorder.writer.append([fact_entry(1, erasable=Erasable(query="q"))])
        erasable.scrub()
        assert ([seq for seq, _ in erasable.scan(log)], recorder.store.weaknesses()) == ([1, 2], [])
