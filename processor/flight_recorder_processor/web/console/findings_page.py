"""The Findings page, and the forms that mark a suspect or record a review."""

from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from flight_recorder_processor.base.errors import BadInput, Refused
from flight_recorder_processor.findings import responding
from flight_recorder_processor.findings.requests import ReviewRequest, SuspectRequest
from flight_recorder_processor.investigation.configured_clones import CloneInvestigator
from flight_recorder_processor.provenance.finding_answers import Review, Suspect
from flight_recorder_processor.provenance.queries.findings import list_findings
from flight_recorder_processor.provenance.queries.suspects import describe_review, list_suspects
from flight_recorder_processor.provenance.questions import FindingFilter, QuestionType, make_question
from flight_recorder_processor.provenance.runs.responses import Reviewed, responses_in
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.console import links
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.parameters import parameter, parameters
from flight_recorder_processor.writing.recorder import Recorder

_PAGE_SIZE = 50
_MAX_FORM_BYTES = 64 << 10


def findings(recorder: Recorder, request: Request) -> Response:
    snapshot, fields = snapshot_for(request, recorder.store), parameters(request, "run", "cursor")
    wanted = make_question(FindingFilter, all=bool(parameter(request, "all")), limit=_PAGE_SIZE, **fields)
    page, suspects = list_findings(snapshot, wanted), list_suspects(snapshot).suspects
    return render(
        request, "findings.html", page=page, suspects=suspects, rules=recorder.config.findings.rules
    )


def standing_review(snapshot: Snapshot, subject: Reviewed) -> Review | None:
    stored = responses_in(snapshot).reviews.get(subject)
    return describe_review(snapshot, stored) if stored else None


def standing_suspect(
    recorder: Recorder, request: Request, investigator: CloneInvestigator, target: str, repo: str
) -> Suspect | None:
    snapshot = snapshot_for(request, recorder.store)
    if not target or not (suspects := list_suspects(snapshot).suspects):
        return None
    asked = SuspectRequest(target=target, place=investigator.place_of(target, repo))
    same = responding.standing_suspect(recorder, snapshot, asked)
    # A listed suspect's own link has its target as masked, which no longer gives its patterns.
    alike = (each for each in suspects if each.target == target and (not each.repos or repo in each.repos))
    return next((each for each in suspects if each.id == same), None) or next(alike, None)


async def read_form(request: Request) -> None:
    body = await read_small_body(request, _MAX_FORM_BYTES, "form")
    request.state.form = dict(parse_qsl(body.decode("latin-1")))


def respond(recorder: Recorder, request: Request) -> Response:
    """A form posts to its own page, so that whoever must sign in again comes back to it."""
    caller, form = request.state.caller, request.state.form
    if not caller.may_respond:
        raise Refused(f"This needs a token with the role respond, and this one has {caller.role}.")
    # BrowserGuard has refused any other site's Origin. A cookie that comes with none proves nothing.
    is_by_token = request.headers.get("authorization", "").lower().startswith("bearer")
    if not is_by_token and "origin" not in request.headers:
        raise Refused("This form came with no Origin header, so it may be another site's.")
    act, target = form.get("act"), form.get("target", "")
    if act == "suspect":
        responding.add_suspect(recorder, caller, _suspect(recorder, request, target))
        return RedirectResponse("/findings", 303)
    if act == "unsuspect":
        responding.remove_suspect(recorder, caller, _from_form(SuspectRequest, target=target))
    elif act in ("review", "withdraw"):
        fields = {name: form.get(name) for name in ("owner", "sha256", "path", "note")}
        asked = _from_form(ReviewRequest, target=target, withdraw=act == "withdraw", **fields)
        responding.review(recorder, caller, asked)
    else:
        raise BadInput("The form does not say what to do.")
    return RedirectResponse(links.url(request.url.path, **request.query_params), 303)


def _suspect(recorder: Recorder, request: Request, target: str) -> SuspectRequest:
    """Exactly what the Impact page was about."""
    form, folders = request.state.form, recorder.config.console.repositories
    investigator = CloneInvestigator(snapshot_for(request, recorder.store), recorder.digest_key, folders)
    place = investigator.place_of(target, form.get("repo", ""))
    return _from_form(SuspectRequest, target=target, place=place, reason=form.get("note"))


def _from_form(kind: type[QuestionType], /, **fields: object) -> QuestionType:
    try:
        return make_question(kind, **fields)
    except BadInput:
        raise BadInput("The form names nothing, or too long a name. Nothing was recorded.") from None
