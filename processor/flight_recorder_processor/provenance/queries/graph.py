"""The lineage of an answer, from sources through runs and writes to commits, kept small enough to read."""

from collections import Counter
from collections.abc import Collection, Sequence

from flight_recorder_processor.provenance.answers import (
    Actor,
    AffectedRun,
    ExplainedRun,
    Explanation,
    Graph,
    Source,
    UpstreamRun,
    Version,
    Write,
)
from flight_recorder_processor.provenance.influence.upstream import UpstreamWalk
from flight_recorder_processor.provenance.queries.graph_builder import (
    WRITES_PER_RUN,
    GraphBuilder,
    ListedRun,
    OwnerAndRun,
    key_of,
    run_node,
    write_node,
)

_MAX_RUNS = 30
_MAX_SOURCES = 12
_PATHS = 8
_LONGEST_WHOLE_PATH = 6
_RUNS_AT_EACH_END = 2


def leading_sources(sources: Sequence[Source]) -> list[Source]:
    """Those whose paths are always drawn: the suspects, and then the first source of each reader."""
    leading: dict[object, Source] = {}
    for source in (each for each in sources if each.suspect or each.external or each.reviewed):
        leading.setdefault((source.via[0], source.suspect and source.path), source)
    return list(leading.values())[:_PATHS]


def explanation_graph(answer: Explanation, walk: UpstreamWalk) -> Graph:
    drawing = GraphBuilder()
    behind = set(map(key_of, answer.runs))
    everyone: list[ListedRun] = [*answer.runs, *(run for run in answer.upstream if key_of(run) not in behind)]
    paths = [(source, _path_of(source, everyone)) for source in leading_sources(answer.sources)]
    on_paths = {key_of(run) for _, path in paths for _, run in path}
    # Where a path is folded, the runs in its middle must not be drawn beside it as if they were clean.
    # A source's `via` leaves out the middle of a very long one, so the names come from the walk.
    folded = {
        name
        for source, _ in paths
        if len(source.via) > _LONGEST_WHOLE_PATH
        for name in walk.sources[source.path, source.repo or ""][1].names()
    }
    near = [
        run
        for run in everyone
        if not folded
        or key_of(run) in on_paths
        or isinstance(run, ExplainedRun)
        or run.depth < _RUNS_AT_EACH_END
    ]
    # A file may have hundreds of appenders, and the tainted ones must not be crowded out.
    shown = sorted(near, key=lambda run: (key_of(run) not in on_paths, _is_plain_appender(run)))
    del shown[max(_MAX_RUNS, len(on_paths) + 1) :]
    for run in shown:
        drawing.add_run(run).tainted = run.taint.external
    handed_over = set()
    for earlier in answer.upstream:
        links = sorted(earlier.feeds, key=lambda link: (link.owner, link.run) not in on_paths)
        for link in links[:WRITES_PER_RUN]:
            if drawing.add_link(key_of(earlier), (link.owner, link.run), link) or earlier.run in folded:
                handed_over.add((link.owner, link.run, link.path))
    for run in shown:
        entries = [entry for entry in run.manifest.entries if (*key_of(run), entry.path) not in handed_over]
        drawing.add_reads(key_of(run), entries)
    authors = [run for run in shown if isinstance(run, ExplainedRun)]
    ends = _add_changes(drawing, authors, answer)
    for source, path in paths:
        drawing.add_path(source, path, ends)
    left_out = {key_of(run) for run in everyone if run.run not in folded} - set(map(key_of, shown))
    drawing.add_more("runs", len(left_out), "more runs")
    return drawing.finish()


def _path_of(source: Source, everyone: Sequence[ListedRun]) -> list[tuple[int, ListedRun]]:
    """The listed runs at the two ends of a source's path, each with its distance from the reader."""
    path: list[tuple[int, ListedRun]] = []

    def fits(run: ListedRun) -> bool:
        """`via` holds names, which owners may share."""
        if not path:
            return any(entry.path == source.path for entry in run.manifest.entries)
        before = path[-1][1]
        return isinstance(before, UpstreamRun) and key_of(run) in {(to.owner, to.run) for to in before.feeds}

    for position, name in enumerate(source.via):
        from_end = len(source.via) - 1 - position
        namesakes = [run for run in everyone if run.run == name]
        if namesakes and (
            len(source.via) <= _LONGEST_WHOLE_PATH or min(position, from_end) < _RUNS_AT_EACH_END
        ):
            distance = position if position < _RUNS_AT_EACH_END else source.depth - from_end
            path.append((distance, max(namesakes, key=fits)))
    return path


