"""The console's addresses. The feed is at /feed because /events is the API."""

from functools import partial

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from flight_recorder_processor.provenance.queries.findings import count_open
from flight_recorder_processor.web.asking import View, bounded, snapshot_for
from flight_recorder_processor.web.console import findings_page, lineage_pages, run_page, search
from flight_recorder_processor.web.console.pages import as_page, static_file
from flight_recorder_processor.web.console.parameters import known_parameters
from flight_recorder_processor.web.console.views import Views
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.web.sign_in import SIGN_IN_PATH
from flight_recorder_processor.writing.recorder import Recorder

_WITH_FORMS = ("/findings", "/run", "/explain", "/impact")


def routes(recorder: Recorder) -> list[Route]:
    views = Views(recorder)

    def home(request: Request) -> Response:
        if not known_parameters(request) and count_open(snapshot_for(request, recorder.store)):
            return RedirectResponse("/findings", 303)
        return views.runs(request)

    async def respond(request: Request) -> Response:
        await findings_page.read_form(request)
        return await bounded(as_page(recorder.config, partial(findings_page.respond, recorder)))(request)

    pages: dict[str, View] = {
        "/": home,
        "/findings": partial(findings_page.findings, recorder),
        "/search": partial(search.search, recorder),
        "/runs": views.runs,
        "/run": partial(run_page.run, recorder),
        "/run/bundle": views.bundle,
        "/explain": partial(lineage_pages.explain, recorder),
        "/impact": partial(lineage_pages.impact, recorder),
        "/blame": partial(lineage_pages.blame, recorder),
        "/audit": views.audit,
        "/feed": views.events,
        "/feed/payload": views.payload,
        "/integrity": views.integrity,
    }
    return [
        *(
            Route("GET", path, "console", bounded(as_page(recorder.config, view)))
            for path, view in pages.items()
        ),
        *(Route("POST", path, "console", respond) for path in _WITH_FORMS),
        Route("GET", SIGN_IN_PATH, "public", views.sign_in),
        Route("GET", "/static/{name}", "public", static_file),
    ]
