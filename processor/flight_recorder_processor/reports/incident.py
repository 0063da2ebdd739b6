"""`impact` as an incident report, in Markdown."""

from collections import defaultdict
from collections.abc import Callable

from flight_recorder_processor.base.text import counted, line_ranges, printable
from flight_recorder_processor.provenance.answers import Action, AffectedRun, Impact, Version, Write
from flight_recorder_processor.provenance.check_answers import SignedLog
from flight_recorder_processor.reports.markdown import code, gap_lines, section, some, who
from flight_recorder_proto.resources import is_url

_MOST = 50
_NAMED = 3
_RANGES = 12
_CUTS = {
    "depth": "It reached further than `--depth`.",
    "commits": "The total of commits is a lower bound: git was searched for this page's runs only.",
    "versions": "More versions of the source were seen than are listed.",
    "unknown": "More runs have gaps than are listed.",
    "kept_in": "More appends kept its text than are listed.",
}


def incident_report(
    answer: Impact, logs: list[SignedLog], was_searched: Callable[[Write], bool], *, everything: bool = False
) -> str:
    """`was_searched` says whether a write's file lies in the work tree that `still_in` is about."""
    most = None if everything else _MOST
    blocks = [f"# Incident report: {code(answer.target)}", _summary(answer)]
    if answer.runs:
        held, unchecked, gone = _holders(answer.runs, was_searched)
        blocks += [
            *section("## The source", [*map(_version, answer.versions)], most),
            *section("## People affected", _people(answer), most, otherwise="No run names its user."),
            *section("## Commits to revert", _commits(answer.runs), most, otherwise="None was found."),
            *section(
                "## Files and memories that still hold its text",
                held + unchecked,
                most,
                otherwise="None was found in this work tree.",
            ),
            *section(
                "Written too, but no longer found in this work tree. Other branches may have them:",
                gone,
                most,
            ),
            *section("## Other actions", _actions(answer.runs), most, otherwise="None is recorded."),
            *section("## Runs", [*map(_run, answer.runs)], most),
        ]
    blocks += section("## Near matches", [*map(code, answer.near_matches)], most)
    blocks += section(
        "## What the records cannot rule out",
        _limits(answer),
        most,
        otherwise="No gap could hide more. An agent that was never recorded leaves no gap.",
    )
    blocks += section("## Notes", [*map(code, answer.notes)], most)
    return "\n\n".join([*blocks, *_checkpoints(logs)]) + "\n"


def _summary(answer: Impact) -> str:
    totals = answer.totals
    if not totals.runs:
        return "No recorded run read it." + " Gaps in the records could hide one that did." * (
            not answer.complete
        )
    counts = {
        "user": len(answer.users),
        "file": totals.files,
        "commit": totals.commits,
        "other action": totals.actions,
    }
    reach = ", ".join(
        counted(count, noun) for noun, count in ({"run": totals.runs} | counts).items() if count
    )
    return f"First read {_time(answer.first_seen)}, and last {_time(answer.last_seen)}. It reached {reach}."


def _time(time: str | None) -> str:
    return f"{(time or '')[:19].replace('T', ' ')} UTC"


def _version(version: Version) -> str:
    digest = version.sha256 or version.result_sha256
    readers = counted(version.run_count or len(version.runs), "run")
    name = _named(version.path, version.repo) + (f", {code(digest)}" if digest else "")
    return f"{name}: first read {_time(version.first_seen)} by {some(version.runs[:1], 1)}; {readers} in all"


def _named(path: str, repo: str | None) -> str:
    return code(path) + (f" in {code(repo)}" if repo else "")


def _people(answer: Impact) -> list[str]:
    runs = defaultdict(list)
    for run in answer.runs:
        runs[run.on_behalf_of].append(run)
    people = [
        code(user)
        + (
            f": {counted(len(runs[user]), 'run')}, from {_time(min(run.since for run in runs[user]))}"
            if runs[user]
            else ""
        )
        for user in answer.users
    ]
    return people + [f"No user is named in {counted(len(runs[None]), 'run')}"] * bool(people and runs[None])


def _commits(runs: list[AffectedRun]) -> list[str]:
    behind = defaultdict(list)
    for run in runs:
        for commit in run.commits:
            behind[commit].append(run)
    items = []
    for commit, authors in behind.items():
        writes = [write for run in authors for write in run.writes if write.commit == commit]
        what = (
            f"changes {some((write.path for write in writes), _NAMED)}, by" if writes else "holds the text of"
        )
        where = f" in {code(writes[0].repo)}" if writes and writes[0].repo else ""
        items.append(f"{code(commit)}{where} {what} {_names(authors)}")
    return items


