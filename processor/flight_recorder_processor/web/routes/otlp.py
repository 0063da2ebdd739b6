"""OTLP/HTTP and the facts route. Success is answered only once the records are durable."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import get_args

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from flight_recorder_processor.base.errors import BadInput, RecorderError, Unavailable
from flight_recorder_processor.config.ingest import LimitSettings
from flight_recorder_processor.ingest.admission import RETRY_SECONDS, TooSlow
from flight_recorder_processor.ingest.fact_queue import SMALL_BYTES, FactRequest
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.ingest.otlp.compression import ENCODINGS, too_large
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

FACTS_PATH = "/api/v1/facts"


class UnsupportedMedia(BadInput):
    http_status = 415


def routes(intake: Intake) -> list[Route]:
    return [
        Route("POST", FACTS_PATH, "ingest", partial(_receive_facts, intake)),
        *(
            Route("POST", f"/v1/{signal}", "ingest", partial(_receive_otlp, intake, signal))
            for signal in get_args(Signal)
        ),
    ]


async def _receive_otlp(intake: Intake, signal: Signal, request: Request) -> Response:
    media_type = media_type_of(request)
    try:
        if media_type not in (PROTOBUF, JSON):
            raise UnsupportedMedia(f"Content-Type must be {PROTOBUF} or {JSON}.")
        lane, encoding = intake.bulk_lane, _encoding_of(request)
        with lane.place(), lane.room() as hold:
            body = await _read_body(request, intake.limits, hold)
            outcome = await asyncio.wrap_future(
                intake.submit_otlp(signal, request.state.caller, body, encoding, as_json=media_type == JSON)
            )
    except Exception as error:
        refused = refusal(signal, error)
        return otlp_error_response(request, refused.http_status, str(refused), _retry_header(refused))
    return Response(success_body(signal, outcome, as_json=media_type == JSON), media_type=media_type)


async def _receive_facts(intake: Intake, request: Request) -> Response:
    try:
        if media_type_of(request) != PROTOBUF:
            raise UnsupportedMedia(f"Content-Type must be {PROTOBUF}, and the body a FactBatch.")
        arrived, encoding = time.perf_counter(), _encoding_of(request)
        # Senders that stall can use up this room, so an intent needs none of it.
        with intake.fact_lane.room(always_fits=SMALL_BYTES) as hold:
            body = await _read_body(request, intake.limits, hold)
            receipts = await intake.fact_queue.receipts(
                FactRequest(request.state.caller, body, arrived, encoding)
            )
    except Exception as error:
        refused = refusal("facts", error)
        return JSONResponse({"error": str(refused)}, refused.http_status, _retry_header(refused))
    return Response(receipts.SerializeToString(), media_type=PROTOBUF)


def _encoding_of(request: Request) -> str:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ENCODINGS:
        raise UnsupportedMedia("Content-Encoding must be gzip, zstd, deflate, snappy or lz4, or be left out.")
    return encoding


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
