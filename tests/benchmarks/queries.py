"""The queries on a team's history, and on the same history once it is ten times as long.

BENCH_RUNS sets the first size, which is 10,000, and no less than 200.
"""

import multiprocessing
import os
import resource
import shutil
import socket
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch
from urllib.parse import quote

import msgspec

from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.provenance.answers import RecordedRepositories
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.provenance.questions import ExplainQuestion, FileState, Place
from flight_recorder_processor.sealing.cursor import save_sealed_until
from flight_recorder_processor.store.opening import open_store
from tests.benchmarks.report import duration, median_time, row, timed
from tests.benchmarks.subjects import FlightRecorder
from tests.support.environment import BIN
from tests.support.histories import REPO
from tests.support.team_history import MEMORY, POISON, POISONED_RUN, TeamHistory
from tests.support.work_tree import git

SMALL = max(int(os.environ.get("BENCH_RUNS", "10000")), 2 * POISONED_RUN)
LARGE = 10 * SMALL
RUNS_AT_A_TIME, ABANDONED_PAGES = 2000, 41

DATA, SAVED, UNSAVED = "team", "repo", "unsaved"
"""The last two are clones. In one of them the memory is in no commit."""

FILTERS = (
    *("taint=external", "taint=none", "taint=secret", "flag=incomplete", "flag=denied"),
    *("user=usr_0", "user=nobody", "principal=nobody", "owner=nobody", "since=7d"),
    *("search=task", "search=nothing", "search=zzz", "flag=incomplete&owner=nobody"),
)
EXPLAIN = "/api/v1/explain"
LEVEL, LINEAR = 2, 13


def measure(folder):
    tune_memory()
    history, small, large = TeamHistory(LARGE), folder / "small", folder / "large"
    large.mkdir()
    for clone in (large / SAVED, large / UNSAVED):
        git(folder, "init", "-q", clone)
        git(clone, "remote", "add", "origin", f"https://{REPO}")
    _grow(history, large, 2 * POISONED_RUN)
    _grow(history, large, SMALL)
    shutil.copytree(large, small)
    row("CPU to summarise a run", duration(_grow(history, large, LARGE) / (LARGE - SMALL)))
    with FlightRecorder(small / DATA) as shorter, FlightRecorder(large / DATA) as longer:
        _abandon_pages(shorter)
        _sizes(shorter, folder)
        queries = (_queries(each, history.poisoned_line) for each in (shorter, longer))
        for (name, ask_small, repeats, target), (_, ask_large, _, _) in zip(*queries, strict=True):
            # In turn, because the machine's speed drifts.
            rounds = [(ask_small(), ask_large()) for _ in range(repeats)]
            before, after = map(statistics.median, zip(*rounds, strict=True))
            compared = f"{duration(before)} at {SMALL:,}"
            row(f"{name} at {LARGE:,} runs", duration(after), compared, after / before, target)
        row("Server memory after them", f"{longer.memory_megabytes():.0f} MB")


def _grow(history, home, runs):
    """Returns the CPU that summarising took. No manifest is sealed, or that would go on under the queries."""
    data, repo = home / DATA, home / SAVED
    with (
        open_recorder(load_config(data=data)) as recorder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), tune_memory) as other_core,
    ):
        writer, steps = recorder.writer, []
        while history.runs < runs:
            history.record(recorder, min(runs, history.runs + RUNS_AT_A_TIME))
            writer.indexer.catch_up()
            steps.append(other_core.submit(_summarise, data, {writer.log: writer.size}))
        seconds = sum(step.result() for step in steps)
        save_sealed_until(recorder.store, writer.log, writer.size)
    for clone in (repo, home / UNSAVED):
        (clone / MEMORY).write_text("".join(history.notes))
    git(repo, "add", MEMORY)
    date = f"@{history.seconds} +0000"
    with patch.dict(os.environ, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date):
        git(repo, "commit", "-q", "--allow-empty", "-m", "Keep the notes")
    return seconds


def _summarise(data, sizes):
    with open_store(load_config(data=data), writable=True) as store:
        started = time.process_time()
        Summariser(store).catch_up(sizes)
        return time.process_time() - started