def _add_changes(drawing: GraphBuilder, runs: Sequence[ExplainedRun], answer: Explanation) -> list[str]:
    """Returns the nodes of the change itself."""
    names = Counter(run.run for run in answer.runs)
    latest: dict[tuple[str | None, str], str] = {}
    commits = []
    for run in sorted(runs, key=lambda run: run.evidence == "kept"):
        written = drawing.add_writes(key_of(run), run.writes)
        own = [
            commit
            for commit in answer.commits
            if run.run in commit.runs and (names[run.run] == 1 or commit.id in run.commits)
        ]
        for commit in own[:WRITES_PER_RUN]:
            evidence, node = commit.runs[run.run], drawing.add_commit(commit.id)
            commits.append(node.id)
            is_through_writes = written and len(run.commits) == 1 and evidence != "trailer"
            for source in written if is_through_writes else [run_node(key_of(run))]:
                drawing.add_edge(source, node.id, evidence, weak=evidence == "trailer")
        for write in (drawing.nodes[node] for node in written):
            if run.evidence != "kept":
                latest.setdefault((write.repo, write.label), write.id)
            elif not own and (write.repo, write.label) in latest:
                drawing.add_edge(write.id, latest[write.repo, write.label], "kept")
        drawing.add_actions(key_of(run), [(action.tool, action.subject) for action in run.actions])
    return commits or list(latest.values())


def _is_plain_appender(run: ListedRun) -> bool:
    return (run.evidence if isinstance(run, ExplainedRun) else run.via) == "kept" and not run.taint.external


def impact_graph(
    runs: Sequence[AffectedRun], versions: Sequence[tuple[Version, Collection[OwnerAndRun]]]
) -> Graph:
    """Each version comes with the owner and name of each run that read it."""
    drawing = GraphBuilder()
    shown = runs[:_MAX_RUNS]
    for run in shown:
        drawing.add_run(run)
    direct = [key_of(run) for run in shown if run.depth == 0]
    read = [(version, [run for run in direct if run in readers]) for version, readers in versions]
    names = list(dict.fromkeys((version.repo, version.path) for version, readers in read if readers))
    for version, readers in read:
        is_shown = (version.repo, version.path) in names[:_MAX_SOURCES]
        for reader in readers:
            source = (
                drawing.add_source(version.path, version.repo, external=version.external)
                if is_shown
                else drawing.add_more("sources", len(names) - _MAX_SOURCES, "more sources")
            )
            drawing.add_edge(source, run_node(reader), "read")
    for run in shown:
        for link in run.fed_by[:WRITES_PER_RUN]:
            drawing.add_link((link.owner, link.run), key_of(run), link)
    for run in shown:
        drawing.add_writes(key_of(run), run.writes)
        for commit in run.commits[:WRITES_PER_RUN]:
            held = [
                write_node(key_of(run), write.repo, write.path)
                for write in run.writes
                if write.commit == commit
            ]
            drawn = [node for node in held if node in drawing.nodes]
            for source in drawn or [run_node(key_of(run))]:
                drawing.add_edge(source, drawing.add_commit(commit).id, "commit")
        drawing.add_actions(key_of(run), [(action.tool, action.subject) for action in run.actions])
    drawing.add_more("runs", len(runs) - len(shown), "more runs")
    return drawing.finish()


def add_carrying_commit(graph: Graph, run: Actor, write: Write, commit: str) -> None:
    """Draws a commit that git, not the log, shows to hold what a run wrote."""
    drawing = GraphBuilder(graph)
    for source in (write_node(key_of(run), write.repo, write.path), run_node(key_of(run))):
        if source in drawing.nodes:
            drawing.add_edge(source, drawing.add_commit(commit).id, "content")
            break
    drawn = drawing.finish()
    graph.nodes, graph.edges = drawn.nodes, drawn.edges
