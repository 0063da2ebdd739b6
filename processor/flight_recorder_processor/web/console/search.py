"""The one search box: works out what a text names, and goes to the page for it."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.questions import ImpactQuestion, RunFilter, make_question
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.targets.spelling import commit_in
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.console import links
from flight_recorder_processor.web.console.lineage_pages import investigator_for
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.parameters import parameter
from flight_recorder_processor.web.console.wording import git_form
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.resources import is_url


def search(recorder: Recorder, request: Request) -> Response:
    text = parameter(request, "q")
    page = _page_for(recorder, request, text) if text else "/runs"
    return RedirectResponse(page, 303) if page else render(request, "search.html", text=text)


def _page_for(recorder: Recorder, request: Request, text: str) -> str | None:
    """What was both written and read goes to Explain, unless it is a URL."""
    snapshot, key = snapshot_for(request, recorder.store), recorder.digest_key

    def has_runs(name: str) -> bool:
        return bool(
            registry.RUNS.answer(snapshot, make_question(RunFilter, limit=1, **{name: text}), key).runs
        )

    if RunCatalog(snapshot).runs_named(text):
        return links.run_url(text)
    if text.startswith("seq:") or commit_in(text):
        return links.explain_url(text)
    if is_url(text) and not text.lower().startswith("file:"):
        return links.impact_url(text)
    if role := next(filter(has_runs, ("user", "principal", "owner")), None):
        return links.url("/runs", **{role: text})
    investigator = investigator_for(request, recorder)
    if any(clone.has_revision(text) for clone in investigator.clones):
        return links.explain_url(text)
    # A malformed hash, for one, is neither written nor read.
    with suppress(BadInput):
        if investigator.explain_in(None, text, "", limit=1).runs:
            return links.explain_url(text)
        readers = make_question(ImpactQuestion, target=text, depth=0, limit=1)
        if registry.IMPACT.answer(snapshot, readers, key).runs:
            return links.impact_url(text)
    if any(clone.has_change(text) for clone in investigator.clones):
        return links.explain_url(text)
    if has_runs("search"):
        return links.url("/runs", search=text)
    return links.explain_url(text) if git_form(text) else None
