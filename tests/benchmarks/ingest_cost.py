"""CPU and bytes a span beside the latest release, with every index and the default findings on.

Both servers run at once and get each batch in turn. CPU counts their workers, and runs until all is indexed,
summarised and sealed.
"""

import pytest

from tests.benchmarks.corpus import Corpus
from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.release import RELEASE, Release
from tests.support.workload import Workload, spans_of

SPANS = 75_000
# Enough to start a worker, which a server does once.
WARMING_BATCHES = 10
TARGET = 1.15


def measure(folder):
    release = Release(folder / "release").compiled()
    _compare("the workload", Workload(), release, folder / "workload")
    try:
        corpus = Corpus()
    except pytest.skip.Exception as missing:
        row("Ingest of real emitters' spans", f"not measured: {missing}")
    else:
        _compare("real emitters' spans", corpus, release, folder / "corpus")


def _compare(name, source, release, folder):
    folder.mkdir()
    with FlightRecorder(folder / "ours") as ours, FlightRecorder(folder / "old", release=release) as old:
        warming = _send(source, WARMING_BATCHES, ours, old)
        started = ours.cpu_seconds(), old.cpu_seconds()
        spans = _send(source, SPANS * WARMING_BATCHES // warming, ours, old)
        cpu, old_cpu = (ours.cpu_seconds() - started[0]) / spans, (old.cpu_seconds() - started[1]) / spans
    disk, old_disk = (each.disk_bytes() / (warming + spans) for each in (ours, old))
    row(f"Ingest CPU a span, {name}", duration(cpu), f"{RELEASE} {duration(old_cpu)}", cpu / old_cpu, TARGET)
    row(f"Disk a span, {name}", f"{disk:.0f} B", f"{RELEASE} {old_disk:.0f} B", disk / old_disk, TARGET)


def _send(source, batches, ours, old):
    """Returns how many spans each server got, once both have done all the work on them."""
    requests = (source.batch() for _ in range(batches))
    bodies = [(request.SerializeToString(), len(spans_of(request))) for request in requests]
    for body, _ in bodies:
        ours.send(body)
        old.send(body)
    old.wait_until_idle()
    ours.wait_until_idle()
    # Summaries may rest for longer than that wait.
    ours.settle(runs=1)
    return sum(count for _, count in bodies)
