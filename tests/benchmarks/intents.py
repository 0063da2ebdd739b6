"""How long an agent waits before it may act."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.report import duration, row, timed
from tests.benchmarks.subjects import FlightRecorder, Tracekit
from tests.support.workload import Workload

ROUNDS, CALLS = 3, 300
BULK_BATCHES = 600


def measure(folder):
    with FlightRecorder(folder / "intents") as ours:
        waits, peer_waits = [], []
        with Tracekit(folder / "decisions") as peer:
            for _ in range(ROUNDS):
                waits += ours.run_agent("intents.py", CALLS, 0)
                peer_waits += peer.decide(CALLS)
        wait, peer_wait = statistics.median(waits), statistics.median(peer_waits)
        row(
            "Intent round trip, median",
            duration(wait),
            f"tracekit {duration(peer_wait)}",
            wait / peer_wait,
            1,
        )
        _under_load(ours)


def _under_load(ours):
    workload = Workload(1)
    bodies = [workload.batch().SerializeToString() for _ in range(BULK_BATCHES)]
    batch_seconds = []
    with ThreadPoolExecutor() as threads:
        agent = threads.submit(ours.run_agent, "intents.py", CALLS, 0.005)
        while not agent.done():
            assert bodies, "the bulk load ran out before the intents did"
            batch_seconds.append(timed(ours.send, bodies.pop()))
    slow, batch = statistics.quantiles(agent.result(), n=100)[-1], statistics.median(batch_seconds)
    row("Intent p99 during bulk ingest", duration(slow), f"one batch {duration(batch)}", slow / batch, 2)
