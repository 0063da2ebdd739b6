"""What a long-lived or unusual agent must not notice, and what must not be mixed up or lost in one."""

import asyncio
import copy
import fcntl
import gc
import inspect
import os
import pickle
import queue
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from opentelemetry import baggage, context

import flight_recorder as fr
from flight_recorder_proto.record_pb2 import KIND_OUTCOME, KIND_RUN_END


@fr.tool
def read_file(path: str, limit: int = 0) -> str:
    """Reads a file."""
    return Path(path).read_text()


def test_a_tool_keeps_its_signature_and_can_be_pickled():
    assert str(inspect.signature(read_file)) == "(path: str, limit: int = 0) -> str"
    assert (read_file.__doc__, pickle.loads(pickle.dumps(read_file))) == ("Reads a file.", read_file)


def test_os_system_still_behaves_like_a_builtin(recording):
    class Shell:
        run = os.system

    assert (Shell().run("true"), pickle.loads(pickle.dumps(os.system))) == (0, os.system)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_patched_function_or_method_can_be_copied_and_is_still_observed(recording, site, clone):
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    opener.own_method = opener.open
    assert clone(os.open) is copy.copy(os.open) is os.open
    assert clone(threading.Thread.start) == threading.Thread.start
    fetch = clone(opener.open)
    assert fetch.__self__ is not opener
    assert fetch.__self__.own_method.__self__ is fetch.__self__
    fr.tool(lambda: fetch(f"{site}/page").close(), name="get_page")()
    assert recording.read_paths == {f"{site}/page"}


def succeeds_elsewhere(code):
    return subprocess.run([sys.executable, "-I", "-c", code], capture_output=True).returncode == 0


def descriptors_of(path):
    status, listed = os.stat(path), [f"/dev/fd/{name}" for name in os.listdir("/dev/fd")]
    return sum(os.path.exists(each) and os.path.samestat(os.stat(each), status) for each in listed)


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize(
    "act",
    [lambda: sqlite3.connect("state.db").close(), lambda: os.system("true"), lambda: fr.read("state.db")],
    ids=["connect", "subprocess", "declared"],
)
def test_hashing_a_database_leaves_its_transaction_locked(recording, journal, act):
    begin = "import sqlite3; sqlite3.connect('state.db', timeout=0).execute('begin immediate')"
    with closing(sqlite3.connect("state.db", isolation_level=None)) as database:
        database.executescript(f"pragma journal_mode={journal}; create table t(a); begin immediate")
        fr.tool(act, name="act")()
        assert not succeeds_elsewhere(begin)
    assert succeeds_elsewhere(begin)


def test_a_locked_file_is_hashed_keeps_its_lock_and_leaks_no_descriptors(recording):
    lock = "import fcntl; fcntl.lockf(open('later.md', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with open("later.md", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        for _ in range(3):
            print("more", file=file, flush=True)
            fr.read("later.md")
        assert (succeeds_elsewhere(lock), descriptors_of("later.md")) == (False, 2)
    assert len({entry.sha256 for entry in recording.reads}) == 3
    with closing(sqlite3.connect("state.db")) as database:
        database.execute("create table t(a)")
    fr.read("state.db")
    assert (descriptors_of("later.md"), descriptors_of("state.db")) == (0, 0)


@pytest.mark.parametrize(
    ("command", "name"),
    [(["/bin/sh", "-c", ":"], "sh"), (["KEY=canary", "true"], ""), ("echo a/canary", ""), ("a;canary", "")],
)
def test_a_gap_names_a_program_and_nothing_else_of_its_command(recording, command, name):
    with suppress(FileNotFoundError):
        fr.tool(subprocess.run)(command)
    assert [gap.detail for fact in recording.facts for gap in fact.record.gaps] == [name]


def test_static_and_class_methods_stay_what_they_are(recording):
    class Tools:
        @fr.tool
        @staticmethod
        def publish(text):
            return text

        @fr.tool
        @classmethod
        def announce(cls, text):
            return cls, text

    assert (Tools().publish("a"), Tools().announce("b")) == ("a", (Tools, "b"))
    assert recording.intents == ["publish", "announce"]
    with pytest.raises(TypeError, match="decorates a function"):
        fr.tool("publish")


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("shell", [False, True])
def test_starting_a_subprocess_does_not_block_the_event_loop(recording, monkeypatch, loop, shell):
    """The recorder takes the reads only once the loop has run something else."""
    asked, answer = threading.Event(), threading.Event()
    receive = recording._receive

    def hold_reads(body):
        if b"docs/plan.md" in body:
            asked.set()
            assert answer.wait(30)
        return receive(body)

    monkeypatch.setattr(recording, "_receive", hold_reads)

    @fr.tool
    async def run_command():
        command = "cat docs/plan.md > copy.md"
        start = asyncio.create_subprocess_shell if shell else asyncio.create_subprocess_exec
        await (await start(*([command] if shell else ["sh", "-c", command]))).wait()

    async def main():
        running = asyncio.create_task(run_command())
        await asyncio.to_thread(asked.wait)
        answer.set()
        await running

    pytest.importorskip(loop).run(main())
    [read] = [read for fact in recording.facts for read in fact.record.reads]
    assert (read.path, read.count) == ("docs/plan.md", 0)
    assert (recording.written_paths, recording.gaps) == ({"copy.md"}, {"subprocess"})


