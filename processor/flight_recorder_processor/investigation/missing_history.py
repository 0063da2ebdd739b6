"""What an answer needed of git's history and this clone lacks, each with the command that fetches it."""

import shlex

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.provenance.answers import Blame, Explanation, Impact, Unknown
from flight_recorder_processor.provenance.check_answers import MISSING_HISTORY, BranchCheck
from flight_recorder_proto.git.repositories import Repository


class MissingHistory:
    """True if anything is missing."""

    def __init__(self) -> None:
        self._details: dict[tuple[str, str], str] = {}

    def __bool__(self) -> bool:
        return bool(self._details)

    def beyond_shallow_clone(self, repository: Repository, consequence: str) -> None:
        fix = "Run `git fetch --unshallow` there; for actions/checkout, set `fetch-depth: 0`."
        self._add(repository, "shallow", f"{repository.root} is a shallow clone: {consequence}. {fix}")

    def unfetched(self, repository: Repository, remote: str) -> None:
        """`remote` is empty unless it is a partial clone."""
        fetch = f"git fetch --refetch --no-filter {shlex.quote(remote)}"
        detail = (
            f"is a partial clone, and git could not fetch all that it needed. Run `{fetch}` there."
            if remote
            else "lacks the content of some files. `git fsck` lists them."
        )
        self._add(repository, "objects", f"{repository.root} {detail}")

    def branch(self, repository: Repository, name: str) -> None:
        fix = "Fetch it, or give a range that is here."
        self._add(
            repository, "branch", f"{repository.root} lacks {name}, so only the last commit was judged. {fix}"
        )

    def submodule(self, parent: Repository, path: str, problem: str, command: str) -> None:
        self._add(parent, f"/{path}", f"The submodule {path} {problem}. Run `{command}` in {parent.root}.")

    def add_to(self, answer: Explanation | Impact | Blame | BranchCheck) -> None:
        answer.unknown[:0] = [Unknown("", MISSING_HISTORY, detail) for detail in self._details.values()]
        answer.complete = answer.complete and not self

    def _add(self, repository: Repository, kind: str, detail: str) -> None:
        """One fetch mends all of a kind, so the first stands for them."""
        self._details.setdefault((repository.root, kind), printable(detail))