def _names(runs: list[AffectedRun]) -> str:
    return some((run.run for run in runs), _NAMED) + " (at or beyond a review)" * all(
        run.reviewed for run in runs
    )


def _holders(
    runs: list[AffectedRun], was_searched: Callable[[Write], bool]
) -> tuple[list[str], list[str], list[str]]:
    """What holds affected text now, what nobody looked into, and what no longer does."""
    present: dict[str, list[tuple[AffectedRun, list[int] | None]]] = defaultdict(list)
    written: dict[tuple[str, str | None], list[tuple[AffectedRun, Write]]] = defaultdict(list)
    for run in runs:
        for file in run.still_in:
            present[file.path].append((run, file.lines))
        for write in run.writes:
            written[write.path, write.repo].append((run, write))
    held = [
        f"{code(path)}: {_lines([lines for _, lines in found])}, from {_names([run for run, _ in found])}"
        for path, found in present.items()
    ]
    unchecked, gone = [], []
    for (path, repo), writes in written.items():
        last = max((write for _, write in writes), key=lambda write: write.time)
        writers = f"from {_names([run for run, _ in writes])}"
        if not was_searched(last):
            is_removed = last.change == "remove" and last.status == "ok"
            why = (
                "an affected run removed it"
                if is_removed
                else "**not checked**, since it is "
                + ("not a file" if is_url(path) else "not in this work tree")
            )
            unchecked.append(f"{_named(path, repo)}: {why}; last changed {_time(last.time)}, {writers}")
        elif not any(path == name or (not repo and path.endswith(f"/{name}")) for name in present):
            gone.append(f"{code(path)}, {writers}")
    return held, unchecked, gone


def _lines(found: list[list[int] | None]) -> str:
    numbers = sorted({number for lines in found for number in lines or ()})
    ranges = [f"{start}-{end}" if end > start else str(start) for start, end in line_ranges(numbers)]
    listed = [f"line{'s' * (len(numbers) > 1)} {some(ranges, _RANGES, str)}"] * bool(numbers)
    return ", and ".join(listed + ["maybe any line, since not all can be compared"] * (None in found))


def _actions(runs: list[AffectedRun]) -> list[str]:
    """A run's repeated calls share a line."""
    items = []
    for run in runs:
        alike = defaultdict(list)
        for action in run.actions:
            alike[_action(action)].append(action.time)
        items += [
            f"{_time(min(times))}: {what}{f', {len(times):,} times' * (len(times) > 1)}, by {_names([run])}"
            for what, times in alike.items()
        ]
    return items


def _action(action: Action) -> str:
    subject = f" on {code(action.subject)}" if action.subject else ""
    programs = f" running {some(action.programs, _NAMED)}" if action.programs else ""
    outcome = "outcome unknown" if action.status == "unknown" else action.status.replace("_", " ")
    return f"{code(action.tool)}{subject}{programs} ({outcome})"


def _run(run: AffectedRun) -> str:
    link = run.fed_by[0] if run.depth and run.fed_by else None
    way = "read the source" if not run.depth else "was reached"
    if link:
        through = code(link.path) if link.path else "a conversation or a delegation"
        way += f" from {code(link.run)} through {through}"
    marks = {
        ", by name only": run.weak,
        "; it has gaps": not run.complete,
        "; at or beyond a review": run.reviewed,
    }
    return f"{_time(run.since)}: {who(run)} {way}{''.join(mark for mark, is_set in marks.items() if is_set)}"


def _limits(answer: Impact) -> list[str]:
    limits = [f"Only the records of {code(answer.scoped_to)} were searched."] if answer.scoped_to else []
    if len(answer.runs) < answer.totals.runs:
        limits.append(
            f"The lists above cover {len(answer.runs):,} of the {answer.totals.runs:,} runs. Raise `--limit`."
        )
    return limits + [_CUTS[cut] for cut in answer.cut if cut in _CUTS] + gap_lines(answer.unknown, _NAMED)


def _checkpoints(logs: list[SignedLog]) -> list[str]:
    blocks = [
        "## Checkpoint",
        "Save a block as a file. `flight-recorder verify --checkpoint FILE` then shows whether the log still "
        "holds the records that this report rests on.",
    ]
    for log in logs:
        if log.size is None:
            later = " It is the public one, which may lack the last few seconds and other nodes' records."
        else:
            unsigned = log.size - log.signed_size
            later = f" The last {counted(unsigned, 'record')} had not been signed yet." * (unsigned > 0)
        blocks.append(f"{code(log.log)}, {counted(log.signed_size, 'record')}.{later}")
        if log.checkpoint:
            lines = "\n".join(map(printable, log.checkpoint.removesuffix("\n").split("\n")))
            fence = "`" * (3 + lines.count("`"))
            blocks.append(f"{fence}\n{lines}\n{fence}")
    return blocks
