"""OTLP/HTTP and the facts route. Success is answered only once the records are durable."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar, get_args

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from flight_recorder_processor.base.errors import BadInput, RecorderError, Unavailable
from flight_recorder_processor.config.ingest import LimitSettings
from flight_recorder_processor.ingest.admission import RETRY_SECONDS, Lane, TooSlow
from flight_recorder_processor.ingest.intake import Intake, intake_of
from flight_recorder_processor.ingest.otlp.compression import ENCODINGS, decompress, too_large
from flight_recorder_processor.ingest.otlp.wire import Signal
from flight_recorder_processor.web.otlp_replies import (
    JSON,
    PROTOBUF,
    media_type_of,
    otlp_error_response,
    refusal,
    success_body,
)
from flight_recorder_processor.web.routing import Route
from flight_recorder_processor.writing.recorder import Recorder

_SMALL_FACTS_BYTES = 16 << 10

_Result = TypeVar("_Result")


class UnsupportedMedia(BadInput):
    http_status = 415


def routes(recorder: Recorder) -> list[Route]:
    intake = intake_of(recorder)
    return [
        *(
            Route("POST", f"/v1/{signal}", "ingest", partial(_receive_otlp, intake, signal))
            for signal in get_args(Signal)
        ),
        Route("POST", "/api/v1/facts", "ingest", partial(_receive_facts, intake)),
    ]


async def _receive_otlp(intake: Intake, signal: Signal, request: Request) -> Response:
    media_type = media_type_of(request)
    try:
        if media_type not in (PROTOBUF, JSON):
            raise UnsupportedMedia(f"Content-Type must be {PROTOBUF} or {JSON}.")
        accept = partial(intake.accept_otlp, signal, request.state.caller, as_json=media_type == JSON)
        lane, encoding = intake.bulk_lane, _encoding_of(request)
        with lane.place(), lane.room() as hold:
            body = await _read_body(request, intake.limits, hold)
            outcome = await _process(lane, accept, body, encoding, intake.limits)
    except Exception as error:
        refused = refusal(signal, error)
        return otlp_error_response(request, refused.http_status, str(refused), _retry_header(refused))
    return Response(success_body(signal, outcome, as_json=media_type == JSON), media_type=media_type)


async def _receive_facts(intake: Intake, request: Request) -> Response:
    try:
        if media_type_of(request) != PROTOBUF:
            raise UnsupportedMedia(f"Content-Type must be {PROTOBUF}, and the body a FactBatch.")
        accept = partial(intake.accept_facts, request.state.caller, arrived=time.perf_counter())
        lane, encoding = intake.fact_lane, _encoding_of(request)
        # A place is taken only by a request that has arrived, so senders that stall keep no intent out.
        with lane.room(always_fits=_SMALL_FACTS_BYTES) as hold:
            body = await _read_body(request, intake.limits, hold)
            with lane.place():
                receipts = await _process(lane, accept, body, encoding, intake.limits)
    except Exception as error:
        refused = refusal("facts", error)
        return JSONResponse({"error": str(refused)}, refused.http_status, _retry_header(refused))
    return Response(receipts.SerializeToString(), media_type=PROTOBUF)


def _encoding_of(request: Request) -> str:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ENCODINGS:
        raise UnsupportedMedia("Content-Encoding must be gzip, zstd, deflate, snappy or lz4, or be left out.")
    return encoding


async def _process(
    lane: Lane, accept: Callable[[bytes], _Result], body: bytes, encoding: str, limits: LimitSettings
) -> _Result:
    return await asyncio.get_running_loop().run_in_executor(
        lane.workers, lambda: accept(decompress(body, encoding, limits.request_bytes))
    )


async def _read_body(request: Request, limits: LimitSettings, hold: Callable[[int], None]) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limits.request_bytes:
        raise too_large(limits.request_bytes)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(limits.read_seconds):
            async for chunk in request.stream():
                size += len(chunk)
                if size > limits.request_bytes:
                    raise too_large(limits.request_bytes)
                hold(len(chunk))
                chunks.append(chunk)
    except TimeoutError:
        raise TooSlow(limits.read_seconds) from None
    except ClientDisconnect:
        raise BadInput("The sender went away before its request was complete.") from None
    return b"".join(chunks)


def _retry_header(error: RecorderError) -> dict[str, str]:
    return {"Retry-After": str(RETRY_SECONDS)} if error.http_status == Unavailable.http_status else {}
