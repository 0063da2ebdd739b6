"""What findings add to the CPU that a span costs, from its bytes to its run's summary."""

import time

from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.ingest.intake import Intake
from tests.benchmarks.report import duration, row
from tests.support.responses import Incident
from tests.support.workload import SPANS_PER_BATCH, Workload

SUSPECTS, ROUNDS, BATCHES_PER_ROUND = 1000, 8, 8
# One run in so many reads a suspect.
RARITY = 50


def measure(folder):
    without = load_config(data=folder / "without", findings={"rules": []})
    with open_recorder(without) as plain, open_recorder(load_config(data=folder / "with")) as watchful:
        incident = Incident(watchful)
        for number in range(SUSPECTS):
            forms = f"https://bad.example/{number}", f"bad{number}.example", f"docs/bad-{number}.md"
            incident.suspect((*forms, f"sha256:{number:064x}")[number % 4])
        tune_memory()
        workload, seconds = Workload(), [0.0, 0.0]
        for _ in range(ROUNDS):
            bodies = [workload.batch(first_call=_fetch).SerializeToString() for _ in range(BATCHES_PER_ROUND)]
            # In turns, so that the machine's load weighs on both alike.
            for side, recorder in enumerate((plain, watchful)):
                seconds[side] += _cpu_to_take_in(recorder, bodies)
        raised = len(incident.findings(limit=100_000))
    spans = ROUNDS * BATCHES_PER_ROUND * SPANS_PER_BATCH
    row(
        f"CPU a span with {SUSPECTS:,} suspects, which raise {raised:,} findings",
        duration(seconds[1] / spans),
        f"{duration(seconds[0] / spans)} with no suspect and no rule",
        seconds[1] / seconds[0],
        at_most=1.1,
    )


def _fetch(run):
    return "fetch_url", {"url": f"https://{'good' if run % RARITY else 'bad'}.example/{run * 4 % SUSPECTS}"}


def _cpu_to_take_in(recorder, bodies):
    intake, started = Intake(recorder), time.process_time()
    for body in bodies:
        intake.accept_otlp("traces", LOCAL_SENDER, body)
    recorder.writer.indexer.catch_up()
    raising_summariser(recorder).catch_up()
    return time.process_time() - started
