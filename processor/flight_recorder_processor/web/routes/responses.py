"""Suspects and reviews under /api/v1."""

from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.findings import responding
from flight_recorder_processor.provenance.questions import parse_question
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder

_MAX_REQUEST_BYTES = 64 << 10


def routes(recorder: Recorder) -> list[Route]:
    def post(response: responding.Response[Any, Any]) -> Route:
        async def endpoint(request: Request) -> Response:
            body = await read_small_body(request, _MAX_REQUEST_BYTES, "request")
            asked = parse_question(response.request_type, body)
            answer = await run_in_threadpool(response.make, recorder, request.state.caller, asked)
            return Response(msgspec.json.encode(answer), media_type="application/json")

        return Route("POST", response.path, "respond", endpoint)

    return [*map(post, responding.RESPONSES)]
