"""What the queries take. Files and git are looked at on the caller's machine; these carry the results."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.findings import RUN_RULES
from flight_recorder_proto.lines.hashing import HASH_BYTES, MAX_JOINED_LINES

Flag = Literal[
    "rule_of_two",
    "no_intent",
    "unknown_outcome",
    "spooled",
    "denied",
    "conflict",
    "incomplete",
    "after_the_fact",
    "suspect",
    "reviewed",
]
TaintFilter = Literal["external", "none", "internal", "private", "secret"]
Operation = Literal["search", "recall", "open"]

_CHOICES = {"flag": Flag, "taint": TaintFilter, "operation": Operation}
_Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}\\Z")]
_CommitId = Annotated[str, Meta(pattern="^[0-9a-f]{7,64}\\Z")]

MAX_COMMITS = 1000
MAX_PAGE = 1000
MAX_LINES = 40_000

CHECK_RULES = (*RUN_RULES, "unverified_trailer")
DEFAULT_CHECK_RULES = ("suspect", "secret_exposure", "unverified_trailer")


class Question(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Times are texts that `times.parse_time` reads."""


class RunFilter(Question, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 20
    cursor: str | None = None
    search: str | None = None
    """Part of a run's name, principal, user, agent or purpose, in any letter case."""
    principal: str | None = None
    user: str | None = None
    owner: str | None = None
    since: str | None = None
    until: str | None = None
    taint: TaintFilter | None = None
    """A sensitivity means that level or a higher one."""
    flag: Flag | None = None


class RunQuestion(Question, kw_only=True):
    run: str
    owner: str | None = None


class Place(Question, kw_only=True):
    """The names under which a file may have been recorded."""

    path: str
    """Relative to the repository, if there is one."""
    repos: list[str] = []
    """The repository's identities. With neither these nor `absolute`, any repository matches, weakly."""
    absolute: list[str] = []
    relative: list[str] = []
    """Other paths by which a tool may have named it. They match only weakly."""


class HashedLine(NamedTuple):
    number: Annotated[int, Meta(ge=1)]
    hashes: Annotated[bytes, Meta(max_length=HASH_BYTES * MAX_JOINED_LINES)]
    """Unkeyed: its own, then of it joined with the next line, the next two, and so on. Empty if blank."""
    length: Annotated[int, Meta(ge=0)]
    """Of what was hashed. 0 for a secret or a blank line, and 1 for punctuation alone, which has no hash."""
    is_unique: bool
    is_asked: bool
    """Otherwise it is only there to be matched together with those that are."""
    committed: Annotated[int, Meta(ge=0, le=1 << 33)] = 0
    """When a commit brought it into this file, in seconds since the Unix epoch. 0 if that is not known."""


class FileLines(Question, kw_only=True):
    lines: Annotated[list[HashedLine], Meta(max_length=MAX_LINES)] = []
    """In order."""
    earlier: list[Place] = []
    """The names that the file had before."""
    others: list[Place] = []
    """Files from which a block may have been moved."""
    is_reformatted: bool = False
    """Of one line: its last change only gave another form to text that the file had."""
    is_from_work_tree: bool = False
    """In a commit: a filter keeps the text from git, so these are the lines that the file has now."""


class FileState(Question, kw_only=True):
    place: Place
    sha256: _Sha256 | None = None
    """None if the file is absent, or was not looked at."""
    trivial: bool = False
    before: list[_Sha256] = []
    """In a commit: what the file held in each parent."""
    unrebased: dict[_Sha256, _Sha256] = {}
    """In a commit: what the same change makes of earlier versions of the file, each with that version."""
    since: Annotated[int, Meta(ge=0, le=1 << 33)] = 0
    """In a commit: when the file's previous commit was authored, in seconds since the Unix epoch."""
    elsewhere: Annotated[int, Meta(ge=0, le=1 << 33)] = 0
    """In a commit: when another branch last changed the file before it, in the same unit. 0 for never."""
    lines: FileLines | None = None
    """In a commit, those that it added are asked about. None if the file is no text, or was not read."""


class Trailer(Question, kw_only=True):
    run: str
    read_manifest: str | None = None


class CommitFacts(Question, kw_only=True):
    id: _CommitId
    repos: list[str] = []
    patch_id: str | None = None
    committed: Annotated[int, Meta(ge=0, le=1 << 33)] | None = None
    """In seconds since the Unix epoch."""
    files: list[FileState] = []
    trailers: list[Trailer] = []
    optional: bool = False
    """A merge that adds nothing of its own needs no origin."""


class ExplainQuestion(Question, kw_only=True):
    """About commits, else a file, else what `target` says alone: `seq:N`, a commit id, a hash or a path."""

    target: Annotated[str, Meta(min_length=1)]
    commits: Annotated[list[CommitFacts], Meta(max_length=MAX_COMMITS)] | None = None
    file: FileState | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 50
    """Of the upstream runs that are listed, and of a file's earlier writers."""
    line: FileState | None = None
    """The file with one line asked about. `commits` or `file` then serve only if no write has that line."""


class CheckQuestion(Question, kw_only=True):
    target: Annotated[str, Meta(min_length=1)]
    """What the caller calls these commits."""
    commits: Annotated[list[CommitFacts], Meta(max_length=MAX_COMMITS)]
    fail_on: tuple[str, ...] = DEFAULT_CHECK_RULES
    authored: Annotated[int, Meta(ge=0, le=1 << 33)] = 0
    """When the oldest of them was, in seconds since the Unix epoch."""
    since: Annotated[int, Meta(ge=0, le=1 << 33)] = 0
    """When work on them could have begun, in the same unit."""


def check_rules(given: Iterable[str] | None) -> tuple[str, ...]:
    """Each text may list several. Raises BadInput: a misspelt or missing rule must not pass everything."""
    if given is None:
        return DEFAULT_CHECK_RULES
    rules = ",".join([given] if isinstance(given, str) else given).replace(",", " ").split()
    for rule in rules or [""]:
        if rule not in CHECK_RULES:
            raise BadInput(f"{rule!r} is not a rule. Choose from {', '.join(CHECK_RULES)}.")
    return tuple(dict.fromkeys(rules))


class BlameQuestion(Question, kw_only=True):
    file: FileState
    committed: Annotated[int, Meta(ge=0, le=1 << 33)] | None = None
    """For a file as a commit has it: the commit's time, after which no write counts."""


class HoldingQuestion(Question, kw_only=True):
    """Which lines of these files were added by the writes in these records."""

    files: list[FileState]
    records: Annotated[list[tuple[str, int]], Meta(max_length=100_000)]
    """The log and seq of each."""


class ImpactQuestion(Question, kw_only=True):
    target: str = ""
    """A URL, a host, a prefix, a path or `sha256:HEX`."""
    place: Place | None = None
    match: str | None = None
    since: str | None = None
    depth: Annotated[int, Meta(ge=0)] | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 500
    """Of the runs on one page."""
    cursor: str | None = None


class FindingFilter(Question, kw_only=True):
    all: bool = False
    """Closed ones too."""
    run: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 100
    cursor: str | None = None


class AuditFilter(Question, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 50
    """Of each list."""
    cursor: str | None = None
    tool: str | None = None
    agent: str | None = None
    operation: Operation | None = None
    since: str | None = None
    until: str | None = None
    window: Annotated[int, Meta(ge=1, le=1_000_000)] = 5000
    """How many of the latest lookups are counted."""


QuestionType = TypeVar("QuestionType", bound=Question)


def make_question(kind: type[QuestionType], /, **fields: object) -> QuestionType:
    """Checks the fields, which may be texts from a URL. None and "" mean not set. Raises BadInput."""
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    try:
        # Through JSON, which also refuses text that is not Unicode.
        return parse_question(kind, msgspec.json.encode(given))
    except UnicodeError:
        raise BadInput("The question holds text that is not valid Unicode.") from None


def parse_question(kind: type[QuestionType], document: bytes) -> QuestionType:
    """Raises BadInput."""
    try:
        return msgspec.json.decode(document, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = str(error).replace("$.", "")
    for name, choices in _CHOICES.items():
        if message.endswith(f"`{name}`"):
            raise BadInput(f"The {name} must be one of: {', '.join(get_args(choices))}.")
    raise BadInput(f"The question is not valid: {message}.")
