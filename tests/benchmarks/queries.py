"""The queries on a team's history, and on the same history once it is ten times as long.

BENCH_RUNS sets the first size, which is 10,000, and no less than 200.
"""

import multiprocessing
import os
import resource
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
from flight_recorder_processor.provenance.questions import ExplainQuestion
from flight_recorder_processor.sealing.cursor import save_sealed_until
from flight_recorder_processor.store.opening import open_store
from tests.benchmarks.report import duration, median_time, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.environment import BIN
from tests.support.histories import REPO
from tests.support.team_history import MEMORY, POISON, POISONED_RUN, TeamHistory
from tests.support.work_tree import git

SMALL = max(int(os.environ.get("BENCH_RUNS", "10000")), 2 * POISONED_RUN)
LARGE = 10 * SMALL
RUNS_AT_A_TIME, ABANDONED_PAGES = 2000, 41

FIRST_PAGE = "A first page of `runs`"
FILTERS = (
    *("taint=external", "taint=none", "taint=secret", "flag=incomplete", "flag=denied"),
    *("user=usr_0", "user=nobody", "principal=nobody", "owner=nobody", "since=7d"),
    *("search=task", "search=nothing", "flag=incomplete&owner=nobody"),
)
LEVEL, LINEAR = 2, 13


def measure(folder):
    tune_memory()
    history, data, repo = TeamHistory(LARGE), folder / "team", folder / "repo"
    git(folder, "init", "-q", repo)
    git(repo, "remote", "add", "origin", f"https://{REPO}")
    _grow(history, data, repo, 2 * POISONED_RUN)
    _grow(history, data, repo, SMALL)
    with FlightRecorder(data) as ours:
        _abandon_pages(ours)
        small = {name: seconds for name, seconds, _ in _times(ours, history, repo, repeats=2)}
        denied, plain = small["The same, with `flag=denied`"], small[FIRST_PAGE]
        name = f"`runs --flag denied` with no match at {SMALL:,} runs"
        row(name, duration(denied), f"`runs` {duration(plain)}", denied / plain, 2)
        _sizes(ours, folder)
    seconds = _grow(history, data, repo, LARGE)
    row("CPU to summarise a run", duration(seconds / (LARGE - SMALL)))
    with FlightRecorder(data) as ours:
        for name, large, target in _times(ours, history, repo, repeats=1):
            before = small[name]
            row(
                f"{name} at {LARGE:,} runs",
                duration(large),
                f"{duration(before)} at {SMALL:,}",
                large / before,
                target,
            )
        row("Server memory after them", f"{ours.memory_megabytes():.0f} MB")


def _grow(history, data, repo, runs):
    """Returns the CPU that summarising took. No manifest is sealed, or that would go on under the queries."""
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
    (repo / MEMORY).write_text("".join(history.notes))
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


def _times(ours, history, repo, repeats):
    """Each query, its time, and how much that may grow. `repeats` is for those that cover every run."""
    yield FIRST_PAGE, median_time(ours.request, "/api/v1/runs"), LEVEL
    for each in FILTERS:
        yield f"The same, with `{each}`", median_time(ours.request, f"/api/v1/runs?{each}", repeats=9), LEVEL
    seconds = median_time(ours.request, "/api/v1/runs?search=zzz", repeats=5)
    yield "The same, with `search=zzz`, too short for its index,", seconds, LEVEL
    target = f"{MEMORY}:{history.poisoned_line}"
    workplace = Workplace(repo, lambda: RecordedRepositories(commits={}))
    commits = workplace.look_up(target)
    for name, fields in (("committed soon after", {"commits": commits}), ("never committed", {})):
        question = msgspec.json.encode(ExplainQuestion(target=target, line=workplace.line, **fields))
        answer = msgspec.json.decode(ours.request("/api/v1/explain", question))
        assert [(run["run"], run["evidence"]) for run in answer["runs"]] == [(f"run_{POISONED_RUN}", "lines")]
        assert answer["sources"][0]["path"] == POISON
        seconds = median_time(ours.request, "/api/v1/explain", question, repeats=5)
        yield f"`explain` of the poisoned line, {name},", seconds, LEVEL
    yield "The whole command for the committed line, CPU,", _command(ours, repo, "explain", target)[0], LEVEL
    for name, path in (
        (f"`explain {MEMORY}`", f"/api/v1/explain?target={MEMORY}"),
        ("`impact` of the poisoned page", f"/api/v1/impact?target={quote(POISON)}"),
    ):
        yield name, median_time(ours.request, path, repeats=repeats), LINEAR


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
    for form, path, most in (("JSON", "/api/v1/explain", 1000), ("in the console", "/explain", 500)):
        answer = ours.request(f"{path}?target={MEMORY}")
        assert POISON.encode() in answer
        row(f"{name}, {form}", f"{len(answer) / 1000:.0f} KB", f"{most} KB", len(answer) / 1000 / most, 1)
    (explain, tree), (runs, _) = (
        _command(ours, folder, *words) for words in (("explain", MEMORY), ("runs",))
    )
    row(f"{name}, as a tree", f"{len(tree)} lines", "120", len(tree) / 120, 1)
    row(f"{name}, the command's CPU", duration(explain), f"`runs` {duration(runs)}", explain / runs, 4)


def _command(ours, folder, *words):
    seconds = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [BIN / "flight-recorder", *words, "--data", ours.data]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return statistics.median(seconds), done.stdout.splitlines()
