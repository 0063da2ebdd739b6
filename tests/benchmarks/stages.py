"""Where ingest's CPU goes: each stage on its own, in this process and without HTTP."""

import time
from collections import Counter

from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.sealing.sealer import Sealer
from tests.benchmarks.report import duration, row
from tests.support.workload import SPANS_PER_BATCH, Workload

ROUNDS, BATCHES_PER_ROUND = 12, 16


def measure(folder):
    workload, seconds = Workload(), Counter()
    with open_recorder(load_config(data=folder / "data", manifests={"settle_seconds": 0.001})) as recorder:
        intake, sealer, append = Intake(recorder), Sealer(recorder), recorder.writer.append
        tune_memory()

        def counted(stage, function, *arguments):
            started = time.process_time()
            result = function(*arguments)
            seconds[stage] += time.process_time() - started
            return result

        for _ in range(ROUNDS):
            recorder.writer.append = lambda *arguments: counted("append", append, *arguments)
            for body in [workload.batch().SerializeToString() for _ in range(BATCHES_PER_ROUND)]:
                counted("accept", intake.accept_otlp, "traces", LOCAL_SENDER, body)
            recorder.writer.append = append
            counted("index", recorder.writer.indexer.catch_up)
            counted("summarise", Summariser(recorder.store).catch_up)
            while counted("seal", sealer.step):
                pass
    for name, spent in (
        ("decode, filter and infer", seconds["accept"] - seconds["append"]),
        ("chain, compress and commit", seconds["append"]),
        ("index", seconds["index"]),
        ("summarise runs", seconds["summarise"]),
        ("seal manifests", seconds["seal"]),
    ):
        row(f"CPU a span to {name}", duration(spent / (ROUNDS * BATCHES_PER_ROUND * SPANS_PER_BATCH)))
