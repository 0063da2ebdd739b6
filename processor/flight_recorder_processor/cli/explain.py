from collections import defaultdict
from functools import partial
from typing import Annotated, TypeVar

import typer
from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.query_options import Everything, Format, Repo, chosen_form, finish
from flight_recorder_processor.cli.trees import ALERT, CAUTION, GOOD, QUIET, STRONG, line
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import (
    ExplainedCommit,
    ExplainedRun,
    Explanation,
    Gate,
    Manifest,
    OtherWrite,
    Source,
    Unknown,
    UpstreamRun,
)
from flight_recorder_processor.provenance.queries.sources import by_host

_EVIDENCE = {
    "commit": "its id is in the log",
    "patch": "a recorded commit or write made the same change",
    "content": "a recorded write has the same hash",
    "lines": "it has lines that a recorded write added",
    "kept": "later changes built on what it wrote",
    "record": "the record is this run's",
    "intent": "it announced the write, and no outcome is recorded",
    "path": "it wrote to that name",
    "trailer": "UNVERIFIED: only the commit message says so",
}
_OTHER_RUNS_SHOWN = 3
_HOSTS_SHOWN = 12
_SOURCES_PER_HOST = 2
_RUNS_IN_A_PATH = 4
_Run = TypeVar("_Run", ExplainedRun, UpstreamRun)


def explain(
    target: Annotated[
        str,
        typer.Argument(metavar="TARGET", help="A revision, a range, a path, path:line, sha256:HEX or seq:N."),
    ],
    repo: Repo = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, help="List at most this many upstream runs.")
    ] = 50,
    everything: Everything = False,
    form: Format = "tree",
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show what could have influenced a change.

    Exits with 3 if it has no recorded origin, and with 5 if gaps in the records could hide one.
    """
    chosen = chosen_form(form, as_json)
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.explain(target, repo=repo, limit=limit)
    finish(answer, chosen, partial(_show, everything=everything))


def _show(answer: Explanation, *, everything: bool) -> None:
    tree = Tree(
        line((answer.target, STRONG), (None if answer.runs else "no recorded origin", CAUTION)),
        guide_style=QUIET,
    )
    if answer.sources:
        _add_sources(tree, answer.sources, everything)
    appenders = [run for run in answer.runs if run.evidence in ("kept", "lines")]
    hidden = set(map(id, appenders)) - set(map(id, _most_telling(appenders, answer, everything)))
    listed = [run for run in answer.runs if id(run) not in hidden]
    for run in listed:
        _add_run(tree, run, answer, everything)
    if hidden:
        tree.add(line((f"… and {len(hidden):,} more runs whose text was kept (--all lists them)", QUIET)))
    behind = {(run.owner, run.run) for run in answer.runs}
    upstream = [run for run in answer.upstream if (run.owner, run.run) not in behind]
    shown = _most_telling(upstream, answer, everything)
    for earlier in sorted(shown, key=lambda run: run.depth):
        _add_upstream(tree, earlier, everything)
    if len(shown) < len(upstream):
        tree.add(line((f"… and {len(upstream) - len(shown)} more upstream runs (--all lists them)", QUIET)))
    if doubtful := [commit for commit in answer.commits if answer.runs and _is_doubtful(commit)]:
        trees.add_some(tree, doubtful, _commit_line, everything=everything)
    if answer.other_writes:
        branch = tree.add(line(("other recorded writes", QUIET)))
        trees.add_some(branch, answer.other_writes, _other_write_line, everything=everything)
    if not answer.runs:
        for searched in answer.looked_for:
            tree.add(line(f"looked for {searched}"))
    trees.add_near_matches(tree, "near matches", answer)
    trees.show(tree, *_closing(answer, [*listed, *shown], everything), *trees.scope_note(answer))


def _add_sources(tree: Tree, sources: list[Source], everything: bool) -> None:
    branch, groups = tree.add(line((counted(len(sources), "source"), STRONG))), by_host(sources)
    shown = list(groups.items())[: None if everything else _HOSTS_SHOWN]
    for (standing, host), group in shown:
        style = ALERT if standing in ("suspect", "direct") else CAUTION if group[0].external else QUIET
        if len(group) == 1:
            branch.add(Text("  ").join([line((standing, style)), _source_line(group[0])]))
            continue
        of_host = branch.add(line((standing, style), host, (counted(len(group), "source"), QUIET)))
        some = group if everything or len(group) <= _SOURCES_PER_HOST + 1 else group[:_SOURCES_PER_HOST]
        for source in some:
            of_host.add(_source_line(source))
        if len(some) < len(group):
            of_host.add(line((f"… and {len(group) - len(some):,} more (--all lists them)", QUIET)))
    if rest := len(sources) - sum(len(group) for _, group in shown):
        hosts = counted(len(groups) - len(shown), "host")
        branch.add(line((f"… and {rest:,} more from {hosts} (--all lists them)", CAUTION)))


def _source_line(source: Source) -> Text:
    via = source.via
    if source.depth >= _RUNS_IN_A_PATH:
        via = [via[0], f"({source.depth - 1:,} runs)", via[-1]]
    return line(source.path, (f"read by {' → '.join(via)}", QUIET))


def _most_telling(runs: list[_Run], answer: Explanation, everything: bool) -> list[_Run]:
    """First those that read the first sources."""
    if everything or len(runs) <= _OTHER_RUNS_SHOWN + 1:
        return runs
    ranks = {source.via[0]: rank for rank, source in reversed([*enumerate(answer.sources)])}
    return sorted(runs, key=lambda run: ranks.get(run.run, len(answer.sources)))[:_OTHER_RUNS_SHOWN]


def _closing(
    answer: Explanation, listed: list[ExplainedRun | UpstreamRun], everything: bool
) -> list[RenderableType]:
    closing: list[RenderableType] = [line(note) for note in answer.notes]
    if {"runs", "upstream"} & set(answer.cut):
        closing.append(
            line(("More runs lie upstream than are listed: raise --limit. All their sources count.", QUIET))
        )
    # The gaps of the listed runs are in the tree already, and those of the folded ones need only a count.
    shown, on_the_way = _gaps_in(listed), _gaps_in([*answer.runs, *answer.upstream])
    others = [each for each in answer.unknown if (each.owner, each.run, each.reason) not in on_the_way]
    if folded := {key[:2] for key in on_the_way - shown}:
        others.append(Unknown("", f"{counted(len(folded), 'more run')} on the way", "--all shows their gaps"))
    if others or "unknown" in answer.cut:
        closing.append(trees.unknown_tree(others, is_cut="unknown" in answer.cut, everything=everything))
    return closing


def _gaps_in(runs: list[ExplainedRun | UpstreamRun]) -> set[tuple[str, str, str]]:
    return {(run.owner, run.run, gap.reason) for run in runs for gap in run.manifest.gaps}


def _add_run(tree: Tree, run: ExplainedRun, answer: Explanation, everything: bool) -> None:
    branch = tree.add(line((run.run, STRONG), trees.who(run), run.purpose and f'"{run.purpose}"'))
    commits = " ".join(commit[:10] for commit in run.commits) if len(answer.commits) > 1 else None
    branch.add(
        line(
            (f"evidence: {run.evidence} ({_EVIDENCE[run.evidence]})", "" if run.verified else ALERT), commits
        )
    )
    trees.add_some(branch, run.writes, trees.write_line, everything=everything)
    trees.add_actions(branch, run.actions, everything=everything)
    if lease := run.lease_status:
        state = "no grant is recorded" if lease.valid is None else lease.state.replace("_", " ")
        branch.add(
            line(
                f"lease {lease.id}",
                (state, {True: GOOD, False: ALERT, None: QUIET}[lease.valid]),
                (lease.scope, QUIET),
            )
        )
    trees.add_some(branch, _gate_lines(run.gates), lambda text: text, everything=everything)
    trees.add_some(
        branch,
        run.denials,
        lambda denial: line(
            (f"denied {denial.action}", CAUTION), (denial.rule and f"rule {denial.rule}", QUIET)
        ),
        everything=everything,
    )
    flags = [flag for flag in run.flags if flag not in ("incomplete", "denied")]
    if marks := line(*trees.taint_parts(run.taint), *trees.flag_parts(flags)):
        inherited = ", ".join(run.taint.inherited_from[:3]) + ", …" * (len(run.taint.inherited_from) > 3)
        branch.add(
            Text.assemble("taint and flags: ", marks, line((inherited and f"  (through {inherited})", QUIET)))
        )
    handed = [link.path for earlier in answer.upstream for link in earlier.feeds if link.run == run.run]
    _add_reads(branch, run.manifest, handed, everything)


def _add_upstream(tree: Tree, run: UpstreamRun, everything: bool) -> None:
    branch = tree.add(line("upstream", (run.run, STRONG), trees.who(run), run.purpose and f'"{run.purpose}"'))
    reached: dict[str, list[str]] = defaultdict(list)
    for link in run.feeds:
        reached[trees.link_text(link)].append(link.run)
    for how, names in reached.items():
        others = f" and {counted(len(names) - 1, 'other run')}" * (len(names) > 1)
        branch.add(line(f"reached {', '.join(names) if everything else names[0] + others} through {how}"))
    _add_reads(branch, run.manifest, [], everything)


def _add_reads(tree: Tree, manifest: Manifest, first: list[str | None], everything: bool) -> None:
    title = line(
        f"{counted(len(manifest.entries), 'read')} before it",
        trees.completeness(manifest.complete),
        (manifest.id, QUIET),
    )
    trees.add_manifest(tree.add(title), manifest, everything=everything, first=first)


def _gate_lines(gates: list[Gate]) -> list[Text]:
    """Alike decisions share a line, or a coding agent's automatic ones would crowd out a person's."""
    alike = defaultdict(list)
    for gate in gates:
        alike[gate.action or gate.gate, gate.effect, gate.by, gate.rule].append(gate)
    return [_gate_line(group[0], len(group)) for group in alike.values()]


def _gate_line(gate: Gate, times: int) -> Text:
    return line(
        f"gate {gate.action or gate.gate}:",
        (gate.effect or "undecided", GOOD if gate.effect == "allow" else ALERT),
        gate.by and f"by {gate.by}",
        (gate.rule and f"(rule {gate.rule})", QUIET),
        (f"{times:,} times" if times > 1 else None, QUIET),
        gap=" ",
    )


def _is_doubtful(commit: ExplainedCommit) -> bool:
    return not commit.runs or bool(commit.unmatched) or "trailer" in commit.runs.values()


def _commit_line(commit: ExplainedCommit) -> Text:
    named = [run for run, evidence in commit.runs.items() if evidence == "trailer"]
    files = ", ".join(commit.unmatched[:3]) + f" and {len(commit.unmatched) - 3:,} more" * (
        len(commit.unmatched) > 3
    )
    return line(
        f"commit {commit.id[:10]}",
        (None if commit.runs else "no recorded origin", CAUTION),
        (f"unverified trailer for {', '.join(named)}" if named else None, CAUTION),
        (f"no recorded write matches {files}" if commit.runs and files else None, CAUTION),
    )


def _other_write_line(other: OtherWrite) -> Text:
    return Text.assemble(
        line((trees.short_time(other.write.time), QUIET), other.run), "  ", trees.write_line(other.write)
    )
