"""The queries on a team's history, and on the same history once it is ten times as long.

BENCH_RUNS sets the first size, which is 10,000.
"""

import os
import resource
import statistics
import subprocess
import time
from urllib.parse import quote

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.sealing.cursor import save_sealed_until
from flight_recorder_processor.server.gc_tuning import tune_memory
from tests.benchmarks.report import duration, median_time, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.environment import BIN
from tests.support.team_history import MEMORY, POISON, TeamHistory

SMALL = int(os.environ.get("BENCH_RUNS", "10000"))
LARGE = 10 * SMALL

FILTERS = (
    *("taint=external", "taint=none", "taint=secret", "flag=incomplete", "flag=denied"),
    *("user=usr_0", "user=nobody", "principal=nobody", "owner=nobody", "search=task", "search=nothing"),
)
GROWING = {
    f"`explain {MEMORY}`": f"/api/v1/explain?target={MEMORY}",
    "`impact` of the poisoned page": f"/api/v1/impact?target={quote(POISON)}",
}


def measure(folder):
    tune_memory()
    history, data = TeamHistory(LARGE), folder / "team"
    _grow(history, data, SMALL)
    level = {
        "A first page of `runs`": "/api/v1/runs",
        **{f"The same, with `{each}`": f"/api/v1/runs?{each}" for each in FILTERS},
        "`explain` of the poisoned note": f"/api/v1/explain?target=seq:{history.poisoned_note}",
    }
    with FlightRecorder(data) as ours:
        small = _times(ours, level)
        _sizes(ours, folder)
    seconds = _grow(history, data, LARGE)
    row("CPU to summarise a run", duration(seconds / (LARGE - SMALL)))
    with FlightRecorder(data) as ours:
        for name, large in _times(ours, level).items():
            # The other two answers cover ten times as many runs.
            compared, target = f"{duration(small[name])} at {SMALL:,}", 2 if name in level else 13
            row(f"{name} at {LARGE:,} runs", duration(large), compared, large / small[name], target)
        row("Server memory after them", f"{ours.memory_megabytes():.0f} MB")


def _grow(history, data, runs):
    """Returns the CPU that summarising took. No manifest is sealed, or that would go on under the queries."""
    with open_recorder(load_config(data=data)) as recorder:
        history.record(recorder.writer, runs)
        recorder.writer.indexer.catch_up()
        save_sealed_until(recorder.store, recorder.writer.log, recorder.writer.size)
        started = time.process_time()
        Summariser(recorder.store).catch_up()
        return time.process_time() - started


def _times(ours, level):
    times = {name: median_time(ours.request, path) for name, path in level.items()}
    return times | {name: median_time(ours.request, path, repeats=3) for name, path in GROWING.items()}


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
