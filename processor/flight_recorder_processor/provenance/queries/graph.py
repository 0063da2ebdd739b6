"""The lineage of an answer, from sources through runs and writes to commits, kept small enough to read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

from flight_recorder_processor.provenance.answers import (
    Actor,
    AffectedRun,
    Edge,
    Entry,
    ExplainedRun,
    Explanation,
    Graph,
    Link,
    Node,
    RecordId,
    Source,
    UpstreamRun,
    Version,
    Write,
)

_MAX_RUNS = 30
_EXTERNAL_SOURCES_PER_RUN = 6
_OTHER_SOURCES_PER_RUN = 3
_WRITES_PER_RUN = 6
_MAX_SOURCES = 12
_PATHS = 8
_RUNS_AT_EACH_END = 2

_Key = tuple[str, str]
_Listed = ExplainedRun | UpstreamRun


def leading_sources(sources: Sequence[Source]) -> list[Source]:
    """Those whose paths are always drawn: the suspects, and then the first source of each reader."""
    leading: dict[object, Source] = {}
    for source in (each for each in sources if each.suspect or each.external or each.reviewed):
        leading.setdefault((source.via[0], source.suspect and source.path), source)
    return list(leading.values())[:_PATHS]


def explanation_graph(answer: Explanation) -> Graph:
    drawing = _Drawing()
    behind = set(map(_key, answer.runs))
    everyone: list[_Listed] = [*answer.runs, *(run for run in answer.upstream if _key(run) not in behind)]
    paths = [(source, _path_of(source, everyone)) for source in leading_sources(answer.sources)]
    on_paths = {_key(run) for _, path in paths for _, run in path}
    # A file may have hundreds of appenders, and the tainted ones must not be crowded out.
    shown = sorted(everyone, key=lambda run: (_key(run) not in on_paths, _is_plain_appender(run)))
    del shown[max(_MAX_RUNS, len(on_paths) + 1) :]
    for run in shown:
        drawing.add_run(run).tainted = run.taint.external
    handed_over = set()
    for earlier in answer.upstream:
        links = sorted(earlier.feeds, key=lambda link: (link.owner, link.run) not in on_paths)
        for link in links[:_WRITES_PER_RUN]:
            if drawing.add_link(_key(earlier), (link.owner, link.run), link):
                handed_over.add((link.owner, link.run, link.path))
    for run in shown:
        entries = [entry for entry in run.manifest.entries if (*_key(run), entry.path) not in handed_over]
        drawing.add_reads(_key(run), entries)
    authors = [run for run in shown if isinstance(run, ExplainedRun)]
    ends = _add_changes(drawing, authors, answer)
    for source, path in paths:
        drawing.add_path(source, path, ends)
    drawing.add_more("runs", len(everyone) - len(shown), "more runs")
    return drawing.finish()


def _path_of(source: Source, everyone: Sequence[_Listed]) -> list[tuple[int, _Listed]]:
    """The listed runs at the two ends of a source's path, each with its distance from the reader."""
    path: list[tuple[int, _Listed]] = []

    def fits(run: _Listed) -> bool:
        """`via` holds names, which owners may share."""
        if not path:
            return any(entry.path == source.path for entry in run.manifest.entries)
        before = path[-1][1]
        return isinstance(before, UpstreamRun) and _key(run) in {(to.owner, to.run) for to in before.feeds}

    for position, name in enumerate(source.via):
        from_end = len(source.via) - 1 - position
        namesakes = [run for run in everyone if run.run == name]
        if namesakes and min(position, from_end) < _RUNS_AT_EACH_END:
            distance = position if position < _RUNS_AT_EACH_END else source.depth - from_end
            path.append((distance, max(namesakes, key=fits)))
    return path


