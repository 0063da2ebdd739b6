"""Calls tools under a tracer provider of the given kind, and prints the spans that it exported."""

import asyncio
import json
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from tools import read_file, write_file

import flight_recorder as fr


class ForeignProvider(trace.TracerProvider):
    def get_tracer(self, *args, **kwargs):
        return trace.NoOpTracer()


fr.instrument()
exporter = InMemorySpanExporter()
if sys.argv[1] == "foreign":
    provider = ForeignProvider()
else:
    provider = TracerProvider(sampling.ALWAYS_OFF if sys.argv[1] == "off" else sampling.ALWAYS_ON)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
theirs = trace.get_tracer("another instrumentor")


@fr.tool
async def read_stream():
    try:
        yield 1
        yield 2
    finally:
        await asyncio.sleep(0)


@fr.tool
async def publish_slowly(started):
    started.set()
    await asyncio.Event().wait()


@fr.tool
def get_failure(secret):
    raise ValueError(secret)


async def interrupt():
    await anext(read_stream())
    await anext(kept := read_stream())
    task = asyncio.create_task(publish_slowly(started := asyncio.Event()))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    return kept


with fr.run(principal="agt_spans", on_behalf_of="CANARY@example.com") as run:
    theirs.start_span("chat", attributes={"gen_ai.input.messages": "their prompt"}).end()
    with theirs.start_as_current_span("execute_tool read_file"):
        read_file("docs/plan.md")
    write_file("notes.md", "CANARY-content")
    asyncio.run(interrupt())
    try:
        get_failure("CANARY-error")
    except ValueError:
        assert trace.get_tracer_provider() is provider

print(
    json.dumps(
        {"run": run.id, "spans": [json.loads(span.to_json()) for span in exporter.get_finished_spans()]}
    )
)
