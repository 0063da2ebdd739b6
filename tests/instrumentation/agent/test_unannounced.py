"""What a program does outside any tool call, and outside any run under `flight-recorder run`."""

import asyncio
import os
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

import flight_recorder as fr
from tests.support.cli import cli
from tests.support.environment import BIN, free_port

COMMIT = "git add -A && git -c user.name=tester -c user.email=tester@example.com commit -qm Summary"


def under_run(agents, source, **variables):
    command = [BIN / "flight-recorder", "run", "--", sys.executable, "-c", source]
    environment = agents.environment(**variables)
    done = subprocess.run(command, cwd=agents.work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def writer_of(agents, target):
    [run] = agents.ask("explain", target)["runs"]
    return run


def test_writes_subprocesses_and_commits_belong_to_a_run_that_is_no_parent(agents, tmp_path):
    assert cli("git", "install", "--repo", agents.work).code == 0
    source = f"""
import subprocess, sys, flight_recorder as fr
from pathlib import Path
Path("own.md").write_text("Written by the program itself, {tmp_path.name}.")
Path({str(tmp_path / "elsewhere.log")!r}).write_text("Not in the work tree.")
subprocess.run("cat docs/plan.md later.md > both.md && {COMMIT}", shell=True, check=True)
with fr.run(id="run_its_own"), fr.intent("deploy"):
    pass
child = "import flight_recorder as fr\\nwith fr.run() as run, fr.intent('deploy'): print(run.id)"
subprocess.run([sys.executable, "-c", child], check=True)
"""
    done = under_run(agents, source, FLIGHT_RECORDER_INTENT_TIMEOUT=30)

    assert done.stderr == ""
    process = writer_of(agents, "own.md")["run"]
    assert {run["run"] for run in agents.ask("explain", "HEAD")["runs"]} == {process}
    assert {"docs/plan.md", "later.md"} <= agents.paths(process)
    written = {write["path"] for record in agents.records(process) for write in record.get("writes", [])}
    assert written == {"own.md", "both.md"}
    assert "no request to a model was seen" in str(agents.ask("manifest", process)["gaps"])
    for own in ("run_its_own", done.stdout.strip()):
        assert own != process and agents.records(own)
        assert not any(record.get("parent_run") for record in agents.records(own))


def test_nothing_in_the_process_run_is_refused_once_the_recorder_is_gone(agents):
    assert cli("git", "install", "--repo", agents.work).code == 0
    source = f"""
import os, subprocess
os.environ["FLIGHT_RECORDER_URL"] = "http://127.0.0.1:{free_port()}"
open("own.md", "w").write("Written with the recorder down.")
subprocess.run({COMMIT!r}, shell=True, check=True)
"""
    under_run(agents, source)
    agents.run("flush")

    assert len(agents.ask("explain", "HEAD")["runs"]) == 1


def test_a_program_that_recorded_nothing_says_so(agents):
    done = under_run(agents, "open('later.md').read()")

    assert "nothing was recorded" in done.stderr and "fr.run" in done.stderr


def by_subprocess(command):
    subprocess.run(command, shell=True, check=True)


def by_event_loop(command):
    async def start():
        await (await asyncio.create_subprocess_shell(command)).wait()

    asyncio.run(start())


def by_system(command):
    os.system(command)


def by_spawn(command):
    os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ), 0)


@pytest.mark.parametrize("start", [by_subprocess, by_event_loop, by_system, by_spawn])
def test_a_run_s_own_code_starts_no_process_unwatched(recording, start):
    with fr.run():
        start("cat docs/plan.md > copy.md")

    assert [read.path for read in recording.reads] == ["docs/plan.md"]
    assert [write.path for write in recording.writes] == ["copy.md"]


def test_a_run_s_own_writes_are_recorded_as_they_ended_up(recording):
    with fr.run():
        with open("slow.md", "w") as slow:
            print("first", file=slow, flush=True)
            Path("quick.md").write_text("quick")
            with fr.intent("deploy"):
                pass
            print("second", file=slow)
        os.replace("later.md", "moved.md")

    last = {write.path: write for write in recording.writes}
    assert last.keys() == {"slow.md", "quick.md", "later.md", "moved.md"}
    assert last["slow.md"].sha256 == "sha256:" + sha256(b"first\nsecond\n").hexdigest()


def test_outside_flight_recorder_run_work_in_no_run_is_not_recorded(recording):
    Path("own.md").write_text("text")
    by_subprocess("cat docs/plan.md > copy.md")

    assert recording.reads == recording.writes == []