def _queries(ours, line):
    """Each with what times it once, how often to, and how much its time may grow."""
    home = ours.data.parent

    def ask(*request):
        return lambda: timed(ours.request, *request)

    def command(folder, *words):
        return lambda: _command(ours, folder, *words)[0]

    yield "A first page of `runs`", ask("/api/v1/runs"), 15, LEVEL
    for each in FILTERS:
        yield f"The same, with `{each}`,", ask(f"/api/v1/runs?{each}"), 9, LEVEL
    yield "The command `runs --search zzz`, CPU,", command(home, "runs", "--search", "zzz"), 5, LEVEL
    target = f"{MEMORY}:{line}"
    for name, clone in (("committed soon after", home / SAVED), ("never committed", home / UNSAVED)):
        question = _line_question(clone, target)
        yield f"A server's first `explain` of the poisoned line, {name},", ask(EXPLAIN, question), 1, LEVEL
        answer = msgspec.json.decode(ours.request(EXPLAIN, question))
        assert [(run["run"], run["evidence"]) for run in answer["runs"]] == [(f"run_{POISONED_RUN}", "lines")]
        assert answer["sources"][0]["path"] == POISON
        yield "The same, asked again,", ask(EXPLAIN, question), 9, LEVEL
        yield "The same as a whole command, CPU,", command(clone, "explain", target), 5, LEVEL
    question = _line_question(home / UNSAVED, f"{MEMORY}:1")
    yield "`explain` of a line that no run added, never committed,", ask(EXPLAIN, question), 3, LEVEL
    elsewhere = FileState(place=Place(path=MEMORY, repos=["example.com/acme/quiet"]))
    question = msgspec.json.encode(ExplainQuestion(target=MEMORY, file=elsewhere))
    yield f"`explain {MEMORY}` in another repository, which finds nothing,", ask(EXPLAIN, question), 9, LEVEL
    yield f"`explain {MEMORY}`", ask(f"{EXPLAIN}?target={MEMORY}"), 3, LINEAR
    yield "`impact` of the poisoned page", ask(f"/api/v1/impact?target={quote(POISON)}"), 3, LINEAR
    yield "`impact` of the rules file", ask("/api/v1/impact?target=AGENTS.md"), 1, LINEAR


def _line_question(folder, target):
    workplace = Workplace(folder, lambda: RecordedRepositories(commits={}))
    found = workplace.look_up(target)
    fields = {"commits" if isinstance(found, list) else "file": found}
    return msgspec.json.encode(ExplainQuestion(target=target, line=workplace.line, **fields))


def _abandon_pages(ours):
    ours.request("/")
    memory = [ours.memory_megabytes()]
    host, port = ours.address.split(":")
    headers = f"Host: {ours.address}\r\nAuthorization: Bearer {ours.token}"
    for _ in range(ABANDONED_PAGES):
        with socket.create_connection((host, port)) as client:
            client.sendall(f"GET /explain?target={MEMORY} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            time.sleep(0.15)
            memory.append(ours.memory_megabytes())
    ours.request("/")
    most = max(*memory, ours.memory_megabytes())
    name = f"Server memory under {ABANDONED_PAGES} abandoned pages at {SMALL:,} runs"
    row(name, f"{most:.0f} MB", f"{memory[0]:.0f} MB before", most / memory[0])


def _sizes(ours, folder):
    name = f"`explain {MEMORY}` at {SMALL:,} runs"
    for form, path, most in (("JSON", EXPLAIN, 1000), ("in the console", "/explain", 500)):
        answer = ours.request(f"{path}?target={MEMORY}")
        assert POISON.encode() in answer
        row(f"{name}, {form}", f"{len(answer) / 1000:.0f} KB", f"{most} KB", len(answer) / 1000 / most, 1)
    rounds = [(_command(ours, folder, "explain", MEMORY), _command(ours, folder, "runs")) for _ in range(7)]
    explain, runs = (statistics.median(seconds for seconds, _ in each) for each in zip(*rounds, strict=True))
    lines = len(rounds[0][0][1].splitlines())
    row(f"{name}, as a tree", f"{lines} lines", "120", lines / 120, 1)
    row(f"{name}, the command's CPU", duration(explain), f"`runs` {duration(runs)}", explain / runs, 4)
    denied, plain = (median_time(ours.request, f"/api/v1/runs{each}") for each in ("?flag=denied", ""))
    name = f"`runs --flag denied` with no match at {SMALL:,} runs"
    row(name, duration(denied), f"`runs` {duration(plain)}", denied / plain, 2)


def _command(ours, folder, *words):
    """Its CPU, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [BIN / "flight-recorder", *words, "--data", ours.data]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout
