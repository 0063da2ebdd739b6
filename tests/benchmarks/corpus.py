"""Real emitters' spans, sent over and over as new runs."""

import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.environment import shared_data
from tests.support.workload import spans_of

_CONVERSATIONS = ("gen_ai.conversation.id", "session.id")


class Corpus:
    """A batch holds each emitter's run once, with new ids and later times."""

    def __init__(self):
        files = sorted(file for file in shared_data("corpus").glob("*.pb") if ".logs" not in file.name)
        self._bodies = [file.read_bytes() for file in files]
        self._random = random.Random(0)
        self._clock = time.time_ns() - 12 * 3600 * 10**9

    def batch(self):
        batch = ExportTraceServiceRequest()
        for body in self._bodies:
            request = ExportTraceServiceRequest.FromString(body)
            self._renew(spans_of(request))
            batch.MergeFrom(request)
        return batch

    def _renew(self, spans):
        ids = {b"": b""}
        shift = self._clock - min(span.start_time_unix_nano for span in spans)

        def renewed(old):
            return ids.setdefault(old, self._random.randbytes(len(old)))

        for span in spans:
            span.trace_id, span.span_id = renewed(span.trace_id), renewed(span.span_id)
            span.parent_span_id = renewed(span.parent_span_id)
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
            for event in span.events:
                event.time_unix_nano += shift
            for value in (each.value for each in span.attributes if each.key in _CONVERSATIONS):
                value.string_value = renewed(value.string_value.encode()).hex()[: len(value.string_value)]
        self._clock = max(span.end_time_unix_nano for span in spans) + 1
