"""A run's bundle over HTTP."""

import re

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.evidence.bundle import make_bundle
from flight_recorder_processor.provenance.targets.people import recorded_owner
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_ACCESS, AccessEvent, Record


def routes(recorder: Recorder) -> list[Route]:
    def bundle(request: Request) -> Response:
        run, owner = request.path_params["run"], request.query_params.get("owner")
        return bundle_response(recorder, request.state.caller, run, owner)

    return [Route("GET", "/api/v1/runs/{run:path}/bundle", "read", bundle)]


def bundle_response(recorder: Recorder, caller: Caller, run: str, owner: str | None = None) -> Response:
    """Nothing is handed out until the log says who asked for it."""
    snapshot = Snapshot(recorder.store, caller)
    bundle = make_bundle(
        snapshot, recorder.config.data, run, recorded_owner(snapshot, owner, recorder.digest_key)
    )
    event = AccessEvent(
        action="bundle", target=run, role=caller.role, owner=bundle.owner, detail=f"{bundle.records} records"
    )
    recorder.writer.append_own(Record(kind=KIND_ACCESS, access=event), caller)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", run)[:100]
    headers = {"Content-Disposition": f'attachment; filename="{name}.bundle.jsonl"'}
    return Response(bundle.content, headers=headers, media_type="application/jsonl")