def _add_changes(drawing: "_Drawing", runs: Sequence[ExplainedRun], answer: Explanation) -> list[str]:
    """Returns the nodes of the change itself."""
    names = Counter(run.run for run in answer.runs)
    latest: dict[tuple[str | None, str], str] = {}
    commits = []
    for run in sorted(runs, key=lambda run: run.evidence == "kept"):
        written = drawing.add_writes(_key(run), run.writes)
        own = [
            commit
            for commit in answer.commits
            if run.run in commit.runs and (names[run.run] == 1 or commit.id in run.commits)
        ]
        for commit in own[:_WRITES_PER_RUN]:
            evidence, node = commit.runs[run.run], drawing.add_commit(commit.id)
            commits.append(node.id)
            is_through_writes = written and len(run.commits) == 1 and evidence != "trailer"
            for source in written if is_through_writes else [_run_id(_key(run))]:
                drawing.add_edge(source, node.id, evidence, weak=evidence == "trailer")
        for write in (drawing.nodes[node] for node in written):
            if run.evidence != "kept":
                latest.setdefault((write.repo, write.label), write.id)
            elif not own and (write.repo, write.label) in latest:
                drawing.add_edge(write.id, latest[write.repo, write.label], "kept")
        drawing.add_actions(_key(run), [(action.tool, action.subject) for action in run.actions])
    return commits or list(latest.values())


def _is_plain_appender(run: _Listed) -> bool:
    return (run.evidence if isinstance(run, ExplainedRun) else run.via) == "kept" and not run.taint.external


def impact_graph(runs: Sequence[AffectedRun], versions: Sequence[tuple[Version, Collection[_Key]]]) -> Graph:
    """Each version comes with the owner and name of each run that read it."""
    drawing = _Drawing()
    shown = runs[:_MAX_RUNS]
    for run in shown:
        drawing.add_run(run)
    direct = [_key(run) for run in shown if run.depth == 0]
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
            drawing.add_edge(source, _run_id(reader), "read")
    for run in shown:
        for link in run.fed_by[:_WRITES_PER_RUN]:
            drawing.add_link((link.owner, link.run), _key(run), link)
    for run in shown:
        drawing.add_writes(_key(run), run.writes)
        for commit in run.commits[:_WRITES_PER_RUN]:
            held = [
                _write_id(_key(run), write.repo, write.path) for write in run.writes if write.commit == commit
            ]
            drawn = [node for node in held if node in drawing.nodes]
            for source in drawn or [_run_id(_key(run))]:
                drawing.add_edge(source, drawing.add_commit(commit).id, "commit")
        drawing.add_actions(_key(run), [(action.tool, action.subject) for action in run.actions])
    drawing.add_more("runs", len(runs) - len(shown), "more runs")
    return drawing.finish()


def add_carrying_commit(graph: Graph, run: Actor, write: Write, commit: str) -> None:
    """Draws a commit that git, not the log, shows to hold what a run wrote."""
    drawing = _Drawing(graph)
    for source in (_write_id(_key(run), write.repo, write.path), _run_id(_key(run))):
        if source in drawing.nodes:
            drawing.add_edge(source, drawing.add_commit(commit).id, "content")
            break
    drawn = drawing.finish()
    graph.nodes, graph.edges = drawn.nodes, drawn.edges


def _key(run: Actor) -> _Key:
    return run.owner, run.run


def _node_id(kind: str, *parts: object) -> str:
    return f"{kind}_{blake2b(ascii(parts).encode(), digest_size=6).hexdigest()}"


def _run_id(run: _Key) -> str:
    return _node_id("run", run)


def _write_id(run: _Key, repo: str | None, path: str) -> str:
    return _node_id("write", run, repo, path)


class _Drawing:
    def __init__(self, graph: Graph | None = None) -> None:
        self.nodes = {node.id: node for node in graph.nodes} if graph else {}
        self._edges = {(edge.source, edge.target): edge for edge in graph.edges} if graph else {}

    def add_run(self, run: Actor) -> Node:
        detail = " · ".join(filter(None, (run.principal, run.purpose))) or None
        node_id = _run_id(_key(run))
        return self._add(
            Node(id=node_id, kind="run", label=run.run, target=run.run, owner=run.owner, detail=detail)
        )

    def add_commit(self, commit: str) -> Node:
        return self._add(Node(id=_node_id("commit", commit), kind="commit", label=commit[:10], target=commit))

    def add_source(self, path: str, repo: str | None, *, external: bool) -> str:
        node = self._add(
            Node(id=_node_id("source", repo, path), kind="source", label=path, target=path, repo=repo)
        )
        if external:
            node.tainted, node.detail = True, "external"
        return node.id

    def add_more(self, where: object, count: int, what: str) -> str:
        node_id = _node_id("more", where, what)
        if count > 0:
            self._add(
                Node(id=node_id, kind="more", label=f"{count:,} {what.removesuffix('s' * (count == 1))}")
            )
        return node_id

    def add_edge(self, source: str, target: str, label: str, *, weak: bool = False) -> None:
        if source in self.nodes and target in self.nodes:
            self._edges.setdefault(
                (source, target), Edge(source=source, target=target, label=label, weak=weak)
            )

    def add_reads(self, run: _Key, entries: Sequence[Entry]) -> None:
        for external, room in ((True, _EXTERNAL_SOURCES_PER_RUN), (False, _OTHER_SOURCES_PER_RUN)):
            names = list(
                dict.fromkeys((entry.path, entry.repo) for entry in entries if entry.external == external)
            )
            for path, repo in names[:room]:
                self.add_edge(self.add_source(path, repo, external=external), _run_id(run), "read")
            more = self.add_more(run, len(names) - room, "more external reads" if external else "more reads")
            if more in self.nodes:
                self.nodes[more].tainted = external
                self.add_edge(more, _run_id(run), "read")

    def add_writes(self, run: _Key, writes: Sequence[Write]) -> list[str]:
        by_name = {(write.repo, write.path): write for write in writes}
        drawn = [
            self._add_write(run, write.repo, write.path, write.change, write.record)
            for position, write in enumerate(by_name.values())
            if position < _WRITES_PER_RUN or _write_id(run, write.repo, write.path) in self.nodes
        ]
        self.add_edge(_run_id(run), self.add_more(run, len(by_name) - len(drawn), "more writes"), "write")
        return drawn

    def add_actions(self, run: _Key, actions: Iterable[tuple[str, str | None]]) -> None:
        distinct = list(dict.fromkeys(actions))
        for tool, subject in distinct[:_WRITES_PER_RUN]:
            node = self._add(
                Node(id=_node_id("action", run, tool, subject), kind="action", label=tool, detail=subject)
            )
            self.add_edge(_run_id(run), node.id, "call")
        self.add_edge(
            _run_id(run), self.add_more(run, len(distinct) - _WRITES_PER_RUN, "more actions"), "call"
        )

    def add_link(self, source: _Key, target: _Key, link: Link) -> bool:
        """Returns whether both runs are drawn."""
        if _run_id(source) not in self.nodes or _run_id(target) not in self.nodes:
            return False
        start = _run_id(source)
        if link.path:
            start = self._add_write(source, link.repo, link.path, "write", link.record)
        label = "read" if link.via in ("content", "kept", "item", "resource") else link.via
        self.add_edge(start, _run_id(target), label, weak=link.via == "resource")
        return True

    def add_path(self, source: Source, path: Sequence[tuple[int, _Listed]], ends: Sequence[str]) -> None:
        """Fills in whatever the limits have left out between a source and the change."""
        last = self.add_source(source.path, source.repo, external=source.external)
        if source.suspect:
            self.nodes[last].tainted, self.nodes[last].detail = True, "suspect"
        reached = -1
        for distance, run in path:
            node = _run_id(_key(run))
            if (skipped := distance - reached - 1) > 0:
                between = self.add_more((last, node), skipped, "runs")
                self.add_edge(last, between, "read")
                last = between
            if not any((last, before) in self._edges for before, after in self._edges if after == node):
                self.add_edge(last, node, "read")
            last, reached = node, distance
        if not path or not isinstance(path[-1][1], ExplainedRun):
            # It is in text that a later writer kept, and its own writer is beyond the list.
            name = source.via[-1]
            writer = self._add(Node(id=_node_id("unlisted", name), kind="run", label=name, target=name))
            self.add_edge(last, writer.id, "read")
            for end in ends[:1]:
                self.add_edge(writer.id, end, "kept")

    def finish(self) -> Graph:
        onward = defaultdict(list)
        for edge in self._edges.values():
            onward[edge.source].append(edge)
        pending = [node.id for node in self.nodes.values() if node.tainted]
        while pending:
            for edge in onward.pop(pending.pop(), ()):
                edge.tainted = self.nodes[edge.target].tainted = True
                pending.append(edge.target)
        return Graph(list(self.nodes.values()), list(self._edges.values()))

    def _add_write(self, run: _Key, repo: str | None, path: str, change: str, record: RecordId | None) -> str:
        node = self._add(
            Node(
                id=_write_id(run, repo, path), kind="write", label=path, target=path, repo=repo, record=record
            )
        )
        self.add_edge(_run_id(run), node.id, change)
        return node.id

    def _add(self, node: Node) -> Node:
        return self.nodes.setdefault(node.id, node)
