"""Asks a recorder over HTTP."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
import msgspec

from flight_recorder_processor.base.errors import BadInput, Unauthenticated, Unavailable, error_from_status
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.provenance.check_answers import SignedLog
from flight_recorder_processor.provenance.queries.registry import CHECKPOINTS, AnswerType, Query
from flight_recorder_processor.provenance.questions import Question, QuestionType

_Answer = TypeVar("_Answer")

_TIMEOUT = httpx.Timeout(300, connect=10)
# The recorder may read the whole log before an export's first line.
_DOWNLOAD_TIMEOUT = httpx.Timeout(3600, connect=10)
# A recorder signs every two seconds, unless it is told otherwise.
_SIGNING_SECONDS = 10


class Remote:
    role = "read"
    """What the token must have, for the message to someone who gave none."""

    def __init__(self, url: str, token: str | None) -> None:
        """Raises BadInput."""
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
            httpx.URL(url.strip())
        except (ValueError, httpx.InvalidURL):
            is_valid = False
        if not is_valid:
            raise BadInput("--url must be the recorder's address, such as http://127.0.0.1:4318.")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise BadInput("The token holds characters that no token has. Copy it again.")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._has_token = bool(token)
        # A proxy would see a token that travels without TLS.
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_TIMEOUT,
            trust_env=parts.scheme == "https",
        )

    def ask(self, query: Query[QuestionType, AnswerType], question: QuestionType) -> AnswerType:
        if query.takes_body:
            return self.post(query.path, question, query.answer_type)
        return self._answer("GET", query.path, query.answer_type, params=msgspec.to_builtins(question))

    def signed_logs(self) -> list[SignedLog]:
        """Waits a little for checkpoints that cover every record there is now."""
        deadline = time.monotonic() + _SIGNING_SECONDS
        logs = self.ask(CHECKPOINTS, Question()).logs
        if not logs:
            return [self._public_checkpoint()]
        sizes = {log.log: log.size for log in logs}
        while any(log.signed_size < (log.size or 0) for log in logs) and time.monotonic() < deadline:
            time.sleep(0.2)
            latest = self.ask(CHECKPOINTS, Question()).logs
            logs = [msgspec.structs.replace(log, size=sizes[log.log]) for log in latest if log.log in sizes]
        return logs

    def _public_checkpoint(self) -> SignedLog:
        try:
            note = self._client.get(f"{self._url}/checkpoint").raise_for_status().text
            signed = SignedCheckpoint.parse(note, self._url).checkpoint
        except (httpx.HTTPError, NoteError) as error:
            raise Unavailable(f"The recorder at {self._url} gave no checkpoint: {error}.") from None
        return SignedLog(log=signed.origin, size=None, signed_size=signed.size, checkpoint=note)

    def post(self, path: str, body: Question, answer_type: type[_Answer]) -> _Answer:
        headers = {"Content-Type": "application/json"}
        return self._answer("POST", path, answer_type, content=msgspec.json.encode(body), headers=headers)

    def _answer(self, method: str, path: str, answer_type: type[_Answer], **request: Any) -> _Answer:
        try:
            response = self._client.request(method, self._url + path, **request)
        except httpx.HTTPError as error:
            raise Unavailable(f"The recorder at {self._url} cannot be reached: {error}.") from None
        if response.status_code == 200:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(response.content, type=answer_type)
        raise self._refusal(response)

    def download(self, path: str, query: Mapping[str, list[str]]) -> Iterator[bytes]:
        try:
            with self._client.stream(
                "GET", self._url + path, params=query, timeout=_DOWNLOAD_TIMEOUT
            ) as reply:
                is_file = "flight-recorder" in reply.headers.get("Content-Disposition", "")
                if reply.status_code != 200 or not is_file:
                    reply.read()
                    raise self._refusal(reply)
                yield from reply.iter_bytes()
        except httpx.HTTPError as error:
            message = f"The download from {self._url} failed, and any output is incomplete: {error}."
            raise Unavailable(message) from None

    def close(self) -> None:
        self._client.close()

    def _refusal(self, response: httpx.Response) -> Exception:
        try:
            message = msgspec.json.decode(response.content, type=_Failure).error
        except msgspec.DecodeError:
            return Unavailable(
                f"{self._url} answered HTTP {response.status_code}, not as a recorder does. Check --url."
            )
        if response.status_code == 401 and not self._has_token:
            return Unauthenticated(
                f"{self._url} needs a {self.role} token. Give --token, or set FLIGHT_RECORDER_TOKEN."
            )
        return error_from_status(response.status_code, message)


class _Failure(msgspec.Struct):
    error: str
