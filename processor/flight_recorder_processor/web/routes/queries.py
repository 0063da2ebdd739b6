"""The provenance queries under /api/v1. They read the log and nothing else: no file, and no git."""

from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.mermaid import to_mermaid
from flight_recorder_processor.provenance.queries.registry import Query
from flight_recorder_processor.provenance.questions import Question, make_question, parse_question
from flight_recorder_processor.provenance.targets.find_origins import COMMIT_ID
from flight_recorder_processor.provenance.targets.spelling import commit_in
from flight_recorder_processor.web.asking import bounded, snapshot_for
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.resources import normalise_path

_MAX_QUESTION_BYTES = 16 << 20


def routes(recorder: Recorder) -> list[Route]:
    def respond(request: Request, query: Query[Any, Any], question: Question) -> Response:
        form = request.query_params.get("format", "json")
        if form != "json" and not (form == "mermaid" and query in (registry.EXPLAIN, registry.IMPACT)):
            raise BadInput("The format must be json; or mermaid, for explain and impact.")
        answer = query.answer(snapshot_for(request, recorder.store), question, recorder.digest_key)
        if form == "mermaid":
            return PlainTextResponse(to_mermaid(answer.graph) + "\n")
        return Response(msgspec.json.encode(answer), media_type="application/json")

    def get(query: Query[Any, Any], path: str = "") -> Route:
        def endpoint(request: Request) -> Response:
            return respond(request, query, make_question(query.question_type, **_fields(request, query)))

        return Route("GET", path or query.path, "read", bounded(endpoint))

    def post(query: Query[Any, Any]) -> Route:
        async def endpoint(request: Request) -> Response:
            body = await read_small_body(request, _MAX_QUESTION_BYTES, "question")
            return await bounded(
                lambda _: respond(request, query, parse_question(query.question_type, body))
            )(request)

        return Route("POST", query.path, "read", endpoint)

    return [
        get(registry.RUNS),
        get(registry.MANIFEST),
        get(registry.TIMELINE),
        get(registry.EXPLAIN),
        get(registry.IMPACT),
        get(registry.AUDIT),
        get(registry.FINDINGS),
        get(registry.SUSPECTS),
        get(registry.REPOSITORIES),
        get(registry.CHECKPOINTS),
        get(registry.MANIFEST, "/api/v1/runs/{run:path}/manifest"),
        get(registry.TIMELINE, "/api/v1/runs/{run:path}/timeline"),
        post(registry.EXPLAIN),
        post(registry.IMPACT),
        post(registry.BLAME),
        post(registry.HOLDINGS),
        post(registry.CHECK),
    ]


def _fields(request: Request, query: Query[Any, Any]) -> dict[str, object]:
    fields: dict[str, object] = {**request.query_params, **request.path_params}
    fields.pop("format", None)
    if not query.takes_body:
        return fields
    # `repo` is a repository's identity as records hold it, never a folder to look in.
    repo = fields.pop("repo", None)
    sha256 = fields.pop("sha256", None) if query is registry.EXPLAIN else None
    place = {"path": normalise_path(str(fields.get("target", ""))), "repos": [repo] if repo else []}
    if query is registry.IMPACT and repo:
        fields["place"] = place
    elif sha256 or (repo and not _names_no_file(str(fields.get("target", "")))):
        fields["file"] = {"place": place, "sha256": str(sha256).removeprefix("sha256:") if sha256 else None}
    return fields


def _names_no_file(target: str) -> bool:
    return target.startswith(("seq:", "sha256:")) or bool(commit_in(target) or COMMIT_ID.fullmatch(target))
