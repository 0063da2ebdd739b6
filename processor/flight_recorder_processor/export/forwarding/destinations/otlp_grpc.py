"""OTLP over gRPC."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from flight_recorder_processor.config.destinations import OtlpDestination
from flight_recorder_processor.export.forwarding.destinations.credentials import Credentials
from flight_recorder_processor.export.forwarding.destinations.otlp import NoSuchService, OtlpSender
from flight_recorder_processor.export.forwarding.interface import Faulted, Hold, Rejected, TooBig, tls_context
from flight_recorder_processor.export.forwarding.otlp_messages import LOGS, TRACES

_METHODS = {
    TRACES: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    LOGS: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
# Backends also answer RESOURCE_EXHAUSTED over a rate limit, which is no record's fault.
_ABOUT_SIZE = re.compile(r"larger than|too (large|big)|message size|max\w* size", re.I)
_NOT_GRPC = re.compile(r"Failed parsing HTTP/2|http1\.x|Expected SETTINGS frame")
_INTERNAL_ERRORS = (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)
_ABOUT_CREDENTIALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class OtlpGrpc(OtlpSender):
    def __init__(self, settings: OtlpDestination) -> None:
        super().__init__(settings, Credentials(settings))
        if settings.uses_tls:
            # gRPC does not say what is wrong with a certificate file.
            tls_context(settings)
        self._channel: grpc.Channel | None = None

    def export(self, signal: str, request: bytes) -> bytes:
        self._channel = self._channel or self._connect()
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHODS[signal])
        try:
            return call(
                request,
                timeout=self.settings.timeout_seconds,
                metadata=tuple(self.credentials.headers({}).items()),
                compression=grpc.Compression.Gzip if self.settings.compression == "gzip" else None,
            )
        except grpc.RpcError as error:
            raise self._failure(error) from None

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _connect(self) -> grpc.Channel:
        settings = self.settings
        target = f"dns:///{urlsplit(settings.url).netloc}"
        options = [("grpc.use_local_subchannel_pool", 1)]
        if not settings.uses_tls:
            return grpc.insecure_channel(target, options)
        files = (settings.ca_file, settings.key_file or settings.cert_file, settings.cert_file)
        tls = grpc.ssl_channel_credentials(*(file.read_bytes() if file else None for file in files))
        return grpc.secure_channel(target, tls, options)

    def _failure(self, error: grpc.RpcError) -> Exception:
        code, details, delay = error.code(), error.details() or "", _retry_delay(error)
        reason = f"{self.settings.address}: {code.name}: {self.credentials.quote(details).rstrip('.')}."
        if code == grpc.StatusCode.INVALID_ARGUMENT:
            return Rejected(reason)
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and delay is None and _ABOUT_SIZE.search(details):
            return TooBig(reason)
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return NoSuchService(f"{reason} Check its address.")
        # A channel has a backoff of its own, of up to two minutes. A new one connects at once.
        self.close()
        if _NOT_GRPC.search(details):
            return Hold(
                f"{self.settings.address} is not a gRPC port. For OTLP/HTTP, use http:// or https://."
            )
        if code in _INTERNAL_ERRORS:
            return Faulted(reason, delay or 0)
        return Hold(f"{reason} Check its credentials." if code in _ABOUT_CREDENTIALS else reason, delay or 0)


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers: Any = error.trailing_metadata() or ()
    info = RetryInfo()
    with suppress(DecodeError):
        status = Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
        if any(detail.Unpack(info) for detail in status.details):
            return float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9)
    return None