async def nothing():
    yield


@pytest.mark.parametrize("make", [lambda: (line for line in "ab"), nothing])
def test_a_returned_generator_that_is_never_started_ends_its_call(recording, make):
    with fr.run():
        fr.tool(lambda: make(), name="publish")()
    gc.collect()
    kinds = [fact.record.kind for fact in recording.facts]
    assert kinds[-2:] == [KIND_OUTCOME, KIND_RUN_END]


def test_a_worker_that_one_users_call_started_does_not_keep_that_user(recording):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: jobs.get()())

    def as_user(user, function):
        token = context.attach(baggage.set_baggage("user.id", user))
        try:
            function()
        finally:
            context.detach(token)

    as_user("usr_1", fr.tool(worker.start, name="get_worker"))
    jobs.put(lambda: as_user("usr_2", lambda: read_file("later.md")))
    worker.join()
    assert [
        f.record.provenance.on_behalf_of
        for f in recording.facts
        if any(read.path == "later.md" for read in f.record.reads)
    ] == ["usr_2"]


def test_a_read_by_a_thread_that_outlived_its_call_leaves_a_gap(recording):
    ended = threading.Event()
    thread = threading.Thread(target=lambda: (ended.wait(), Path("later.md").read_text()))
    with fr.run():
        fr.tool(thread.start, name="get_later")()
        assert recording.gaps == set()
        ended.set()
        thread.join()
    assert (recording.read_paths, recording.gaps) == ({"tool://get_later"}, {"unobserved"})


@pytest.mark.parametrize(
    "hit",
    [
        "canary@example.com",
        "12/05/1980",
        "98500.25",
        {"source": "def canary():\n    pass"},
        {"key": "the canary's own words " * 20},
    ],
)
def test_a_search_result_that_is_content_is_not_taken_for_a_name(recording, hit):
    fr.tool(lambda query: [hit], name="search_people")("who")
    assert recording.read_paths == {"retrieval://search_people"}
    assert [list(fact.record.retrieval.hits) for fact in recording.facts if fact.record.reads] == [[]]


@pytest.mark.parametrize(
    ("file", "is_name"),
    [("My notes.md", True), ("docs", True), ("Dear canary, hello.", False), ("Y2Fu/YXJ5", False)],
)
def test_an_argument_called_file_may_be_content(recording, file, is_name):
    fr.tool(lambda file: None, name="upload")(file)
    assert recording.read_paths == ({file} if is_name else set())
    assert any(file.encode() in fact.SerializeToString() for fact in recording.facts) == is_name


@pytest.mark.parametrize("tool", ["fetch_url", "open_url", "update_record"])
@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("example.com/a?q=canary", "https://example.com/a?q=REDACTED"),
        ("/users?name=canary#canary", "/users?name=REDACTED"),
        ("me:canary@example.com/a", "[masked:url_credentials]@example.com/a"),
        ("jdbc:mysql://me:canary@db/a?b=canary", "jdbc:mysql:/[masked:url_credentials]@db/a?b=REDACTED"),
        ("npm:left-pad@1.0", "npm:left-pad@1.0"),
        ("Why?.md", "Why?.md"),
    ],
)
def test_an_address_with_no_plain_scheme_is_masked_like_a_url(recording, tool, given, kept):
    fr.tool(lambda url: "done", name=tool)(given)
    assert recording.read_paths | recording.written_paths == {kept}
    assert not any(b"canary" in fact.SerializeToString() for fact in recording.facts)


def test_a_declared_jdbc_address_is_no_file_and_loses_its_password(recording):
    fr.read("jdbc:mysql://me:canary@db/a")
    assert [(e.path, e.repo) for e in recording.reads] == [("jdbc:mysql:/[masked:url_credentials]@db/a", "")]


@pytest.mark.parametrize("given", ["me:canary@db/orders", "example.com/a?q=canary", "/users?name=canary"])
def test_a_declared_address_is_masked_and_is_no_file_unless_one_is_there(recording, given):
    open("page?id=1", "w").close()
    fr.read("page?id=1")
    fr.read(given)
    fr.derivation(given, sources=[given])
    fr.forget(given)
    assert [entry.path for entry in recording.reads if entry.repo] == ["page?id=1"]
    assert len(recording.read_paths) == 2
    assert not any(b"canary" in fact.SerializeToString() for fact in recording.facts)


def test_the_subject_of_an_intent_loses_its_password(recording):
    with fr.intent("deploy", subject="me:canary@db/orders"):
        pass
    assert {fact.record.subject.path for fact in recording.facts} == {
        "",
        "[masked:url_credentials]@db/orders",
    }
