"""The queries by name, so that the Python API, the HTTP routes and the remote client cannot drift apart."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance import answers, check_answers, finding_answers, questions
from flight_recorder_processor.provenance.questions import QuestionType
from flight_recorder_processor.provenance.runs.manifests import find_manifest
from flight_recorder_processor.provenance.targets.people import recorded_owner
from flight_recorder_processor.store.snapshot import Snapshot

AnswerType = TypeVar("AnswerType", bound=answers.Answer)


@dataclass(frozen=True)
class Query(Generic[QuestionType, AnswerType]):
    name: str
    question_type: type[QuestionType]
    answer_type: type[AnswerType]
    answer: Callable[[Snapshot, QuestionType, DigestKey | None], AnswerType]
    takes_body: bool = False
    """Whether a question may hold more than a URL's parameters can."""

    @property
    def path(self) -> str:
        return f"/api/v1/{self.name}"


def _later(name: str) -> Callable[..., Any]:
    """A function of this package, imported when it is first called: a command asks only one or two."""
    return lambda *arguments: resolve_name(f"{__package__}.{name}")(*arguments)


RUNS = Query("runs", questions.RunFilter, answers.RunPage, _later("run_list:list_runs"))
MANIFEST = Query(
    "manifest",
    questions.RunQuestion,
    answers.Manifest,
    lambda snapshot, asked, key: find_manifest(
        snapshot, asked.run, recorded_owner(snapshot, asked.owner, key)
    ),
)
TIMELINE = Query(
    "timeline",
    questions.RunQuestion,
    answers.RunDetail,
    lambda snapshot, asked, key: _later("timeline:run_detail")(
        snapshot, asked.run, recorded_owner(snapshot, asked.owner, key)
    ),
)
EXPLAIN = Query(
    "explain", questions.ExplainQuestion, answers.Explanation, _later("explain:explain"), takes_body=True
)
IMPACT = Query("impact", questions.ImpactQuestion, answers.Impact, _later("impact:impact"), takes_body=True)
REPOSITORIES = Query(
    "repositories",
    questions.Question,
    answers.RecordedRepositories,
    lambda snapshot, *_: _later("repositories:recorded_repositories")(snapshot),
)

BLAME = Query("blame", questions.BlameQuestion, answers.Blame, _later("blame:blame"), takes_body=True)
HOLDINGS = Query(
    "holdings", questions.HoldingQuestion, answers.Holdings, _later("blame:find_holdings"), takes_body=True
)
AUDIT = Query(
    "audit",
    questions.AuditFilter,
    answers.Audit,
    lambda snapshot, wanted, _: _later("audit:audit")(snapshot, wanted),
)
FINDINGS = Query(
    "findings",
    questions.FindingFilter,
    finding_answers.FindingPage,
    lambda snapshot, wanted, _: _later("findings:list_findings")(snapshot, wanted),
)
SUSPECTS = Query(
    "suspects",
    questions.Question,
    finding_answers.Suspects,
    lambda snapshot, *_: _later("suspects:list_suspects")(snapshot),
)
CHECK = Query(
    "check", questions.CheckQuestion, check_answers.BranchCheck, _later("check:check"), takes_body=True
)
CHECKPOINTS = Query(
    "checkpoints",
    questions.Question,
    check_answers.SignedLogs,
    lambda snapshot, *_: _later("checkpoints:signed_logs")(snapshot),
)
