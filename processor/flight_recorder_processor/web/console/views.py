"""One view for each page. Records are read only through a Snapshot of the caller."""

from collections.abc import Callable
from typing import NamedTuple, get_args

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.evidence.integrity import integrity
from flight_recorder_processor.export.forwarding.status import destination_statuses
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.notes import NoteError, parse_note
from flight_recorder_processor.provenance.answers import Entry, Explanation, Impact
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.registry import AnswerType, Query
from flight_recorder_processor.provenance.questions import QuestionType, TaintFilter, make_question
from flight_recorder_processor.status_events.feed import find_events
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.console.drawing import draw
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.steps import steps_to_show
from flight_recorder_processor.web.routes.bundles import bundle_response
from flight_recorder_processor.web.sign_in import SIGN_IN_ERRORS
from flight_recorder_processor.writing.recorder import Recorder

PAGE_SIZE = 50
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


class _LogState(NamedTuple):
    origin: str
    size: int
    note: str
    signed_size: int | None


class Views:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._settings = recorder.config.console

    def sign_in(self, request: Request) -> Response:
        return render(request, "sign_in.html", problem=SIGN_IN_ERRORS.get(_parameter(request, "error")))

    def runs(self, request: Request) -> Response:
        names = ("search", "principal", "user", "owner", "since", "until", "taint", "flag", "cursor")
        page = self._ask(request, registry.RUNS, limit=PAGE_SIZE, **_parameters(request, *names))
        return render(request, "runs.html", page=page, taints=get_args(TaintFilter))

    def run(self, request: Request) -> Response:
        given = request.query_params
        detail = self._ask(request, registry.TIMELINE, run=given.get("id"), owner=given.get("owner"))
        text, rows = _parameter(request, "path").casefold(), _parameter(request, "rows")
        is_wanted = _KINDS_OF_READ.get(_parameter(request, "only"), lambda entry: True)
        entries = [
            entry
            for entry in detail.manifest.entries
            if is_wanted(entry)
            and any(
                text in (name or "").casefold() for name in (entry.path, entry.sha256, entry.result_sha256)
            )
        ]
        return render(
            request,
            "run.html",
            detail=detail,
            steps=steps_to_show(detail),
            entries=sorted(entries, key=lambda entry: (not entry.external, not entry.shown)),
            rows=max(_ROWS, int(rows[:7])) if rows.isdecimal() else _ROWS,
            kinds_of_read=_KINDS_OF_READ,
            settings=self._settings,
        )

    def bundle(self, request: Request) -> Response:
        given = request.query_params
        return bundle_response(self._recorder, request.state.caller, given.get("id", ""), given.get("owner"))

    def explain(self, request: Request) -> Response:
        target, log, place = _parameter(request, "target"), _parameter(request, "log"), _place(request)
        fields = {"target": f"{target}@{log}" if log else target, "file": place and {"place": place}}
        return _lineage(
            request,
            "explain.html",
            lambda: self._ask(request, registry.EXPLAIN, **fields) if target else None,
        )

    def impact(self, request: Request) -> Response:
        fields = _parameters(request, "target", "match", "since", "depth", "cursor") | {
            "place": _place(request)
        }
        fields["limit"] = _ROWS
        is_asked = fields["target"] or fields["match"]
        return _lineage(
            request,
            "impact.html",
            lambda: self._ask(request, registry.IMPACT, **fields) if is_asked else None,
        )

    def audit(self, request: Request) -> Response:
        fields = _parameters(request, "tool", "agent", "operation", "since", "until", "cursor")
        audit = self._ask(request, registry.AUDIT, limit=PAGE_SIZE, **fields)
        erasable = self._recorder.config.erasable
        return render(request, "audit.html", audit=audit, erasable=erasable, settings=self._settings)

    def events(self, request: Request) -> Response:
        parameters = [("limit", str(PAGE_SIZE)), *request.query_params.multi_items()]
        page = find_events(self._snapshot(request), self._recorder.digest_key, parameters)
        return render(request, "events.html", page=page)

    def integrity(self, request: Request) -> Response:
        config, store, snapshot = self._recorder.config, self._recorder.store, self._snapshot(request)
        logs = []
        for log, size in snapshot.sizes.items():
            note = store.records.latest_checkpoint(log) or ""
            logs.append(_LogState(log.origin, size, note, _signed_size(note)))
        return render(
            request,
            "integrity.html",
            logs=logs,
            integrity=integrity(config, store),
            destinations=destination_statuses(config, store),
            # The reason for a fault can name another owner's run, or a host of the operator's.
            with_reasons=not snapshot.scoped,
        )

    def _snapshot(self, request: Request) -> Snapshot:
        return snapshot_for(request, self._recorder.store)

    def _ask(
        self, request: Request, query: Query[QuestionType, AnswerType], /, **fields: object
    ) -> AnswerType:
        question = make_question(query.question_type, **fields)
        return query.answer(self._snapshot(request), question, self._recorder.digest_key)


def _lineage(request: Request, template: str, ask: Callable[[], Explanation | Impact | None]) -> Response:
    """A bad question is answered under the search box, where it can be corrected."""
    try:
        answer = ask()
    except (BadInput, NotFound) as error:
        return render(request, template, error.http_status, answer=None, problem=str(error))
    return render(request, template, answer=answer, problem=None, drawing=answer and draw(answer.graph))


def _parameter(request: Request, name: str) -> str:
    return request.query_params.get(name, "").strip()


def _parameters(request: Request, *names: str) -> dict[str, object]:
    return {name: _parameter(request, name) for name in names}


def _place(request: Request) -> dict[str, object] | None:
    """`repo` is a repository's identity as records hold it, never a folder to look in."""
    repo = _parameter(request, "repo")
    return {"path": request.query_params.get("target", ""), "repos": [repo]} if repo else None


def _signed_size(note: str) -> int | None:
    try:
        return Checkpoint.parse(parse_note(note).text).size
    except NoteError:
        return None
