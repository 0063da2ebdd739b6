"""One view for each page. Records are read only through a Snapshot of the caller."""

from typing import NamedTuple, get_args

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.evidence.integrity import integrity
from flight_recorder_processor.export.forwarding.status import destination_statuses
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.notes import NoteError, parse_note
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.registry import AnswerType, Query
from flight_recorder_processor.provenance.questions import QuestionType, TaintFilter, make_question
from flight_recorder_processor.provenance.targets.people import LATEST_PEOPLE
from flight_recorder_processor.status_events.feed import find_events, get_payload
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.parameters import (
    known_parameters,
    parameter,
    parameters,
    rows_wanted,
)
from flight_recorder_processor.web.routes.bundles import bundle_response
from flight_recorder_processor.web.sign_in import SIGN_IN_ERRORS
from flight_recorder_processor.writing.recorder import Recorder

PAGE_SIZE = 50
_FIRST_QUERIES = 8
_MOST_QUERIES = 5000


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
        return render(request, "sign_in.html", problem=SIGN_IN_ERRORS.get(parameter(request, "error")))

    def runs(self, request: Request) -> Response:
        fields = parameters(request, *known_parameters(request))
        page = self._ask(request, registry.RUNS, limit=PAGE_SIZE, **fields)
        return render(request, "runs.html", page=page, taints=get_args(TaintFilter), people=LATEST_PEOPLE)

    def bundle(self, request: Request) -> Response:
        given = request.query_params
        return bundle_response(self._recorder, request.state.caller, given.get("id", ""), given.get("owner"))

    def audit(self, request: Request) -> Response:
        fields = parameters(request, "tool", "agent", "operation", "since", "until", "cursor")
        rows = min(rows_wanted(request, _FIRST_QUERIES), _MOST_QUERIES)
        audit = self._ask(request, registry.AUDIT, limit=max(PAGE_SIZE, rows + 1), **fields)
        erasable = self._recorder.config.erasable
        return render(
            request, "audit.html", audit=audit, rows=rows, erasable=erasable, settings=self._settings
        )

    def events(self, request: Request) -> Response:
        given = known_parameters(request).items()
        page = find_events(
            self._snapshot(request), self._recorder.digest_key, [("limit", str(PAGE_SIZE)), *given]
        )
        return render(request, "events.html", page=page)

    def payload(self, request: Request) -> Response:
        return Response(
            get_payload(self._snapshot(request), parameter(request, "id")), media_type="application/json"
        )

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


def _signed_size(note: str) -> int | None:
    try:
        return Checkpoint.parse(parse_note(note).text).size
    except NoteError:
        return None
