"""Adds nodes and edges to a lineage graph, and folds long lists into a count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from flight_recorder_processor.provenance.answers import (
    Actor,
    Edge,
    Entry,
    ExplainedRun,
    Graph,
    Link,
    Node,
    RecordId,
    Source,
    UpstreamRun,
    Write,
)

_EXTERNAL_SOURCES_PER_RUN = 6
_OTHER_SOURCES_PER_RUN = 3
WRITES_PER_RUN = 6

OwnerAndRun = tuple[str, str]
ListedRun = ExplainedRun | UpstreamRun


def key_of(run: Actor) -> OwnerAndRun:
    return run.owner, run.run


def _node_id(kind: str, *parts: object) -> str:
    return f"{kind}_{blake2b(ascii(parts).encode(), digest_size=6).hexdigest()}"


def run_node(run: OwnerAndRun) -> str:
    return _node_id("run", run)


def write_node(run: OwnerAndRun, repo: str | None, path: str) -> str:
    return _node_id("write", run, repo, path)


class GraphBuilder:
    def __init__(self, graph: Graph | None = None) -> None:
        self.nodes = {node.id: node for node in graph.nodes} if graph else {}
        self._edges = {(edge.source, edge.target): edge for edge in graph.edges} if graph else {}

    def add_run(self, run: Actor) -> Node:
        detail = " · ".join(filter(None, (run.principal, run.purpose))) or None
        node_id = run_node(key_of(run))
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

    def add_reads(self, run: OwnerAndRun, entries: Sequence[Entry]) -> None:
        for external, room in ((True, _EXTERNAL_SOURCES_PER_RUN), (False, _OTHER_SOURCES_PER_RUN)):
            names = list(
                dict.fromkeys((entry.path, entry.repo) for entry in entries if entry.external == external)
            )
            for path, repo in names[:room]:
                self.add_edge(self.add_source(path, repo, external=external), run_node(run), "read")
            more = self.add_more(run, len(names) - room, "more external reads" if external else "more reads")
            if more in self.nodes:
                self.nodes[more].tainted = external
                self.add_edge(more, run_node(run), "read")

    def add_writes(self, run: OwnerAndRun, writes: Sequence[Write]) -> list[str]:
        by_name = {(write.repo, write.path): write for write in writes}
        drawn = [
            self._add_write(run, write.repo, write.path, write.change, write.record)
            for position, write in enumerate(by_name.values())
            if position < WRITES_PER_RUN or write_node(run, write.repo, write.path) in self.nodes
        ]
        self.add_edge(run_node(run), self.add_more(run, len(by_name) - len(drawn), "more writes"), "write")
        return drawn

    def add_actions(self, run: OwnerAndRun, actions: Iterable[tuple[str, str | None]]) -> None:
        distinct = list(dict.fromkeys(actions))
        for tool, subject in distinct[:WRITES_PER_RUN]:
            node = self._add(
                Node(id=_node_id("action", run, tool, subject), kind="action", label=tool, detail=subject)
            )
            self.add_edge(run_node(run), node.id, "call")
        self.add_edge(
            run_node(run), self.add_more(run, len(distinct) - WRITES_PER_RUN, "more actions"), "call"
        )

    def add_link(self, source: OwnerAndRun, target: OwnerAndRun, link: Link) -> bool:
        """Returns whether both runs are drawn."""
        if run_node(source) not in self.nodes or run_node(target) not in self.nodes:
            return False
        start = run_node(source)
        if link.path:
            start = self._add_write(source, link.repo, link.path, "write", link.record)
        label = "read" if link.via in ("content", "kept", "item", "resource") else link.via
        self.add_edge(start, run_node(target), label, weak=link.via == "resource")
        return True

    def add_path(self, source: Source, path: Sequence[tuple[int, ListedRun]], ends: Sequence[str]) -> None:
        """Fills in whatever the limits have left out between a source and the change."""
        last = self.add_source(source.path, source.repo, external=source.external)
        if source.suspect:
            self.nodes[last].tainted, self.nodes[last].detail = True, "suspect"
        reached = -1
        for distance, run in path:
            node = run_node(key_of(run))
            if (skipped := distance - reached - 1) > 0:
                between = self.add_more((last, node), skipped, "runs")
                self.nodes[between].detail = "in between"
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

    def _add_write(
        self, run: OwnerAndRun, repo: str | None, path: str, change: str, record: RecordId | None
    ) -> str:
        node = self._add(
            Node(
                id=write_node(run, repo, path),
                kind="write",
                label=path,
                target=path,
                repo=repo,
                record=record,
            )
        )
        self.add_edge(run_node(run), node.id, change)
        return node.id

    def _add(self, node: Node) -> Node:
        return self.nodes.setdefault(node.id, node)
