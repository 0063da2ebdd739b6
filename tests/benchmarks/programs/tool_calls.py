"""Prints the CPU that recording adds to a read-only tool, and what a bare SDK span costs, in seconds a call.

Both include the export of their spans, which the SDK does on another thread.
"""

import json
import os
import statistics
import time
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

import flight_recorder as fr

ROUNDS, CALLS = 9, 400


def read_file(path):
    with open(path, "rb") as file:
        return len(file.read())


recorded = fr.tool(read_file, effect="read")
provider = trace.get_tracer_provider()


class LastSpan(SpanProcessor):
    def on_end(self, span):
        self.span = span


def make_files(name, count, size):
    paths = [f"{name}_{number}.bin" for number in range(count)]
    for path in paths:
        Path(path).write_bytes(os.urandom(size))
        os.utime(path, (0, 0))
    return paths


def cpu_per_call(function, paths):
    started = time.process_time()
    for path in paths:
        function(path)
    provider.force_flush()
    return (time.process_time() - started) / len(paths)


warm, first, large = (
    make_files("warm", 1, 4096),
    make_files("first", CALLS, 4096),
    make_files("large", 5, 10**7),
)
# A hash is cached only once its file's change time is safely in the past.
time.sleep(3)
last = LastSpan()
provider.add_span_processor(last)
with fr.run(principal="benchmark"):
    recorded(warm[0])
    attributes = dict(last.span.attributes)
tracer = trace.get_tracer("benchmark")


def bare_span(path):
    with tracer.start_as_current_span("execute_tool read_file", attributes=attributes):
        pass


def added(paths):
    with fr.run(principal="benchmark"):
        return cpu_per_call(recorded, paths) - cpu_per_call(read_file, paths)


rounds = [(added(warm * CALLS), cpu_per_call(bare_span, warm * CALLS)) for _ in range(ROUNDS)]
warm_cost, bare_cost = (statistics.median(column) for column in zip(*rounds, strict=True))
print(json.dumps({"warm": warm_cost, "bare": bare_cost, "first": added(first), "large": added(large)}))
