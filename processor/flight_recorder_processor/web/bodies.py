"""Small request bodies."""

from starlette.requests import Request

from flight_recorder_processor.base.errors import TooLarge


async def read_small_body(request: Request, limit: int, what: str) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise TooLarge(f"The {what} is over the limit of {limit} bytes.")
    return body
