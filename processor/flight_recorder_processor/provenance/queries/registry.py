"""The queries by name, so that the Python API, the HTTP routes and the remote client cannot drift apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance import answers, check_answers, finding_answers, questions
from flight_recorder_processor.provenance.queries.audit import audit
from flight_recorder_processor.provenance.queries.blame import blame, find_holdings
from flight_recorder_processor.provenance.queries.check import check
from flight_recorder_processor.provenance.queries.checkpoints import signed_logs
from flight_recorder_processor.provenance.queries.explain import explain
from flight_recorder_processor.provenance.queries.findings import list_findings
from flight_recorder_processor.provenance.queries.impact import impact
from flight_recorder_processor.provenance.queries.repositories import recorded_repositories
from flight_recorder_processor.provenance.queries.run_list import list_runs
from flight_recorder_processor.provenance.queries.suspects import list_suspects
from flight_recorder_processor.provenance.queries.timeline import run_detail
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


RUNS = Query("runs", questions.RunFilter, answers.RunPage, list_runs)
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
    lambda snapshot, asked, key: run_detail(snapshot, asked.run, recorded_owner(snapshot, asked.owner, key)),
)
EXPLAIN = Query("explain", questions.ExplainQuestion, answers.Explanation, explain, takes_body=True)
IMPACT = Query("impact", questions.ImpactQuestion, answers.Impact, impact, takes_body=True)
REPOSITORIES = Query(
    "repositories",
    questions.Question,
    answers.RecordedRepositories,
    lambda snapshot, *_: recorded_repositories(snapshot),
)

BLAME = Query("blame", questions.BlameQuestion, answers.Blame, blame, takes_body=True)
HOLDINGS = Query("holdings", questions.HoldingQuestion, answers.Holdings, find_holdings, takes_body=True)
AUDIT = Query(
    "audit", questions.AuditFilter, answers.Audit, lambda snapshot, wanted, _: audit(snapshot, wanted)
)
FINDINGS = Query(
    "findings",
    questions.FindingFilter,
    finding_answers.FindingPage,
    lambda snapshot, wanted, _: list_findings(snapshot, wanted),
)
SUSPECTS = Query(
    "suspects", questions.Question, finding_answers.Suspects, lambda snapshot, *_: list_suspects(snapshot)
)
CHECK = Query("check", questions.CheckQuestion, check_answers.BranchCheck, check, takes_body=True)
CHECKPOINTS = Query(
    "checkpoints", questions.Question, check_answers.SignedLogs, lambda snapshot, *_: signed_logs(snapshot)
)
