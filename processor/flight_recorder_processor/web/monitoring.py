"""What probes and Prometheus ask."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from flight_recorder_processor.errors import RecorderError
from flight_recorder_processor.metrics import REGISTRY
from flight_recorder_processor.recorder import Recorder
from flight_recorder_processor.web.routing import Route

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def routes(recorder: Recorder) -> list[Route]:
    def health(request: Request) -> Response:
        stores = _working_stores(recorder)
        ok = all(stores.values())
        return JSONResponse({"ok": ok, **stores}, 200 if ok else 503)

    def ready(request: Request) -> Response:
        ok = _working_stores(recorder)["record_store"]
        return JSONResponse({"ready": ok}, 200 if ok else 503)

    def metrics(request: Request) -> Response:
        # Every count in REGISTRY, even of bytes or CPU time, is a sum over all owners.
        scoped = not request.state.caller.sees_every_owner
        counts = b"" if scoped else generate_latest(REGISTRY)
        return Response(generate_latest(_gauges(recorder, scoped)) + counts, media_type=_PROMETHEUS_TEXT)

    return [
        Route("GET", "/health", "public", health),
        Route("GET", "/ready", "public", ready),
        Route("GET", "/metrics", "read", metrics),
    ]


def _working_stores(recorder: Recorder) -> dict[str, bool]:
    store, log = recorder.store, recorder.writer.log
    return {
        "record_store": recorder.writer.healthy and _works(lambda: store.records.size(log)),
        "erasable_store": _works(lambda: store.erasable.get(log, [0])),
    }


def _works(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except RecorderError:
        return False
    return True


def _gauges(recorder: Recorder, scoped: bool) -> CollectorRegistry:
    registry = CollectorRegistry()
    Gauge(
        "flight_recorder_metrics_scoped",
        "1 if counts are withheld because they cover other owners. An audit token sees them.",
        registry=registry,
    ).set(scoped)
    up = Gauge("flight_recorder_store_up", "Whether the store works.", ["store"], registry=registry)
    for store, works in _working_stores(recorder).items():
        up.labels(store.removesuffix("_store")).set(works)
    return registry
