"""`GET /api/v1/export`. Whoever takes records away is on record before they get any."""

from collections.abc import Iterable, Iterator
from itertools import chain

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.export.exporting import MEDIA_TYPES, export
from flight_recorder_processor.export.formats.selection import Selection
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_ACCESS, AccessEvent, Record

_PARAMETERS = ("format", "run", "since", "until", "kind")
_CHUNK_BYTES = 1 << 16


def routes(recorder: Recorder) -> list[Route]:
    def serve_export(request: Request) -> Response:
        query, caller = request.query_params, request.state.caller
        if unknown := [name for name in query if name not in _PARAMETERS]:
            raise BadInput(f"{unknown[0]!r} is not a parameter. They are {', '.join(_PARAMETERS)}.")
        format = query.get("format", "jsonl")
        selection = Selection.parse(
            query.get("run"), query.get("since"), query.get("until"), query.getlist("kind")
        )
        chunks = _chunks(export(recorder.config, recorder.store, caller, selection, format))
        # Read first, so that a fault at the start still gets its own status.
        first = next(chunks)
        stated = {"format": format} | selection.stated()
        detail = " ".join(f"{key}={value}" for key, value in stated.items() if key != "run")
        event = AccessEvent(action="export", target=selection.run, role=caller.role, detail=detail)
        recorder.writer.append_own(Record(kind=KIND_ACCESS, access=event), caller)
        headers = {"Content-Disposition": f'attachment; filename="flight-recorder.{format}"'}
        return StreamingResponse(chain([first], chunks), media_type=MEDIA_TYPES[format], headers=headers)

    return [Route("GET", "/api/v1/export", "read", serve_export)]


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each chunk costs a hand-over between threads, so lines are joined."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
