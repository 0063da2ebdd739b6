"""`/events`: status events in, and out again."""

from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.sender_threads import in_sender_thread
from flight_recorder_processor.status_events.feed import find_events, get_event, get_payload, scoped_to
from flight_recorder_processor.status_events.recording import record_event
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.status_events import MAX_PAYLOAD_BYTES

_JSON = "application/json"


def routes(recorder: Recorder) -> list[Route]:
    def snapshot(request: Request) -> Snapshot:
        return Snapshot(recorder.store, request.state.caller)

    async def receive(request: Request) -> Response:
        body = await read_small_body(request, MAX_PAYLOAD_BYTES, "payload")
        event_id, duplicate = await in_sender_thread(
            partial(record_event, recorder, request.state.caller, body)
        )
        answer = msgspec.json.encode({"id": event_id, "duplicate": duplicate})
        return Response(answer, 200 if duplicate else 201, {"Location": f"/events/{event_id}"}, _JSON)

    def feed(request: Request) -> Response:
        page = find_events(snapshot(request), recorder.digest_key, request.query_params.multi_items())
        return Response(msgspec.json.encode(page), media_type=_JSON)

    def event(request: Request) -> Response:
        view = snapshot(request)
        fields = msgspec.structs.asdict(get_event(view, request.path_params["id"]))
        return Response(msgspec.json.encode(fields | {"scoped_to": scoped_to(view)}), media_type=_JSON)

    def raw(request: Request) -> Response:
        return Response(get_payload(snapshot(request), request.path_params["id"]), media_type=_JSON)

    return [
        Route("POST", "/events", "ingest-token", receive),
        Route("GET", "/events", "read", feed),
        Route("GET", "/events/{id}", "read", event),
        Route("GET", "/events/{id}/raw", "read", raw),
    ]
