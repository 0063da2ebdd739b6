"""The console's addresses. The feed is at /feed because /events is the API."""

from flight_recorder_processor.web.asking import bounded
from flight_recorder_processor.web.console.pages import static_file, with_error_page
from flight_recorder_processor.web.console.views import Views
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.web.sign_in import SIGN_IN_PATH
from flight_recorder_processor.writing.recorder import Recorder


def routes(recorder: Recorder) -> list[Route]:
    views = Views(recorder)
    pages = {
        "/": views.runs,
        "/run": views.run,
        "/run/bundle": views.bundle,
        "/explain": views.explain,
        "/impact": views.impact,
        "/audit": views.audit,
        "/feed": views.events,
        "/integrity": views.integrity,
    }
    return [
        *(Route("GET", path, "console", bounded(with_error_page(view))) for path, view in pages.items()),
        Route("GET", SIGN_IN_PATH, "public", views.sign_in),
        Route("GET", "/static/{name}", "public", static_file),
    ]
