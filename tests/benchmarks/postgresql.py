"""What one node costs a PostgreSQL server on the same machine."""

import statistics
from contextlib import suppress

import psutil

from tests.benchmarks.ingest import BATCHES_PER_ROUND
from tests.benchmarks.report import duration, row
from tests.benchmarks.subjects import FlightRecorder
from tests.support.postgres import Postgres, execute
from tests.support.workload import SPANS_PER_BATCH, Workload

_TABLE_BYTES = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relnamespace = 'flight_recorder'::regnamespace AND relkind = 'r'
"""
_WAL_BYTES = "SELECT pg_current_wal_lsn() - '0/0'"


def measure(folder):
    workload = Workload()
    bodies = [workload.batch().SerializeToString() for _ in range(BATCHES_PER_ROUND)]
    spans = len(bodies) * SPANS_PER_BATCH
    with Postgres() as postgres, FlightRecorder(folder / "node", url := postgres.new_database()) as node:

        def usage():
            sizes = [int(execute(url, sql)[0][0]) for sql in (_TABLE_BYTES, _WAL_BYTES)]
            return node.cpu_seconds(), _cluster_cpu_seconds(postgres), *sizes

        before = usage()
        for body in bodies:
            node.send(body)
        node.settle(workload.runs)
        node_cpu, database_cpu, disk, wal = ((b - a) / spans for a, b in zip(before, usage(), strict=True))
        intent = statistics.median(node.run_agent("intents.py", 500, 0))
    row("PostgreSQL: the node's CPU a span", duration(node_cpu))
    row("PostgreSQL: the database's CPU a span", duration(database_cpu))
    row("PostgreSQL: tables and indexes a span", f"{disk:.0f} B")
    row("PostgreSQL: write-ahead log a span", f"{wal:.0f} B")
    row("PostgreSQL: intent round trip, median", duration(intent))


def _cluster_cpu_seconds(postgres):
    postmaster = psutil.Process(int((postgres.folder / "cluster" / "postmaster.pid").read_text().split()[0]))
    total = sum(postmaster.cpu_times()[:4])
    for child in postmaster.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total
