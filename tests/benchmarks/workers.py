"""How much of ingest's CPU stays in the process that writes, which more cores cannot share."""

import psutil

from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.release import RELEASE, Release
from tests.support.workload import SPANS_PER_BATCH, Workload

WARM_BATCHES, BATCHES = 8, 128


def measure(folder):
    workload, release = Workload(), Release(folder / "release").compiled()
    with (
        FlightRecorder(folder / "ours") as ours,
        FlightRecorder(folder / "alone", flags=["--workers", 0]) as alone,
        FlightRecorder(folder / "old", release=release) as old,
    ):
        subjects, used = (ours, alone, old), []
        for count in (WARM_BATCHES, BATCHES):
            for body in [workload.batch().SerializeToString() for _ in range(count)]:
                for subject in subjects:
                    subject.send(body)
            for subject in subjects:
                subject.settle(workload.runs)
            own = sum(psutil.Process(ours.process.pid).cpu_times()[:2])
            used.append([own, *(subject.cpu_seconds() for subject in subjects)])
        megabytes = [ours.server.workers(name)[0].memory_info().rss / 1e6 for name in ("filter", "summary")]
    own, total, without, released = (
        (after - before) / (BATCHES * SPANS_PER_BATCH) for before, after in zip(*used, strict=True)
    )
    row(
        "CPU a span left in the writer's process",
        duration(own),
        f"in all {duration(total)}",
        own / total,
        0.45,
    )
    row("The same, against the release", duration(own), f"{RELEASE} {duration(released)}", own / released)
    row("CPU a span with workers", duration(total), f"with none {duration(without)}", total / without)
    row("Memory of the filter's and the summaries' workers", "{:.0f} and {:.0f} MB".format(*megabytes))
