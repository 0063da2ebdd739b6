"""The application on the HTTP port."""

from starlette import routing
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from flight_recorder_processor.anchors import routes as anchor_routes
from flight_recorder_processor.events import routes as event_routes
from flight_recorder_processor.evidence import routes as evidence_routes
from flight_recorder_processor.export import routes as export_routes
from flight_recorder_processor.ingest import http_receiver
from flight_recorder_processor.recorder import Recorder
from flight_recorder_processor.web import monitoring, query_routes, sign_in
from flight_recorder_processor.web.console import routes as console_routes
from flight_recorder_processor.web.gate import Gate
from flight_recorder_processor.web.guarded import Guarded, error_response
from flight_recorder_processor.web.routing import Route


def all_routes(recorder: Recorder) -> list[Route]:
    """The first that matches a request answers it."""
    return [
        *http_receiver.routes(recorder),
        *monitoring.routes(recorder),
        *event_routes.routes(recorder),
        *query_routes.routes(recorder),
        *anchor_routes.routes(recorder),
        *evidence_routes.routes(recorder),
        *export_routes.routes(recorder),
        *console_routes.routes(recorder),
    ]


class App:
    """It takes only `Route`s, so nothing is served that has no access rule."""

    def __init__(self, routes: list[Route], gate: Gate) -> None:
        self.routes = routes
        self._served = [
            routing.Route(route.path, Guarded(route, gate), methods=[route.method]) for route in routes
        ]
        self._no_route = Guarded(Route("GET", "(no route)", "public", self._explain_no_route), gate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._served:
            match, found = route.matches(scope)
            if match is routing.Match.FULL:
                return await route.app({**scope, **found}, receive, send)
        return await self._no_route(scope, receive, send)

    async def _explain_no_route(self, request: Request) -> Response:
        near = [route for route in self._served if route.matches(request.scope)[0] is routing.Match.PARTIAL]
        if not near:
            return error_response(request, 404, "This recorder has no such route.")
        allowed = ", ".join(sorted({method for route in near for method in route.methods or ()}))
        response = error_response(request, 405, f"This route takes {allowed}.")
        response.headers["Allow"] = allowed
        return response


def build_app(recorder: Recorder, gate: Gate) -> App:
    return App([*all_routes(recorder), *sign_in.routes(gate)], gate)
