"""`flight-recorder run` with agents that are not written in Python."""

import json
import os
import pty
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support.cli import cli
from tests.support.environment import BIN, clean_environment, require_program, wait_for
from tests.support.seccomp import unprivileged
from tests.support.server import Server
from tests.support.work_tree import PLAN, git, make_work_tree, sha256_of

NODE_AGENT = """
const fs = require('fs'), {execSync} = require('child_process')
fs.writeFileSync('notes.md', fs.readFileSync('docs/plan.md') + fs.readFileSync('../outside.md'))
execSync('cat later.md; git add notes.md; git -c user.name=t -c user.email=t@t.test commit -qm Notes')
execSync('python ../inner.py')
console.log(process.env.FLIGHT_RECORDER_RUN, process.pid)
process.exit(7)
"""
PYTHON_AGENT = """
import flight_recorder as fr
@fr.tool
def write_file(path): open(path, "w").write("from Python")
with fr.run(principal="inner"): write_file("inner.md")
"""


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("programs") / "data") as server:
        yield server


def wrapped(server, work, watch, *command):
    environment = clean_environment(
        FLIGHT_RECORDER_SPOOL=work.parent / "spool", FLIGHT_RECORDER_INTENT_TIMEOUT=30, HOME=work.parent
    )
    wrapper = [BIN / "flight-recorder", "run", "--data", server.data, "--watch", watch, "--"]
    return {"args": unprivileged(*wrapper, *command), "cwd": work, "env": environment, "text": True}


def records_of(server, run):
    exported = cli("export", "--format", "jsonl", "--data", server.data).stdout
    return [record for record in map(json.loads, exported.splitlines()) if record.get("run") == run]


