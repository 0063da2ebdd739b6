"""One run's page."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.answers import Entry
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.findings import list_findings
from flight_recorder_processor.provenance.questions import FindingFilter, RunQuestion, make_question
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.console.findings_page import standing_review
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.parameters import parameter, rows_wanted
from flight_recorder_processor.web.console.steps import doings, steps_to_show
from flight_recorder_processor.writing.recorder import Recorder

_ROWS = 200

_KINDS_OF_READ: dict[str, Callable[[Entry], bool]] = {
    "external": lambda entry: entry.external,
    "private_or_secret": lambda entry: entry.sensitivity in ("private", "secret"),
    "observed": lambda entry: entry.origin == "observed",
    "declared": lambda entry: entry.origin == "declared",
    "inferred": lambda entry: entry.origin == "inferred",
    "shown": lambda entry: entry.shown,
    "late": lambda entry: entry.late,
}


def run(recorder: Recorder, request: Request) -> Response:
    snapshot, given = snapshot_for(request, recorder.store), request.query_params
    if not given.get("id"):
        raise BadInput("The address names no run.")
    asked = make_question(RunQuestion, run=given.get("id"), owner=given.get("owner"))
    if not asked.owner and len(namesakes := RunCatalog(snapshot).runs_named(asked.run)) > 1:
        return render(
            request, "namesakes.html", name=asked.run, owners=[each.key.owner for each in namesakes]
        )
    detail = registry.TIMELINE.answer(snapshot, asked, recorder.digest_key)
    text = parameter(request, "path").casefold()
    is_wanted = _KINDS_OF_READ.get(parameter(request, "only"), lambda entry: True)
    entries = [
        entry
        for entry in detail.manifest.entries
        if is_wanted(entry)
        and any(text in (name or "").casefold() for name in (entry.path, entry.sha256, entry.result_sha256))
    ]
    key = RunKey(detail.summary.owner, detail.summary.run)
    findings = list_findings(snapshot, FindingFilter(run=key.name)).findings
    return render(
        request,
        "run.html",
        detail=detail,
        steps=steps_to_show(detail),
        doings=doings,
        entries=sorted(entries, key=lambda entry: (not entry.external, not entry.shown)),
        programs=list(dict.fromkeys(name for step in detail.timeline for name in step.programs)),
        findings=[finding for finding in findings if finding.owner == key.owner],
        review=standing_review(snapshot, key),
        rows=rows_wanted(request, _ROWS),
        kinds_of_read=_KINDS_OF_READ,
        settings=recorder.config.console,
    )
