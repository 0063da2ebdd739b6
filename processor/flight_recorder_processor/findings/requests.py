"""What a person asks to have recorded. Files are looked at on their machine; these carry the results."""

from typing import Annotated

from msgspec import Meta

from flight_recorder_processor.provenance.questions import Place, Question

_Target = Annotated[str, Meta(pattern=r"^\s*[^\s\0][^\0]*\Z", max_length=8192)]


class SuspectRequest(Question, kw_only=True):
    target: _Target
    """Whatever `impact` takes."""
    place: Place | None = None
    reason: str | None = None
    by: str | None = None
    """A login. Where there is a token, its name counts instead."""


class ReviewRequest(Question, kw_only=True):
    target: _Target
    """A run, `sha256:HEX`, or a file's name with its `sha256`."""
    owner: str | None = None
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}\\Z")] | None = None
    path: str | None = None
    """The file's name within its repository."""
    note: str | None = None
    withdraw: bool = False
    by: str | None = None
