"""`python -m tests.benchmarks [PART...]` prints the figures for docs/performance.md."""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    agent,
    context,
    crowds,
    findings,
    hooks,
    ingest,
    ingest_cost,
    intents,
    lines,
    postgresql,
    process,
    queries,
    report,
    stages,
    start_up,
    tree,
    workers,
)

PARTS = {
    "ingest": ingest,
    "ingest-cost": ingest_cost,
    "stages": stages,
    "start-up": start_up,
    "findings": findings,
    "queries": queries,
    "intents": intents,
    "crowds": crowds,
    "workers": workers,
    "agent": agent,
    "context": context,
    "tree": tree,
    "lines": lines,
    "process": process,
    "hooks": hooks,
    "postgresql": postgresql,
}

report.begin()
for name in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        PARTS[name].measure(Path(folder))
