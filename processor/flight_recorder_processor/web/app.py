"""The application on the HTTP port."""

from starlette import routing
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.web import sign_in
from flight_recorder_processor.web.console import routes as console_routes
from flight_recorder_processor.web.console.pages import error_page
from flight_recorder_processor.web.guarded import Guarded, error_response
from flight_recorder_processor.web.routes import (
    bundles,
    export,
    monitoring,
    otlp,
    queries,
    responses,
    status_events,
    witness,
)
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder


def all_routes(recorder: Recorder, intake: Intake) -> list[Route]:
    """The first that matches a request answers it."""
    return [
        *otlp.routes(intake),
        *monitoring.routes(recorder),
        *status_events.routes(recorder),
        *queries.routes(recorder),
        *responses.routes(recorder),
        *witness.routes(recorder),
        *bundles.routes(recorder),
        *export.routes(recorder),
        *console_routes.routes(recorder),
    ]


class App:
    """It takes only `Route`s, so nothing is served that has no access rule."""

    def __init__(self, routes: list[Route], authenticator: Authenticator) -> None:
        self.routes = routes
        self._served = [
            routing.Route(route.path, Guarded(route, authenticator, _answer_error), methods=[route.method])
            for route in routes
        ]
        no_route = Route("GET", "(no route)", "public", self._explain_no_route)
        self._no_route = Guarded(no_route, authenticator, _answer_error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._served:
            match, found = route.matches(scope)
            if match is routing.Match.FULL:
                return await route.app({**scope, **found}, receive, send)
        return await self._no_route(scope, receive, send)

    async def _explain_no_route(self, request: Request) -> Response:
        page = request.scope["path"].rstrip("/")
        pages = {route.path for route in self.routes if (route.method, route.rule) == ("GET", "console")}
        if request.method == "GET" and page in {*pages, sign_in.SIGN_IN_PATH}:
            query = request.scope["query_string"].decode("latin-1")
            return RedirectResponse(f"{page}?{query}" if query else page, 308)
        near = [route for route in self._served if route.matches(request.scope)[0] is routing.Match.PARTIAL]
        if not near:
            return _answer_error(request, 404, "This recorder has no such route.")
        allowed = ", ".join(sorted({method for route in near for method in route.methods or ()}))
        response = _answer_error(request, 405, f"This route takes {allowed}.")
        response.headers["Allow"] = allowed
        return response


def _answer_error(request: Request, status: int, message: str) -> Response:
    """A person in a browser gets a page. The API answers in JSON, whoever asks."""
    is_browser = "application/xhtml+xml" in request.headers.get("accept", "")
    is_api = status == 401 or request.scope["path"].startswith(("/api/", "/events", "/v1/"))
    return (error_page if is_browser and not is_api else error_response)(request, status, message)


def build_app(recorder: Recorder, authenticator: Authenticator, intake: Intake) -> App:
    return App([*all_routes(recorder, intake), *sign_in.routes(authenticator)], authenticator)
