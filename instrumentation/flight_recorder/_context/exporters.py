"""At exit, keeps the SDK from waiting its full ten seconds on a recorder that has just failed to answer."""

from urllib.parse import urlsplit

from opentelemetry import trace

from flight_recorder_client.base.harmless import harmless

LAST_EXPORT_MILLISECONDS = 1000
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@harmless
def hurry_exports_to(url: str) -> None:
    """Exporters to other hosts are left alone. So is everything, in an SDK that lacks these private names."""
    processors = getattr(trace.get_tracer_provider(), "_active_span_processor", None)
    for processor in getattr(processors, "_span_processors", ()):
        endpoint = getattr(getattr(processor, "span_exporter", None), "_endpoint", "")
        batcher = getattr(processor, "_batch_processor", None)
        if batcher and endpoint and _host(endpoint) == _host(url):
            batcher.shutdown(timeout_millis=LAST_EXPORT_MILLISECONDS)


def _host(address: str) -> str | None:
    # gRPC exporters keep their address without its scheme.
    host = urlsplit(address if "://" in address else f"//{address}").hostname
    return "localhost" if host in _LOOPBACK else host
