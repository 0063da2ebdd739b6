"""Adds suspects and reviews to a data folder's log, or to a remote recorder's."""

import getpass
import hashlib
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from flight_recorder_processor.base.errors import BadInput, Refused
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.findings import responding
from flight_recorder_processor.findings.requests import ReviewRequest, SuspectRequest
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.investigation.git import as_text
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.investigation.local_log import LocalLog
from flight_recorder_processor.provenance.finding_answers import Review, Suspects
from flight_recorder_processor.provenance.questions import QuestionType, make_question
from flight_recorder_proto.resources import is_url, without_file_scheme

_Answer = TypeVar("_Answer")

# A run sets the first for its children, and coding agents set the others for their shells.
AGENT_VARIABLES = (
    "FLIGHT_RECORDER_RUN",
    *("CLAUDECODE", "CLAUDE_CODE_SESSION_ID"),
    *("CODEX_SESSION_ID", "CODEX_THREAD_ID", "CODEX_SANDBOX"),
    "GEMINI_CLI",
)


class Responder(Investigator):
    """Its methods raise RecorderError."""

    def add_suspect(self, target: str, reason: str | None = None, repo: Path | None = None) -> Suspects:
        return self._respond(responding.ADD_SUSPECT, self._suspect(target, reason, repo))

    def remove_suspect(self, target: str, reason: str | None = None, repo: Path | None = None) -> Suspects:
        _refuse_agents("suspect remove")
        return self._respond(responding.REMOVE_SUSPECT, self._suspect(target, reason, repo))

    def review(
        self,
        target: str,
        note: str | None = None,
        repo: Path | None = None,
        *,
        owner: str | None = None,
        withdraw: bool = False,
    ) -> Review:
        _refuse_agents("review")
        workplace, name, version = Workplace(repo, self._repositories), without_file_scheme(target), {}
        if workplace.has_file(name):
            with open(workplace.absolute(name), "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            version = {"sha256": digest, "path": workplace.place(name).path}
        fields = {"note": note, "owner": owner, "withdraw": withdraw, "by": _login(), **version}
        return self._respond(
            responding.REVIEW, make_question(ReviewRequest, target=as_text(target), **fields)
        )

    def _suspect(self, target: str, reason: str | None, repo: Path | None) -> SuspectRequest:
        name = without_file_scheme(target.strip())
        if not name:
            raise BadInput("Give a URL, a host, a prefix, a path or sha256:HEX.")
        place = None if is_url(name) else Workplace(repo, self._repositories).place(name)
        return make_question(SuspectRequest, target=as_text(target), place=place, reason=reason, by=_login())

    def _respond(
        self, response: responding.Response[QuestionType, _Answer], request: QuestionType
    ) -> _Answer:
        if not isinstance(self._log, LocalLog):
            self._log.role = "respond"
            return self._log.post(response.path, request, response.answer_type)
        with writer_for(self._log.config) as operate:
            answer = operate("respond", path=response.path, request=msgspec.to_builtins(request))
        return msgspec.convert(answer, response.answer_type)


def _refuse_agents(command: str) -> None:
    for name in AGENT_VARIABLES:
        if os.environ.get(name):
            raise Refused(
                f"`{command}` is for people, and {name} shows that this is a run or a coding agent's shell. "
                "A person must run it in their own terminal."
            )


def _login() -> str:
    try:
        return as_text(getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
