"""The application on the HTTP port."""

import inspect

from starlette import routing
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from flight_recorder_processor.errors import RecorderError, Unauthenticated
from flight_recorder_processor.recorder import Recorder
from flight_recorder_processor.web.gate import Gate
from flight_recorder_processor.web.routing import Route


def all_routes(recorder: Recorder) -> list[Route]:
    return [
        Route("GET", "/health", "public", lambda request: JSONResponse({"records": recorder.writer.healthy})),
    ]


def build_app(recorder: Recorder, gate: Gate) -> ASGIApp:
    return Starlette(routes=[_guarded(route, gate) for route in all_routes(recorder)])


def _guarded(route: Route, gate: Gate) -> routing.Route:
    async def endpoint(request: Request) -> Response:
        try:
            if route.rule == "ingest":
                request.state.caller = gate.authenticate_sender(request.headers.get("authorization"), "")
            elif route.rule != "public":
                raise Unauthenticated("This route needs a token.")
            response = await run_in_threadpool(route.endpoint, request)
            return await response if inspect.isawaitable(response) else response
        except RecorderError as error:
            return JSONResponse({"error": str(error)}, error.http_status)

    return routing.Route(route.path, endpoint, methods=[route.method])
