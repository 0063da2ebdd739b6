"""Calls each tool twice: with another instrumentor's span around our wrapper, and then inside it."""

import functools
import json
from pathlib import Path

from opentelemetry import trace

import flight_recorder as fr


def traced(tool):
    @functools.wraps(tool)
    def call(**arguments):
        attributes = {
            "openinference.span.kind": "TOOL",
            "tool.name": tool.__name__,
            "input.value": json.dumps(arguments),
        }
        with trace.get_tracer("other").start_as_current_span(tool.__name__, attributes=attributes) as span:
            result = tool(**arguments)
            span.set_attribute("output.value", json.dumps(result))
            return result

    return call


def read_file(path):
    return Path(path).read_text()


def search(query):
    return []


def write_file(path, content):
    return Path(path).write_text(content)


with fr.run() as run:
    for number, wrap in enumerate((lambda tool: traced(fr.tool(tool)), lambda tool: fr.tool(traced(tool)))):
        wrap(read_file)(path="plan.md")
        wrap(search)(query="rollback")
        wrap(write_file)(path="notes.md", content=f"draft {number}")
print(run.id)
