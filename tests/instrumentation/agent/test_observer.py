"""What the observer sees inside a tool call, and what it leaves alone."""

import asyncio
import importlib
import io
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder_client.resources import file_hashes
from flight_recorder_proto.record_pb2 import KIND_OUTCOME, Access
from tests.support.work_tree import PLAN, git, sha256_of

PAGE = sha256_of("CANARY-page\nmore\n")


def as_tool(name, function, effect=None):
    return fr.tool(function, name=name, effect=effect)()


def accesses(recording, field):
    kinds = [KIND_OUTCOME] if field == "writes" else range(64)
    return [a for fact in recording.facts if fact.record.kind in kinds for a in getattr(fact.record, field)]


def by_descriptor():
    folder = os.open("docs", os.O_RDONLY)
    os.close(os.open("plan.md", os.O_RDONLY, dir_fd=folder))
    os.close(folder)


def in_thread():
    thread = threading.Thread(target=Path("docs/plan.md").read_bytes)
    thread.start()
    thread.join()


def in_pool():
    with ThreadPoolExecutor() as pool:
        pool.submit(Path("docs/plan.md").read_bytes).result()


def through_link():
    Path("../link").read_text()


@pytest.mark.parametrize(
    "read",
    [
        Path("docs/plan.md").read_text,
        lambda: io.FileIO(b"docs/../docs/plan.md").close(),
        by_descriptor,
        in_thread,
        in_pool,
        through_link,
    ],
)
def test_a_file_opened_by_any_route_is_one_entry(recording, work, read):
    (work.parent / "link").symlink_to(work / "docs/plan.md")
    as_tool("read_it", read)
    Path("later.md").read_text()
    [entry] = recording.reads
    assert entry[:6] == ("docs/plan.md", str(work / ".git"), sha256_of(PLAN), (), "observed", False)


def test_each_version_has_its_commit_and_says_whether_it_differed(recording, work):
    read = fr.tool(Path("docs/plan.md").read_text, name="read")
    first = git(work, "rev-parse", "HEAD")
    read()
    Path("docs/plan.md").write_text(PLAN.upper())
    read()
    git(work, "commit", "-qam", "Shout")
    read()
    assert [(a.commit, a.work_tree, f"sha256:{a.sha256.hex()}") for a in accesses(recording, "reads")] == [
        (first, Access.WORK_TREE_CLEAN, sha256_of(PLAN)),
        (first, Access.WORK_TREE_MODIFIED, sha256_of(PLAN.upper())),
        (git(work, "rev-parse", "HEAD"), Access.WORK_TREE_CLEAN, sha256_of(PLAN.upper())),
    ]


def test_repeated_reads_are_aggregated_with_the_first_time(recording):
    read = fr.tool(Path("docs/plan.md").read_text, name="read")
    read()
    after_first = time.time_ns()
    for _ in range(999):
        read()
    reads = accesses(recording, "reads")
    assert sum(access.count or 1 for access in reads) == 1000 > 10 * len(reads)
    assert min(access.time_unix_nano for access in reads) < after_first


@pytest.mark.parametrize(
    ("arguments", "ranges"),
    [
        ({"start_line": 2, "end_line": 3}, ((2, 3),)),
        ({"offset": 2, "limit": 2}, ((2, 3),)),
        ({"view_range": [2, -1]}, ((2, None),)),
        ({"offset": 0, "length": 8}, ((0, 8),)),
        ({"offset": 0}, ()),
    ],
)
def test_arguments_give_ranges_to_the_file_they_name(recording, arguments, ranges):
    @fr.tool
    def read_file(path, **options):
        return Path("docs", path).read_text() + Path("later.md").read_text()

    read_file("plan.md", **arguments)
    assert {entry.path: entry.ranges for entry in recording.reads} == {"docs/plan.md": ranges, "later.md": ()}


def test_a_huge_file_is_not_hashed_and_says_so(recording):
    with open("huge.bin", "wb") as file:
        file.truncate(file_hashes.MAX_HASHED_BYTES + 1)
    as_tool("read", lambda: open("huge.bin").close())
    assert [(a.sha256, a.unhashed) for a in accesses(recording, "reads")] == [(b"", "larger than 64 MiB")]


def test_imports_logging_temporary_files_and_devices_are_left_alone(recording, work, monkeypatch):
    """With the recorder down, so that taking any of it for a write would raise."""
    (work / "lazy_module.py").write_text("DATA = open('later.md').read()")
    monkeypatch.syspath_prepend(work)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    os.mkfifo("pipe")
    handler = logging.FileHandler("tool.log", delay=True)

    def look():
        importlib.import_module("lazy_module")
        handler.handle(logging.makeLogRecord({"msg": "hello"}))
        with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryDirectory() as folder:
            Path(file.name).write_text("x")
            shutil.copy(file.name, f"{folder}/copy")
            os.rename(f"{folder}/copy", f"{folder}/moved")
            Path(folder, "moved").read_text()
        Path(os.devnull).write_text("x")
        Path(pytest.__file__).read_text()
        os.close(os.open("pipe", os.O_RDWR))
        with pytest.raises(FileNotFoundError):
            Path("absent").read_text()
        return Path("docs/plan.md").read_text()

    recording.available = False
    assert as_tool("read_plan", look) == PLAN
    recording.available = True
    handler.close()
    del sys.modules["lazy_module"]
    assert (recording.read_paths, recording.writes, recording.intents) == ({"docs/plan.md"}, [], [])
    assert Path("tool.log").read_text() == "hello\n"


