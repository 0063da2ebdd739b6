"""The log's checkpoint, and this recorder as a witness. A log's signature is the only authentication."""

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from flight_recorder_processor.anchors.witness import KnownLogs, Witness, load_witness_signer
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.ledger.witnessing import SIZE_CONTENT_TYPE, AddCheckpoint, WitnessRefusal
from flight_recorder_processor.web.bodies import read_small_body
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.checkpoints import stored_checkpoint
from flight_recorder_processor.writing.recorder import Recorder

# Room for a proof of 63 hashes and 16 of the largest signatures.
_MAX_REQUEST_BYTES = 128 << 10


def routes(recorder: Recorder) -> list[Route]:
    config, store = recorder.config, recorder.store
    known = KnownLogs(config, store)
    witness = Witness(load_witness_signer(config, store), store.state) if config.witness else None

    def checkpoint(request: Request) -> Response:
        # Not a fresh one: a caller who needs no token must not be able to cause writes.
        return PlainTextResponse(str(stored_checkpoint(store, recorder.writer.log).note))

    def cosign(body: str) -> str:
        asked = AddCheckpoint.parse(body)
        if witness is None:
            raise WitnessRefusal(404, "this recorder witnesses no log: list their keys under [witness]")
        return str(witness.add_checkpoint(asked, known.keys_of(asked.claim.checkpoint.origin)).signatures[-1])

    def follow(body: str) -> str:
        known.follow_rotation(body)
        return ""

    async def add_checkpoint(request: Request) -> Response:
        return await _answer(request, cosign)

    async def rotate_key(request: Request) -> Response:
        return await _answer(request, follow)

    def cosigned(request: Request) -> Response:
        held = witness.held(request.path_params["origin_hash"]) if witness else None
        return PlainTextResponse(str(held.note)) if held else PlainTextResponse("no such log\n", 404)

    return [
        Route("GET", "/checkpoint", "public", checkpoint),
        Route("POST", "/witness/add-checkpoint", "public", add_checkpoint),
        Route("POST", "/witness/rotate-key", "public", rotate_key),
        Route("GET", "/witness/{origin_hash}/checkpoint", "public", cosigned),
    ]


async def _answer(request: Request, handle: Callable[[str], str]) -> Response:
    body = await read_small_body(request, _MAX_REQUEST_BYTES, "request to the witness")
    try:
        return PlainTextResponse(await run_in_threadpool(handle, body.decode()))
    except (NoteError, UnicodeDecodeError) as error:
        return PlainTextResponse(f"the request cannot be read: {error}\n", 400)
    except WitnessRefusal as refusal:
        if refusal.http_status == 409:
            return Response(f"{refusal}\n", 409, {"Content-Type": SIZE_CONTENT_TYPE})
        return PlainTextResponse(f"{refusal}\n", refusal.http_status)
