"""Many senders at once, and a restart under a fleet of agents, beside the release."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_INTENT
from tests.benchmarks.report import duration, row, timed
from tests.benchmarks.subjects import FlightRecorder
from tests.support.release import RELEASE, Release

ROUNDS, SENDERS, INTENTS_A_SENDER = 5, 8, 400
AGENTS, PROCESSES, PERIOD_SECONDS, WAIT_SECONDS = 1000, 4, 3, 10
START_SECONDS, RESTART_AFTER_SECONDS, FLEET_SECONDS = 6, 9, 24


def measure(folder):
    release = Release(folder / "release").compiled()
    with FlightRecorder(folder / "ours") as ours, FlightRecorder(folder / "old", release=release) as old:
        rates = [
            [each.run_client("senders.py", SENDERS, INTENTS_A_SENDER) for each in (ours, old)]
            for _ in range(ROUNDS)
        ]
    rate, old_rate = map(statistics.median, zip(*rates, strict=True))
    name = f"Intents a second, {SENDERS} senders"
    row(name, f"{rate:,.0f}", f"{RELEASE} {old_rate:,.0f}", rate / old_rate, at_least=2.5)

    waits, refused, restart = _fleet(FlightRecorder(folder / "fleet"))
    old_waits, old_refused, old_restart = _fleet(FlightRecorder(folder / "old-fleet", release=release))
    with open_store(load_config(data=folder / "fleet")) as store:
        assert len(Snapshot(store).refs(kind_term(KIND_INTENT))) >= len(waits)
    row(
        f"Writes refused: {AGENTS:,} agents, one every {PERIOD_SECONDS} s each, and a restart",
        f"{refused:,} of {refused + len(waits):,}",
        f"{RELEASE} {old_refused:,} of {old_refused + len(old_waits):,}",
        refused / (refused + len(waits)),
        at_most=0,
    )
    row("That restart", duration(restart), f"{RELEASE} {duration(old_restart)}", restart / old_restart)
    row(
        "The longest wait in it", duration(max(waits)), f"{WAIT_SECONDS} s allowed", max(waits) / WAIT_SECONDS
    )


def _fleet(subject):
    """The wait of each write that went ahead, how many were refused, and how long the restart took."""
    (work := subject.data.with_suffix(".work")).mkdir()
    with subject, ThreadPoolExecutor(PROCESSES) as threads:
        starts_at = time.time() + START_SECONDS
        arguments = "fleet.py", AGENTS // PROCESSES, PERIOD_SECONDS, starts_at, starts_at + FLEET_SECONDS
        variables = {"FLIGHT_RECORDER_INTENT_TIMEOUT": WAIT_SECONDS}
        running = [
            threads.submit(subject.run_agent, *arguments, variables=variables, cwd=work)
            for _ in range(PROCESSES)
        ]
        time.sleep(START_SECONDS + RESTART_AFTER_SECONDS)
        restart = timed(subject.stop) + timed(subject.start)
        results = [each.result() for each in running]
    return (
        [wait for each in results for wait in each["waits"]],
        sum(each["refused"] for each in results),
        restart,
    )