@pytest.fixture(scope="module", params=["tree", "process"])
def node(request, shared_server, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param).resolve()
    work = make_work_tree(root / "work")
    for name, text in (("agent.js", NODE_AGENT), ("inner.py", PYTHON_AGENT), ("outside.md", "outside\n")):
        (root / name).write_text(text)
    assert cli("git", "install", cwd=work).code == 0
    command = wrapped(shared_server, work, request.param, require_program("node"), "../agent.js")
    with subprocess.Popen(**command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        said, warnings = process.communicate()
    assert process.returncode == 7, warnings
    run, pid = said.split()
    return SimpleNamespace(
        mode=request.param,
        work=work,
        run=run,
        is_same_pid=int(pid) == process.pid,
        warnings=warnings,
        records=records_of(shared_server, run),
        ask=lambda *question: cli(*question, "--data", shared_server.data, "--json", cwd=work).json,
    )


def test_a_node_agent_is_one_run_with_its_reads_and_writes(node):
    manifest = node.ask("manifest", node.run)
    reads = {entry["path"]: entry for entry in manifest["entries"]}

    assert reads["docs/plan.md"]["sha256"] == sha256_of(PLAN)
    assert reads["later.md"]["origin"] == {"tree": "inferred", "process": "observed"}[node.mode]
    assert (str(node.work.parent / "outside.md") in reads) == (node.mode == "process")
    assert not [path for path in reads if path.startswith("tcp:")]
    assert [run["run"] for run in node.ask("explain", "notes.md")["runs"]] == [node.run]
    assert any(record.get("ends_run") for record in node.records)
    assert node.warnings == ""


def test_its_manifest_does_not_claim_to_know_what_a_model_was_sent(node):
    manifest = node.ask("manifest", node.run)
    others = {gap["scope"] for gap in manifest["gaps"] if "sent to a model" not in gap["detail"]}

    assert not manifest["complete"]
    assert any("sent to a model" in gap["detail"] for gap in manifest["gaps"])
    assert others <= {"tree": {"outside", "repository"}, "process": set()}[node.mode]


def test_its_commit_joins_the_run_with_the_reads_before_it(node):
    (explained,) = node.ask("explain", git(node.work, "rev-parse", "HEAD"))["runs"]

    assert explained["run"] == node.run
    assert {"docs/plan.md", "later.md"} <= {entry["path"] for entry in explained["manifest"]["entries"]}


def test_a_python_agent_under_it_keeps_its_own_run(node):
    (explained,) = node.ask("explain", "inner.md")["runs"]
    assert explained["run"] != node.run


def test_by_default_run_becomes_the_program_and_under_process_each_file_has_a_receipt(node):
    outcomes = [record for record in node.records if record["kind"] == "outcome"]
    (notes,) = [record for record in outcomes if "notes.md" in str(record.get("writes"))]

    assert node.is_same_pid == (node.mode == "tree")
    assert bool(notes.get("no_intent")) == (node.mode == "tree")
    assert all(record.get("writes") for record in outcomes if record.get("no_intent"))


def test_without_a_receipt_a_change_in_the_work_tree_fails_and_the_file_is_intact(data, tmp_path):
    work = make_work_tree(tmp_path / "work")
    attempts = ["echo x > later.md", "sed -i s/r/R/ later.md", "rm later.md", "mv docs moved", "echo x > new"]
    attempts += ["echo again >> announced", "echo x > ../elsewhere", "cat later.md > /dev/null"]
    script = "until echo first > announced; do :; done; echo ready; read go;"
    script += "".join(f"({attempt}) 2>/dev/null && echo yes || echo no;" for attempt in attempts)
    with Server(data) as server:
        command = wrapped(server, work, "process", "sh", "-c", script)
        command["env"]["FLIGHT_RECORDER_INTENT_TIMEOUT"] = "0.5"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(**command, **pipes)
        assert process.stdout.readline() == "ready\n"
        server.kill()
        said, warnings = process.communicate("go\n")

    assert said.split() == ["no"] * 5 + ["yes"] * 3
    assert "sh may not change files" in warnings
    assert git(work, "status", "--short") == "?? announced"


def test_under_process_signals_and_the_terminal_are_the_programs_and_it_is_recorded_as_it_goes(
    shared_server, tmp_path
):
    work = make_work_tree(tmp_path / "work")
    script = (
        "trap 'echo interrupted' INT; trap 'echo passed on' USR1; [ -t 0 ] && echo $FLIGHT_RECORDER_RUN;"
        "exec 3>log; echo one >&3; echo ready; until [ $line ]; do read line; done; echo two >&3;"
        "kill -STOP $$; echo continued; read never"
    )
    terminal, theirs = pty.openpty()
    command = wrapped(shared_server, work, "process", "sh", "-c", script)
    command["args"] = [require_program("setsid"), "--ctty", *command["args"]]
    with subprocess.Popen(**command, stdin=theirs, stdout=subprocess.PIPE) as process:
        run = process.stdout.readline().strip()
        assert process.stdout.readline() == "ready\n"
        wait_for(lambda: sha256_of("one\n") in str(records_of(shared_server, run)), "the first version")
        os.write(terminal, b"\x03")
        assert process.stdout.readline() == "interrupted\n"
        process.send_signal(signal.SIGUSR1)
        os.write(terminal, b"\n")
        assert process.stdout.readline() == "passed on\n"
        os.write(terminal, b"go\n")
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        assert process.stdout.readline() == "continued\n"
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    os.close(terminal)
    os.close(theirs)

    records = records_of(shared_server, run)
    assert sha256_of("one\ntwo\n") in str(records)
    assert any(record.get("ends_run") for record in records)


def test_under_process_a_signal_to_the_group_arrives_once(shared_server, tmp_path):
    """Real-time signals are queued, so they can be counted."""
    counter = (
        "from signal import *; pthread_sigmask(SIG_BLOCK, [SIGRTMIN, SIGRTMAX])\n"
        "while print(len(list(iter(lambda: sigtimedwait([SIGRTMIN], 0), None))), flush=True) is None:\n"
        "    sigwait([SIGRTMAX])"
    )
    work = make_work_tree(tmp_path / "work")
    command = wrapped(
        shared_server, work, "process", "sh", "-c", 'exec "$0" -S -c "$1"', sys.executable, counter
    )
    with subprocess.Popen(**command, stdout=subprocess.PIPE, process_group=0) as process:
        counts = [process.stdout.readline()]
        for send in (os.killpg, os.kill, os.killpg):
            send(process.pid, signal.SIGRTMIN)
            process.send_signal(signal.SIGRTMAX)
            counts.append(process.stdout.readline())
        process.terminate()
    assert list(map(int, counts)) == [0, 1, 1, 1]
