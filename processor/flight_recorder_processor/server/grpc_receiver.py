"""OTLP/gRPC. Handlers take raw bytes, so a request is parsed once, by the code that HTTP uses."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.jobs import DRAIN_SECONDS
from flight_recorder_processor.config.access import TlsSettings
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ingest.admission import TooSlow
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.ingest.otlp.wire import Signal
from flight_recorder_processor.web.otlp_replies import error_body, grpc_code, refusal, success_body

Authenticate = Callable[[str | None, str], Caller]

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
# Threads beyond the admitted requests, so that the rest are refused at once. gRPC's own limit
# would answer RESOURCE_EXHAUSTED, on which a sender drops its data.
_REFUSING_THREADS = 8


@contextmanager
def serving_grpc(config: Config, intake: Intake, authenticate: Authenticate) -> Iterator[int]:
    """Yields the port, and answers what is in flight on the way out. Raises OSError if it cannot bind."""
    options = [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", intake.limits.request_bytes),
        # Collectors may be set to ping every ten seconds; by default that gets their connection closed.
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ]
    # Declared as streams, which are the same on the wire: a caller is checked before its message is read.
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {"Export": grpc.stream_unary_rpc_method_handler(partial(_export, intake, authenticate, signal))},
        )
        for signal, service in _SERVICES.items()
    ]
    with ThreadPoolExecutor(intake.limits.concurrent_requests + _REFUSING_THREADS, "grpc") as threads:
        server = grpc.server(threads, handlers, options=options)
        port = _bind(server, Address.parse(config.grpc), config.tls)
        server.start()
        try:
            yield port
        finally:
            server.stop(DRAIN_SECONDS).wait()


def _bind(server: grpc.Server, address: Address, tls: TlsSettings | None) -> int:
    try:
        if tls is None:
            return server.add_insecure_port(str(address))
        credentials = grpc.ssl_server_credentials(
            [(tls.key.read_bytes(), tls.cert.read_bytes())],
            tls.client_ca.read_bytes() if tls.client_ca else None,
            require_client_auth=tls.client_ca is not None,
        )
        return server.add_secure_port(str(address), credentials)
    except RuntimeError:
        causes = "the port is in use" + (", or gRPC cannot use the files of [tls]" if tls else "")
        raise OSError(f"Cannot listen on {address} (--grpc): {causes}.") from None


def _export(
    intake: Intake,
    authenticate: Authenticate,
    signal: Signal,
    messages: Iterator[bytes],
    context: grpc.ServicerContext,
) -> bytes:
    try:
        authorization = dict(context.invocation_metadata()).get("authorization")
        caller = authenticate(authorization if isinstance(authorization, str) else None, context.peer())
        with intake.bulk_lane.place(), intake.bulk_lane.room() as hold:
            body = _read_message(messages, context, intake.limits.read_seconds)
            hold(len(body))
            outcome = intake.accept_otlp(signal, caller, body)
    except Exception as error:
        refused = refusal(signal, error)
        context.set_trailing_metadata(
            (("grpc-status-details-bin", error_body(refused.http_status, str(refused))),)
        )
        context.abort(grpc_code(refused.http_status), str(refused))
    return success_body(signal, outcome)


def _read_message(messages: Iterator[bytes], context: grpc.ServicerContext, seconds: float) -> bytes:
    deadline = threading.Timer(seconds, context.cancel)
    deadline.start()
    try:
        return next(messages)
    except (StopIteration, grpc.RpcError):
        if deadline.finished.is_set():
            raise TooSlow(seconds) from None
        raise BadInput(
            "The call ended without a readable message. Compress with gzip, or not at all."
        ) from None
    finally:
        deadline.cancel()
