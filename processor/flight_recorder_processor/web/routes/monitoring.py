"""What probes and Prometheus ask."""

from contextlib import suppress

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from flight_recorder_processor.access.tokens import TokenTable
from flight_recorder_processor.base.callers import LOCAL_OWNER, Caller
from flight_recorder_processor.base.errors import RecorderError
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.findings.metrics import OpenFindings
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
# These show no more of any owner's activity than the public checkpoint does. They name the operator's
# destinations and anchors, so they are for `local` alone. The rest, even CPU time, are sums over all owners.
_HEALTH = (
    *(
        f"flight_recorder_destination_{name}"
        for name in ("lag_records", "lag_seconds", "on_hold", "set_aside_records")
    ),
    *(f"flight_recorder_anchor_{name}" for name in ("lag_records", "lag_seconds", "alarm")),
    *("flight_recorder_bad_tokens_total", "flight_recorder_bad_token_delay_seconds_total"),
)


def routes(recorder: Recorder) -> list[Route]:
    open_findings = OpenFindings(recorder.store)

    def health(request: Request) -> Response:
        stores = _working_stores(recorder)
        ok = all(stores.values())
        return JSONResponse({"ok": ok, **stores}, 200 if ok else 503)

    def ready(request: Request) -> Response:
        ok = all(_working_stores(recorder).values())
        return JSONResponse({"ready": ok}, 200 if ok else 503)

    def metrics(request: Request) -> Response:
        caller = request.state.caller
        scoped = _hides_counts(recorder, caller)
        names = _HEALTH if caller.owner == LOCAL_OWNER else ()
        shown = generate_latest(REGISTRY.restricted_registry(names) if scoped else REGISTRY)
        stores = _working_stores(recorder)
        gauges = _gauges(stores, scoped)
        # A store that fails is reported by its own gauge, which must not wait for it.
        if not scoped and all(stores.values()):
            with suppress(RecorderError):
                open_findings.add_to(gauges)
        return Response(generate_latest(gauges) + shown, media_type=_PROMETHEUS_TEXT)

    return [
        Route("GET", "/health", "public", health),
        Route("GET", "/ready", "public", ready),
        Route("GET", "/metrics", "read", metrics),
    ]


def _hides_counts(recorder: Recorder, caller: Caller) -> bool:
    if caller.sees_every_owner:
        return False
    return caller.owner != LOCAL_OWNER or TokenTable(recorder.store).has_had_other_owners()


def _working_stores(recorder: Recorder) -> dict[str, bool]:
    return {store: not fault for store, fault in recorder.readiness.faults()._asdict().items()}


def _gauges(stores: dict[str, bool], scoped: bool) -> CollectorRegistry:
    registry = CollectorRegistry()
    Gauge(
        "flight_recorder_metrics_scoped",
        "1 if counts are withheld because they cover other owners. An audit token sees them.",
        registry=registry,
    ).set(scoped)
    up = Gauge(
        "flight_recorder_store_up",
        "Whether a write to the store would succeed.",
        ["store"],
        registry=registry,
    )
    for store, works in stores.items():
        up.labels(store.removesuffix("_store")).set(works)
    return registry
