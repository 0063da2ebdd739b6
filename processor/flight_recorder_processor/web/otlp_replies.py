"""What OTLP says to answer, for both transports."""

import json
import logging
from collections.abc import Mapping

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.errors import RecorderError, Unavailable
from flight_recorder_processor.ingest.admission import RETRY_SECONDS, reason_of
from flight_recorder_processor.ingest.metrics import REFUSED
from flight_recorder_processor.ingest.otlp.wire import Signal
from flight_recorder_processor.ingest.outcome import Outcome

logger = logging.getLogger(__name__)

_GRPC_CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.UNAVAILABLE,
    503: grpc.StatusCode.UNAVAILABLE,
}


def grpc_code(http_status: int) -> grpc.StatusCode:
    return _GRPC_CODES.get(http_status, grpc.StatusCode.INVALID_ARGUMENT)


def refusal(signal: str, error: Exception) -> RecorderError:
    """Counts a refused request. A fault of ours is retryable: a sender drops its data on a 500."""
    if not isinstance(error, RecorderError):
        logger.error("A request with %s failed.", signal, exc_info=error)
        error = Unavailable("The recorder failed to handle this request; its log says why.")
    REFUSED.labels(signal, reason_of(error)).inc()
    # Its frames hold the request's bytes, in a cycle that would last until the next collection.
    error.__traceback__ = error.__context__ = None
    return error


def error_body(http_status: int, message: str, *, as_json: bool = False) -> bytes:
    """A google.rpc.Status."""
    status = Status(code=grpc_code(http_status).value[0], message=message)
    if as_json:
        return json.dumps({"code": status.code, "message": status.message}).encode()
    if grpc_code(http_status) == grpc.StatusCode.UNAVAILABLE:
        status.details.add().Pack(RetryInfo(retry_delay={"seconds": RETRY_SECONDS}))
    data: bytes = status.SerializeToString()
    return data


def success_body(signal: Signal, outcome: Outcome, *, as_json: bool = False) -> bytes:
    if not outcome.rejected:
        return b"{}" if as_json else b""
    if as_json:
        count = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
        partial = {count: str(outcome.rejected), "errorMessage": outcome.explanation()}
        return json.dumps({"partialSuccess": partial}).encode()
    # The answer to logs has the same fields under other names.
    response = ExportTraceServiceResponse()
    response.partial_success.rejected_spans = outcome.rejected
    response.partial_success.error_message = outcome.explanation()
    return response.SerializeToString()


PROTOBUF = "application/x-protobuf"
JSON = "application/json"


def otlp_error_response(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None
) -> Response:
    """OTLP wants every error as a google.rpc.Status, in the request's own encoding."""
    as_json = media_type_of(request) != PROTOBUF
    return Response(
        error_body(status, message, as_json=as_json), status, headers, JSON if as_json else PROTOBUF
    )


def media_type_of(request: Request) -> str:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    return PROTOBUF if media_type == "application/protobuf" else media_type
