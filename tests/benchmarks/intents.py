"""How long an agent waits before it may act, beside the peer and the release."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.report import duration, row, timed
from tests.benchmarks.subjects import FlightRecorder, Tracekit
from tests.support.release import RELEASE, Release
from tests.support.workload import Workload

ROUNDS, CALLS = 3, 300
LOADED_ROUNDS, LOADED_CALLS, BULK_BATCHES = 2, 200, 600
# Enough for a worker to have started.
WARM_BATCHES = 8


def measure(folder):
    release = Release(folder / "release").compiled()
    with FlightRecorder(folder / "ours") as ours, FlightRecorder(folder / "old", release=release) as old:
        _alone(ours, old, folder)
        _under_load(ours, old)


def _alone(ours, old, folder):
    waits, old_waits, peer_waits = [], [], []
    with Tracekit(folder / "decisions") as peer:
        for _ in range(ROUNDS):
            waits += ours.run_agent("intents.py", CALLS, 0)
            old_waits += old.run_agent("intents.py", CALLS, 0)
            peer_waits += peer.decide(CALLS)
    wait, old_wait, peer_wait = map(statistics.median, (waits, old_waits, peer_waits))
    row(
        "Intent round trip, median", duration(wait), f"tracekit {duration(peer_wait)}", wait / peer_wait, 0.85
    )
    row("The same, against the release", duration(wait), f"{RELEASE} {duration(old_wait)}", wait / old_wait)


def _under_load(ours, old):
    workload = Workload(1)
    bodies = [workload.batch().SerializeToString() for _ in range(BULK_BATCHES)]
    loads = [_BulkLoad(ours, bodies), _BulkLoad(old, bodies)]
    for _ in range(LOADED_ROUNDS):
        for load in loads:
            load.beside_an_agent()
    slow, old_slow = (statistics.quantiles(load.waits, n=100)[-1] for load in loads)
    batch, old_batch = (statistics.median(load.batch_seconds) for load in loads)
    row(
        "Intent p99 during bulk ingest",
        duration(slow),
        f"{RELEASE} {duration(old_slow)}",
        slow / old_slow,
        0.333,
    )
    row("One batch of that ingest", duration(batch), f"{RELEASE} {duration(old_batch)}", batch / old_batch)


class _BulkLoad:
    """One sender of spans, which never pauses."""

    def __init__(self, subject, bodies):
        self.waits, self.batch_seconds = [], []
        self._subject, self._bodies = subject, list(bodies)

    def beside_an_agent(self):
        for _ in range(WARM_BATCHES):
            self._subject.send(self._bodies.pop())
        with ThreadPoolExecutor() as threads:
            agent = threads.submit(self._subject.run_agent, "intents.py", LOADED_CALLS, 0.005)
            while not agent.done():
                assert self._bodies, "the bulk load ran out before the intents did"
                self.batch_seconds.append(timed(self._subject.send, self._bodies.pop()))
        self.waits += agent.result()
        self._subject.wait_until_idle()
