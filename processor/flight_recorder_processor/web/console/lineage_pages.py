"""Explain, Impact and Blame. Their answers are the command line's, from the same Investigator."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.investigation.configured_clones import Clone, CloneInvestigator
from flight_recorder_processor.provenance.answers import Actor, Blame, Explanation, LineWriter
from flight_recorder_processor.provenance.queries.graph import leading_sources
from flight_recorder_processor.provenance.questions import ImpactQuestion, make_question
from flight_recorder_processor.web.asking import snapshot_for
from flight_recorder_processor.web.console.drawing import draw
from flight_recorder_processor.web.console.findings_page import standing_review, standing_suspect
from flight_recorder_processor.web.console.pages import render
from flight_recorder_processor.web.console.parameters import parameter, parameters, rows_wanted
from flight_recorder_processor.web.console.wording import git_form
from flight_recorder_processor.writing.recorder import Recorder

_RUNS_A_PAGE = 200
_UPSTREAM_RUNS = 50
_MOST_UPSTREAM_RUNS = 100_000

_Values = dict[str, object]


class _LinesOfOneWriter(NamedTuple):
    first: int
    last: int
    evidence: str | None
    writer: LineWriter | None


def investigator_for(request: Request, recorder: Recorder) -> CloneInvestigator:
    snapshot = snapshot_for(request, recorder.store)
    return CloneInvestigator(snapshot, recorder.digest_key, recorder.config.console.repositories)


def explain(recorder: Recorder, request: Request) -> Response:
    target, log, repo = _target(request), parameter(request, "log"), parameter(request, "repo")
    rows = min(rows_wanted(request, _UPSTREAM_RUNS), _MOST_UPSTREAM_RUNS)

    def ask(investigator: CloneInvestigator) -> _Values:
        having = [clone for clone in investigator.clones if clone.has_change(target)]
        # A clone that lacks a revision can still say why: it may be shallow.
        likely = having or (investigator.clones if git_form(target) in ("commit", "revision") else [])
        clone = investigator.clone_for(target, repo, [each for each in likely if each.contains(target)])
        answer = investigator.explain_in(clone, f"{target}@{log}" if log else target, repo, rows)
        version = _version_to_review(answer, clone) if request.state.caller.may_respond else None
        snapshot = snapshot_for(request, recorder.store)
        return {
            "answer": answer,
            "drawing": draw(answer.graph),
            "clone": clone,
            "having": having,
            "is_file": bool(clone and clone.has_file(target)),
            "is_at_hand": clone in having,
            **_panels(answer),
            "rows": rows,
            "version": version,
            "review": version and standing_review(snapshot, bytes.fromhex(version[1])),
        }

    return _page(recorder, request, "explain.html", ask if target else None)


def impact(recorder: Recorder, request: Request) -> Response:
    target, repo = _target(request), parameter(request, "repo")

    def ask(investigator: CloneInvestigator) -> _Values:
        if not re.fullmatch("[0-9]{0,9}", parameter(request, "depth")):
            raise BadInput("The depth must be a number of steps, from 0.")
        fields = parameters(request, "match", "since", "depth", "cursor")
        question = make_question(ImpactQuestion, target=target, limit=_RUNS_A_PAGE, **fields)
        having = [clone for clone in investigator.clones if clone.has_path(target)]
        clone = investigator.clone_for(target, repo, having) if target else None
        answer = investigator.impact_in(clone, question, repo)
        within = clone.name if clone else repo
        return {
            "answer": answer,
            "drawing": draw(answer.graph),
            "clone": clone,
            "having": having,
            "suspect": standing_suspect(recorder, request, investigator, target, within),
        }

    return _page(recorder, request, "impact.html", ask if target or parameter(request, "match") else None)


def blame(recorder: Recorder, request: Request) -> Response:
    target, rev = _target(request), parameter(request, "rev")

    def ask(investigator: CloneInvestigator) -> _Values:
        having = [clone for clone in investigator.clones if clone.has_file(target)]
        likely = having or [clone for clone in investigator.clones if rev and clone.contains(target)]
        clone = investigator.clone_for(target, parameter(request, "repo"), likely)
        if clone is None:
            raise NotFound(f"No clone under `repositories` in the [console] table has a file {target}.")
        answer = investigator.blame_in(clone, target, rev or None)
        return {"answer": answer, "clone": clone, "having": having, "stretches": _stretches(answer)}

    return _page(recorder, request, "blame.html", ask if target else None)


def _page(
    recorder: Recorder, request: Request, template: str, ask: Callable[[CloneInvestigator], _Values] | None
) -> Response:
    """A bad question is answered under the search box, where it can be corrected."""
    investigator = investigator_for(request, recorder)
    values = {
        "answer": None,
        "problem": None,
        "clones": investigator.clones,
        "unreadable": investigator.unreadable,
    }
    try:
        found = ask(investigator) if ask else {}
    except (BadInput, NotFound) as error:
        return render(request, template, error.http_status, **values | {"problem": str(error)})
    return render(request, template, 200, **values | found)


def _target(request: Request) -> str:
    """A link to a recorded file names its repository, and that file's name may end in a space."""
    target = parameter(request, "target")
    return request.query_params["target"] if target and parameter(request, "repo") else target


def _panels(answer: Explanation) -> _Values:
    """The runs that made the change, and those before them. The readers of the sources come first."""
    readers = [source.via[0] for source in leading_sources(answer.sources)]
    authors = [run for run in answer.runs if run.evidence != "kept"] or answer.runs
    behind = {(run.owner, run.run) for run in answer.runs}
    earlier: list[Actor] = [
        run for run in answer.runs if run.evidence == "kept" and authors is not answer.runs
    ]
    earlier += (run for run in answer.upstream if (run.owner, run.run) not in behind)

    def rank(run: Actor) -> int:
        return readers.index(run.run) if run.run in readers else len(readers)

    return {"readers": readers, "authors": sorted(authors, key=rank), "earlier": sorted(earlier, key=rank)}


def _version_to_review(answer: Explanation, clone: Clone | None) -> tuple[str, str] | None:
    """The path and hash of the one version of a file that the answer is about, if there is one."""
    if clone:
        return clone.present_version(answer.target)
    writes = (write for run in answer.runs if run.evidence != "kept" for write in run.writes)
    versions = {(write.path, write.sha256) for write in writes}
    if answer.commits or len(versions) != 1:
        return None
    [(path, sha256)] = versions
    return (path, sha256.removeprefix("sha256:")) if sha256 else None


def _stretches(answer: Blame) -> list[_LinesOfOneWriter]:
    stretches = []
    for writer, group in groupby(answer.lines, key=lambda line: line.writer):
        lines = list(group)
        evidence = next((line.evidence for line in lines if line.evidence != "adjacent"), lines[0].evidence)
        by = None if writer is None else answer.writers[writer]
        stretches.append(_LinesOfOneWriter(lines[0].line, lines[-1].line, evidence, by))
    return stretches
