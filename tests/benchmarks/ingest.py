"""CPU, disk and verification speed beside the peer; then the same log ten times as large."""

import subprocess
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.benchmarks.report import duration, median_time, row, timed
from tests.benchmarks.subjects import FlightRecorder, Tracekit
from tests.support.workload import SPANS_PER_BATCH, Workload, spans_of

# Each round is about 100,000 spans for us. The peer gets every tenth batch, in between ours.
BATCHES_PER_ROUND = 196
PEER_EVERY = 10
ROUNDS = 10


def measure(folder):
    workload = Workload()
    with FlightRecorder(folder / "ingest") as ours:
        queries = _plant_queries(ours, workload)
        small_cpu, peer = _beside_the_peer(ours, workload, folder)
        small_times = {name: median_time(ours.request, path) for name, path in queries.items()}
        memory = [ours.memory_megabytes()]
        for _ in range(ROUNDS - 1):
            large_cpu = _round(ours, workload)
            memory.append(ours.memory_megabytes())
        compared = f"{duration(small_cpu)} at 100,000"
        row("Ingest CPU a span at 1,000,000", duration(large_cpu), compared, large_cpu / small_cpu, 1.5)
        steps = f"{memory[0]:.0f}, {memory[4]:.0f}, {memory[-1]:.0f} MB"
        row("Server memory at 100,000, 500,000, 1,000,000", steps, "300 MB", max(memory) / 300, 1)
        for name, path in queries.items():
            large, small = median_time(ours.request, path), small_times[name]
            row(f"{name} at 1,000,000", duration(large), f"{duration(small)} at 100,000", large / small, 2)
    spans = workload.runs * 32
    disk = ours.disk_bytes() / spans
    row(
        "Disk a span, with indexes",
        f"{disk:.0f} B",
        f"tracekit {peer['disk']:.0f} B",
        disk / peer["disk"],
        0.2,
    )
    for flags, target in ((["--chain-only"], 100), ([], 20)):
        rate = spans / _command_seconds(ours.verify_command(*flags))
        name = f"`{' '.join(['verify', *flags])}`, spans a second"
        row(name, f"{rate:,.0f}", f"tracekit {peer['rate']:,.0f}", rate / peer["rate"], at_least=target)


def _beside_the_peer(ours, workload, folder):
    floor_seconds = peer_spans = 0
    with Tracekit(folder / "tracekit") as peer:

        def also(number, body):
            nonlocal floor_seconds, peer_spans
            if number % PEER_EVERY == 0:
                peer.send(body)
                floor_seconds += _floor(body)
                peer_spans += SPANS_PER_BATCH

        started = peer.cpu_seconds()
        cpu = _round(ours, workload, also)
        peer_cpu = (peer.cpu_seconds() - started) / peer_spans
    floor = floor_seconds / peer_spans
    row("Ingest CPU a span", duration(cpu), f"tracekit {duration(peer_cpu)}", cpu / peer_cpu, 0.1)
    row("The same, against only parsing the request", duration(cpu), duration(floor), cpu / floor)
    rate = peer_spans / _command_seconds(peer.verify_command())
    return cpu, {"disk": peer.disk_bytes() / peer_spans, "rate": rate}


def _round(ours, workload, also=None):
    bodies = [workload.batch().SerializeToString() for _ in range(BATCHES_PER_ROUND)]
    started = ours.cpu_seconds()
    for number, body in enumerate(bodies):
        ours.send(body)
        if also:
            also(number, body)
    ours.settle(workload.runs)
    return (ours.cpu_seconds() - started) / (len(bodies) * SPANS_PER_BATCH)


def _floor(body):
    started = time.process_time()
    for span in spans_of(ExportTraceServiceRequest.FromString(body)):
        for attribute in span.attributes:
            _ = attribute.key, attribute.value.string_value
    return time.process_time() - started


def _plant_queries(ours, workload):
    """One run to ask about, and forty that search. The answers do not grow with the log."""
    readers = workload.batch(1)
    searchers = workload.batch(40, first_call=lambda run: ("search", {"query": f"topic {run % 7}"}))
    ours.send(readers.SerializeToString())
    for half in (0, 1):
        part = ExportTraceServiceRequest()
        part.CopyFrom(searchers)
        del part.resource_spans[0].scope_spans[0].spans[half::2]
        ours.send(part.SerializeToString())
    ours.settle(workload.runs)
    run = f"run_{spans_of(readers)[0].trace_id.hex()}"
    return {
        "`manifest`": f"/api/v1/runs/{run}/manifest",
        "`audit`": "/api/v1/audit",
    }


def _command_seconds(command):
    return timed(subprocess.run, command, check=True, capture_output=True)
