"""The table that the benchmarks print, in Markdown."""

import os
import platform
import statistics
import time
from pathlib import Path


def begin():
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    model = next(
        (line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine()
    )
    print(f"{os.cpu_count()} cores of {model}; Python {platform.python_version()}\n")
    print("| Measure | Flight Recorder | Compared with | Ratio | Target | Met |\n|---|---|---|---|---|---|")


def row(measure, ours, compared="", ratio=None, at_most=None, at_least=None):
    target = met = ""
    if at_most is not None or at_least:
        target = f"at least {at_least}" if at_least else f"at most {at_most}"
        met = "yes" if (ratio >= at_least if at_least else ratio <= at_most) else "**no**"
    shown = "" if ratio is None else f"{ratio:.3g}" if ratio < 1000 else f"{ratio:.0f}"
    print(f"| {measure} | {ours} | {compared} | {shown} | {target} | {met} |", flush=True)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def median_time(function, *arguments, repeats=15):
    return statistics.median(timed(function, *arguments) for _ in range(repeats))
