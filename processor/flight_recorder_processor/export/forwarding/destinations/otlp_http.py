"""OTLP over HTTP, in protobuf."""

from contextlib import suppress

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from flight_recorder_processor.config.destinations import OtlpDestination
from flight_recorder_processor.export.forwarding.destinations.http import JSON, Http, HttpReply
from flight_recorder_processor.export.forwarding.destinations.otlp import NoSuchService, OtlpSender

_PROTOBUF = "application/x-protobuf"


class OtlpHttp(OtlpSender):
    def __init__(self, settings: OtlpDestination) -> None:
        self._http = Http(settings)
        super().__init__(settings, self._http.credentials)

    def export(self, signal: str, request: bytes) -> bytes:
        reply = self._http.request(self._http.url(f"/v1/{signal}", "/v1/traces"), request, _PROTOBUF)
        if reply.status in (404, 501):
            raise NoSuchService(self._http.describe(reply, _explain))
        self._http.check(reply, _explain)
        if reply.media_type == JSON and reply.body:
            return self._from_json(reply)
        if "html" in reply.media_type or (reply.body and "protobuf" not in reply.media_type):
            raise self._http.not_understood(reply)
        return reply.body

    def close(self) -> None:
        self._http.close()

    def _from_json(self, reply: HttpReply) -> bytes:
        """Some backends answer in JSON whatever they were sent."""
        response = ExportTraceServiceResponse()
        try:
            if not reply.body.lstrip().startswith(b"{"):
                raise ValueError
            partial = reply.json().get("partialSuccess") or {}
            refused = partial.get("rejectedSpans") or partial.get("rejectedLogRecords") or 0
            response.partial_success.rejected_spans = int(refused)
            response.partial_success.error_message = partial.get("errorMessage") or ""
        except (AttributeError, TypeError, ValueError):
            raise self._http.not_understood(reply) from None
        return response.SerializeToString()


def _explain(reply: HttpReply) -> str:
    with suppress(DecodeError):
        if reply.media_type == _PROTOBUF:
            return str(Status.FromString(reply.body).message)
    return ""
