"""The CPU of a short command beside the latest release's, each on its own log of the same 64 runs."""

import resource
import statistics
import subprocess
import sys

from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.environment import clean_environment
from tests.support.release import RELEASE, Release
from tests.support.workload import Workload

RUNS = 64
ROUNDS = 21


def measure(folder):
    release = Release(folder / "release").compiled()
    body = Workload().batch(RUNS).SerializeToString()
    with FlightRecorder(folder / "ours") as ours, FlightRecorder(folder / "old", release=release) as old:
        for server in (ours, old):
            server.send(body)
            server.settle(RUNS)
    rounds = [
        (_cpu_of_runs(ours.data, {}), _cpu_of_runs(old.data, release.environment)) for _ in range(ROUNDS)
    ]
    cpu, old_cpu = map(statistics.median, zip(*rounds, strict=True))
    row("`flight-recorder runs`, CPU", duration(cpu), f"{RELEASE} {duration(old_cpu)}", cpu / old_cpu, 0.75)


def _cpu_of_runs(data, variables):
    command = [sys.executable, "-m", "flight_recorder_processor", "runs", "--data", data]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    listed = subprocess.run(command, env=clean_environment() | variables, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert listed.stdout.count(b"run_") == 20, listed.stdout
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
