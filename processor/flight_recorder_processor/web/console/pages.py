"""Renders templates, and serves the files that they load."""

import hashlib
import mimetypes
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from flight_recorder_processor.base.errors import NotFound, RecorderError
from flight_recorder_processor.base.text import counted, line_ranges, printable
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.provenance.queries.sources import by_host
from flight_recorder_processor.provenance.rules.wording import MEANINGS
from flight_recorder_processor.provenance.runs.context import unknown_origins
from flight_recorder_processor.provenance.runs.gap_scopes import gap_scope_words
from flight_recorder_processor.provenance.targets.masked_names import is_masked
from flight_recorder_processor.web.console import links, wording
from flight_recorder_processor.web.console.commands import Commands
from flight_recorder_processor.web.console.parameters import known_parameters

SECTIONS = {
    "Findings": "/findings",
    "Runs": "/runs",
    "Explain": "/explain",
    "Impact": "/impact",
    "Audit": "/audit",
    "Events": "/feed",
    "Integrity": "/integrity",
}


def render(request: Request, template: str, status_code: int = 200, **values: object) -> Response:
    query = known_parameters(request)
    # Another filter starts again from the first page.
    filters = {name: value for name, value in query.items() if name != "cursor"}
    page = _environment().get_template(template)
    text = page.render(
        caller=getattr(request.state, "caller", None),
        commands=Commands(request),
        query=query,
        here=partial(links.url, request.scope["path"], **filters),
        **values,
    )
    return HTMLResponse(text, status_code)


def error_page(request: Request, status: int, message: str) -> Response:
    return render(request, "error.html", status, status=status, message=message)


def as_page(config: Config, view: Callable[[Request], Response]) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        request.state.config = config
        try:
            return view(request)
        except RecorderError as error:
            return error_page(request, error.http_status, str(error))

    return endpoint


def static_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _static_files():
        raise NotFound("The console has no such file.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(
        _static_files()[name], headers=headers, media_type=mimetypes.MimeTypes().guess_type(name)[0]
    )


@cache
def _static_files() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}


@cache
def _static_url(name: str) -> str:
    """Changes with the content, so that a browser may keep the file for ever."""
    return f"/static/{name}?v={hashlib.sha256(_static_files()[name]).hexdigest()[:8]}"


def _finalize(value: object) -> object:
    """Escaping leaves direction overrides alone, and one of those can disguise a path."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.tests["masked"] = is_masked
    environment.globals.update(
        links=links,
        say=wording,
        counted=counted,
        by_host=by_host,
        is_masked=is_masked,
        line_ranges=line_ranges,
        rule_meanings=MEANINGS,
        gap_scope_words=gap_scope_words,
        unknown_origins=unknown_origins,
        static=_static_url,
        sections=SECTIONS,
    )
    return environment