def test_writes_removals_and_renames_have_their_resulting_hashes(recording):
    def tidy():
        Path("new.md").write_text("new")
        Path("scratch").write_text("gone again")
        os.remove("scratch")
        os.rename("later.md", "sooner.md")
        shutil.rmtree("docs")
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
            file.write("atomic")
        os.replace(file.name, "atomic.md")
        with pytest.raises(FileNotFoundError):
            Path("no/folder").write_text("x")

    as_tool("tidy", tidy)
    found = {a.path: (a.change, a.renamed_from) for a in accesses(recording, "writes")}
    assert found == {
        "new.md": (Access.CHANGE_WRITE, ""),
        "later.md": (Access.CHANGE_REMOVE, ""),
        "sooner.md": (Access.CHANGE_RENAME, "later.md"),
        "docs/plan.md": (Access.CHANGE_REMOVE, ""),
        "atomic.md": (Access.CHANGE_WRITE, ""),
    }
    hashes = {entry.path: entry.sha256 for entry in recording.writes}
    assert (hashes["new.md"], hashes["atomic.md"]) == (sha256_of("new"), sha256_of("atomic"))


def test_odd_file_names_are_recorded(recording):
    names = ["a b/é.md", os.fsdecode(b"\xff.md"), "icon@2x.png"]
    os.mkdir("a b")
    as_tool("save", lambda: [Path(name).write_text("x") for name in names])
    assert recording.written_paths == {"a b/é.md", "\\udcff.md", "icon@2x.png"}


def with_urllib(url):
    try:
        with urllib.request.urlopen(url) as response:
            return response.readline() + response.read()
    except urllib.error.HTTPError as error:
        return error.read()


async def with_aiohttp(url):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.read()


async def with_async_httpx(url):
    import httpx

    async with httpx.AsyncClient(follow_redirects=True, verify=False) as client:
        return (await client.get(url)).content


CLIENTS = {
    "urllib": with_urllib,
    "requests": lambda url: importlib.import_module("requests").get(url).content,
    "httpx": lambda url: (
        importlib.import_module("httpx").get(url, follow_redirects=True, verify=False).content
    ),
    "httpx2": lambda url: (
        importlib.import_module("httpx2").get(url, follow_redirects=True, verify=False).content
    ),
    "async httpx": lambda url: asyncio.run(with_async_httpx(url)),
    "aiohttp": lambda url: asyncio.run(with_aiohttp(url)),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_fetched_urls_are_external_reads_with_their_hashes(recording, site, client):
    fetch = fr.tool(CLIENTS[client], name="fetch")
    CLIENTS[client](f"{site}/outside-any-tool")
    for path in ("/post?token=CANARY-token", "/moved", "/missing"):
        assert fetch(site + path) == b"CANARY-page\nmore\n"
    assert {(entry.path.removeprefix(site), entry.sha256, entry.external) for entry in recording.reads} == {
        ("/post?token=REDACTED", PAGE, True),
        ("/moved", PAGE, True),
        ("/page", PAGE, True),
        ("/missing", "", True),
    }
    assert not any(b"CANARY" in fact.SerializeToString() for fact in recording.facts)


@pytest.mark.parametrize(
    "start",
    [
        lambda command: subprocess.run(command, shell=True, check=False),
        lambda command: subprocess.run(["bash", "-c", command], env={"PATH": os.environ["PATH"]}),
        lambda command: os.system(command),
    ],
)
def test_a_shell_tool_gives_inferred_reads_and_writes_and_a_gap(recording, start):
    command = (
        'sed -n 2,3p docs/plan.md > part.md; rm later.md; printf %s "$FLIGHT_RECORDER_RUN" > run # CANARY'
    )
    with fr.run() as run:
        fr.tool(start, name="bash")(command)
    assert [(e.path, e.sha256, e.ranges, e.origin) for e in recording.reads] == [
        ("docs/plan.md", sha256_of(PLAN), ((2, 3),), "inferred")
    ]
    assert {entry.path: entry.sha256 for entry in recording.writes} == {
        "part.md": sha256_of("CANARY-file\nthree\n"),
        "later.md": "",
        "run": sha256_of(run.id),
    }
    assert recording.gaps == {"subprocess"}
    assert not any(b"CANARY" in fact.SerializeToString() for fact in recording.facts)


def test_an_async_subprocess_inherits_provenance_and_taint_but_no_token(recording, monkeypatch):
    monkeypatch.setenv("FLIGHT_RECORDER_TOKEN", "ours")

    @fr.tool
    async def run_command():
        child = await asyncio.create_subprocess_exec("/usr/bin/env", stdout=subprocess.PIPE, env={})
        return dict(line.split("=", 1) for line in (await child.communicate())[0].decode().splitlines())

    with fr.run(purpose="Tidy up") as run:
        fr.read("https://example.com/")
        seen = asyncio.run(run_command())
    inherited = [seen.get(f"FLIGHT_RECORDER_{name}") for name in ("RUN", "PURPOSE", "TAINT", "TOKEN")]
    assert inherited == [run.id, "Tidy up", "external", None]


def test_reads_reach_the_recorder_before_a_subprocess_starts(recording):
    def commit():
        Path("docs/plan.md").read_text()
        subprocess.run(["true"], check=True)
        return [read.path for fact in recording._facts.values() for read in fact.record.reads]

    assert as_tool("commit", commit) == ["docs/plan.md"]


def test_another_calls_write_is_not_put_down_to_a_subprocess(recording):
    def shell():
        subprocess.run(["true"], check=True)
        with fr.run(id="run_other"):
            as_tool("save", lambda: Path("theirs.md").write_text("x"))

    as_tool("shell", shell)
    assert [(entry.path, entry.run) for entry in recording.writes] == [("theirs.md", "run_other")]
