"""OTLP: what its two transports share. Spans and facts go as traces, and log events as logs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from flight_recorder_processor.config.destinations import OtlpDestination
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.forwarding.destinations.credentials import Credentials
from flight_recorder_processor.export.forwarding.interface import EncodedItem, Hold, PartialRefusal
from flight_recorder_processor.export.forwarding.otlp_messages import LOGS, TRACES, OtlpEncoder
from flight_recorder_proto.record_pb2 import Otlp

_NO_LOGS = 'It takes traces but no logs. To leave logs out, set kinds = ["span", "facts", "manifest"].'


class NoSuchService(Hold):
    pass


class OtlpSender(ABC):
    def __init__(self, settings: OtlpDestination, credentials: Credentials) -> None:
        self.settings = settings
        self.credentials = credentials
        self._encoder = OtlpEncoder(settings)

    @abstractmethod
    def export(self, signal: str, request: bytes) -> bytes:
        """Returns the Export response. Raises Hold or Rejected."""

    def encode(self, outgoing: Outgoing) -> list[EncodedItem]:
        return self._encoder.items(outgoing)

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        signal = items[0].lane if items else TRACES
        try:
            response = self.export(signal, _request(signal, items))
        except NoSuchService:
            if signal == TRACES:
                raise
            # Jaeger and Tempo have no logs service, and their traces must not wait for one.
            self.send([])
            return [PartialRefusal(items, len(items), _NO_LOGS)]
        try:
            # The responses of the two signals are alike on the wire.
            partial = ExportTraceServiceResponse.FromString(response).partial_success
        except DecodeError:
            raise Hold(f"The reply of {self.settings.address} is not OTLP. Check its address.") from None
        if partial.rejected_spans <= 0 or not items:
            return []
        reason = self.credentials.quote(partial.error_message) or "It gave no reason."
        return [PartialRefusal(items, min(partial.rejected_spans, len(items)), reason)]


def _request(signal: str, items: Sequence[EncodedItem]) -> bytes:
    groups: dict[bytes, list[bytes]] = {}
    for item in items:
        groups.setdefault(item.envelope, []).append(item.data)
    traces, logs = ExportTraceServiceRequest(), ExportLogsServiceRequest()
    for serialised, messages in groups.items():
        envelope = Otlp.FromString(serialised)
        if signal == LOGS:
            of_logs = logs.resource_logs.add(schema_url=envelope.resource_schema_url)
            scope_logs = of_logs.scope_logs.add(schema_url=envelope.scope_schema_url)
            of_logs.resource.MergeFromString(envelope.resource)
            scope_logs.scope.MergeFromString(envelope.scope)
            for message in messages:
                scope_logs.log_records.add().MergeFromString(message)
        else:
            of_spans = traces.resource_spans.add(schema_url=envelope.resource_schema_url)
            scope_spans = of_spans.scope_spans.add(schema_url=envelope.scope_schema_url)
            of_spans.resource.MergeFromString(envelope.resource)
            scope_spans.scope.MergeFromString(envelope.scope)
            for message in messages:
                scope_spans.spans.add().MergeFromString(message)
    return (logs if signal == LOGS else traces).SerializeToString()
