"""Starts a forwarder for each configured destination."""

import math
from collections.abc import Callable
from urllib.parse import urlsplit

from flight_recorder_processor.base.errors import BadInput, RecorderError
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.config import destinations
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.export.forwarding import metrics
from flight_recorder_processor.export.forwarding.batches import Batches
from flight_recorder_processor.export.forwarding.cursors import note_in_use
from flight_recorder_processor.export.forwarding.destinations.day_files import DayFiles
from flight_recorder_processor.export.forwarding.destinations.opensearch import OpenSearch
from flight_recorder_processor.export.forwarding.destinations.otlp_grpc import OtlpGrpc
from flight_recorder_processor.export.forwarding.destinations.otlp_http import OtlpHttp
from flight_recorder_processor.export.forwarding.destinations.splunk import Splunk
from flight_recorder_processor.export.forwarding.destinations.syslog import Syslog
from flight_recorder_processor.export.forwarding.destinations.webhook import Webhook
from flight_recorder_processor.export.forwarding.destinations.zipkin import Zipkin
from flight_recorder_processor.export.forwarding.forwarder import Forwarder
from flight_recorder_processor.export.forwarding.interface import Delivery, DestinationSender
from flight_recorder_processor.export.forwarding.status import lag_seconds
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.recorder import Recorder

_POLL_SECONDS = 0.25


def jobs(recorder: Recorder) -> list[Job]:
    """Raises BadInput for a missing secret or TLS file, so that it shows at the start."""
    config, store, log = recorder.config, recorder.store, recorder.writer.log
    started = []
    for destination in config.destinations:
        _refuse_own_address(config, destination)
        delivery = open_delivery(store, log, destination, recorder.writer.checkpoint)
        forwarder = Forwarder(store, log, destination, delivery)
        _publish_metrics(store, log, forwarder)
        # Each write to a file ends in a checkpoint, so files keep the checkpoints' pace.
        seconds = config.checkpoint_seconds if isinstance(delivery, DayFiles) else _POLL_SECONDS
        started.append(Job(f"forwarding to {forwarder.name}", forwarder.step, seconds, drains=True))
    note_in_use(store, log, [destination.label for destination in config.destinations])
    return started


def open_delivery(
    store: Store, log: Log, destination: destinations.DestinationSettings, sign: Callable[[], object]
) -> Delivery:
    if isinstance(destination, destinations.JsonlDestination):
        return DayFiles(store, log, destination, sign)
    return Batches(store, log, destination, open_sender(destination))


def open_sender(destination: destinations.NetworkDestination) -> DestinationSender:
    """Connects to nothing yet. Raises BadInput."""
    try:
        match destination:
            case destinations.OtlpDestination():
                return (
                    OtlpGrpc(destination) if destination.scheme.startswith("grpc") else OtlpHttp(destination)
                )
            case destinations.ZipkinDestination():
                return Zipkin(destination)
            case destinations.SyslogDestination():
                return Syslog(destination)
            case destinations.SplunkDestination():
                return Splunk(destination)
            case destinations.OpenSearchDestination():
                return OpenSearch(destination)
            case destinations.WebhookDestination():
                return Webhook(destination)
    except BadInput as error:
        raise BadInput(f"Destination {destination.label}: {error}") from None
    raise TypeError(destination.type)


def _refuse_own_address(config: Config, destination: destinations.DestinationSettings) -> None:
    if not isinstance(destination, destinations.OtlpDestination):
        return
    url = urlsplit(destination.url)
    for own in map(Address.parse, (config.http, config.grpc)):
        names = {own.host}
        if own.host in ("127.0.0.1", "localhost", "0.0.0.0", "::"):
            names |= {"127.0.0.1", "localhost"}
        if url.port == own.port and url.hostname in names:
            raise BadInput(
                f"{destination.address} is this recorder's own address, so it cannot be a destination. "
                "If a backend should have that port, move the recorder with --grpc and --http."
            )


def _publish_metrics(store: Store, log: Log, forwarder: Forwarder) -> None:
    def position() -> int:
        return forwarder.cursor.position() or 0

    def or_unknown(read: Callable[[], float]) -> Callable[[], float]:
        # A broken store must not take the whole of /metrics with it.
        def value() -> float:
            try:
                return read()
            except RecorderError:
                return math.nan

        return value

    name = forwarder.name
    metrics.LAG_RECORDS.labels(name).set_function(or_unknown(lambda: store.records.size(log) - position()))
    metrics.LAG_SECONDS.labels(name).set_function(or_unknown(lambda: lag_seconds(store, log, position())))
    metrics.ON_HOLD.labels(name).set_function(lambda: float(forwarder.failure is not None))
    metrics.STILL_ASIDE.labels(name).set_function(or_unknown(forwarder.cursor.set_aside_count))
    metrics.FAILURES.labels(name)
    metrics.SET_ASIDE.labels(name)
