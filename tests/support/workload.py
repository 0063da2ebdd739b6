"""Synthetic OTLP traffic: runs of 31 `execute_tool` spans and a root, about 1 KB a span."""

import json
import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS_PER_RUN = 32
RUNS_PER_BATCH = 16
SPANS_PER_BATCH = SPANS_PER_RUN * RUNS_PER_BATCH

_PATHS = 2000
_RESULT_BYTES = 550
_WORDS = "deploy rollback service config release owner alert queue retry budget cache index schema token"


class Workload:
    """75% of calls read one of 2,000 paths; the rest fetch a page or write a file. Every result differs."""

    def __init__(self, seed=0):
        self._random = random.Random(seed)
        self._text = " ".join(self._random.choices(_WORDS.split(), k=20_000))
        self._clock = time.time_ns() - 3600 * 10**9
        self.runs = 0

    def batch(self, runs=RUNS_PER_BATCH, first_call=None, last_call=None):
        """A request. `first_call` and `last_call` give a (tool, arguments) from the run's number."""
        request = ExportTraceServiceRequest()
        resource = request.resource_spans.add()
        _set(resource.resource, {"service.name": "workload", "telemetry.sdk.language": "python"})
        scope = resource.scope_spans.add()
        scope.scope.name = "workload"
        for _ in range(runs):
            calls = [self._call() for _ in range(SPANS_PER_RUN - 1)]
            if first_call:
                calls[0] = first_call(self.runs)
            if last_call:
                calls[-1] = last_call(self.runs)
            self._add_run(scope.spans, calls)
        return request

    def _add_run(self, spans, calls):
        trace_id, root_id = self._random.randbytes(16), self._random.randbytes(8)
        started, conversation = self._clock, f"conversation-{trace_id.hex()[:16]}"
        agent = {"gen_ai.agent.name": f"agent-{self.runs % 8}", "gen_ai.conversation.id": conversation}
        for tool, arguments in calls:
            span = spans.add(
                trace_id=trace_id, span_id=self._random.randbytes(8), parent_span_id=root_id, kind=1
            )
            span.name = f"execute_tool {tool}"
            span.start_time_unix_nano, span.end_time_unix_nano = self._tick(), self._tick()
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": f"call_{self._random.randbytes(12).hex()}",
                "gen_ai.provider.name": "openai",
                "gen_ai.tool.call.arguments": json.dumps(arguments),
                "gen_ai.tool.call.result": self._content(_RESULT_BYTES),
            }
            _set(span, attributes | agent)
        root = spans.add(trace_id=trace_id, span_id=root_id, name="invoke_agent", kind=1)
        root.start_time_unix_nano, root.end_time_unix_nano = started, self._tick()
        _set(root, {"gen_ai.operation.name": "invoke_agent", **agent})
        self.runs += 1

    def _call(self):
        draw = self._random.random()
        number = self._random.randrange(_PATHS)
        if draw < 0.75:
            return "read_file", {"path": f"src/package_{number % 40}/module_{number}.py"}
        if draw < 0.875:
            return "fetch_url", {"url": f"https://docs.example.com/guide/page-{number}"}
        return "write_file", {"path": f"out/report_{number}.md", "content": self._content(120)}

    def _content(self, size):
        start = self._random.randrange(len(self._text) - size)
        return self._random.randbytes(8).hex() + self._text[start : start + size - 16]

    def _tick(self):
        self._clock += self._random.randrange(100_000, 2_000_000)
        return self._clock


def spans_of(request):
    return [
        span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans
    ]


def _set(message, attributes):
    for key, value in attributes.items():
        message.attributes.add(key=key).value.string_value = value
