"""Turns an answer's lineage graph into the boxes and arrows that graph.html draws."""

from collections import Counter
from dataclasses import dataclass

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.provenance.answers import Edge, Graph, Node
from flight_recorder_processor.provenance.targets.masked_names import is_masked
from flight_recorder_processor.web.console import links
from flight_recorder_processor.web.console.layout import NODE_HEIGHT, NODE_WIDTH, lay_out
from flight_recorder_processor.web.console.wording import fit
from flight_recorder_proto.resources import is_url

_LABEL_COLUMNS = 19
_DETAIL_COLUMNS = 25
_WIDEST_FITTED = 1420
_ICONS = {
    "source": "file",
    "run": "run",
    "write": "write",
    "commit": "commit",
    "action": "intent",
    "more": "dot",
}


@dataclass(frozen=True)
class Box:
    node: Node
    x: int
    y: int
    icon: str
    label: str
    detail: str
    href: str
    width: int = NODE_WIDTH
    height: int = NODE_HEIGHT


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    """Left to right and then down, which is the order that the Tab key takes."""
    arrows: list[tuple[Edge, str]]
    """With their path data. The tainted ones are last, and so on top."""

    @property
    def nearly_fits(self) -> bool:
        """Whether it can shrink to a laptop's screen and still be read."""
        return self.width <= _WIDEST_FITTED


def draw(graph: Graph) -> Drawing:
    layout = lay_out(
        [node.id for node in graph.nodes],
        [(edge.source, edge.target) for edge in graph.edges],
        first=frozenset(node.id for node in graph.nodes if node.tainted),
    )
    names = Counter(node.target for node in graph.nodes if node.kind == "run")
    boxes = [
        _box(node, *layout.corners[node.id], has_namesake=names[node.target] > 1) for node in graph.nodes
    ]
    arrows = [
        (edge, layout.paths[edge.source, edge.target])
        for edge in sorted(graph.edges, key=lambda edge: edge.tainted)
        if edge.source != edge.target
    ]
    return Drawing(layout.width, layout.height, sorted(boxes, key=lambda box: (box.x, box.y)), arrows)


def _box(node: Node, x: int, y: int, *, has_namesake: bool) -> Box:
    label, detail, icon = printable(node.label), printable(node.detail or ""), _ICONS[node.kind]
    if node.kind == "run" and detail:
        # People know a run by who ran it and why, and not by its id.
        principal, _, purpose = detail.partition(" · ")
        label, detail = principal, purpose or label
    if node.kind == "run" and has_namesake:
        detail = printable(f"owner {node.owner}")
    is_resource = node.kind in ("source", "write")
    if is_resource:
        # A box is narrow, so the name goes on its first line and the place on its second.
        icon = "web" if label.startswith(("http://", "https://")) else icon
        place, _, name = (label.partition("://")[2] if icon == "web" else label).rstrip("/").rpartition("/")
        label, detail = name or label, f"{place}/" if place else detail
    if node.kind == "source" and is_masked(node.label):
        detail = "masked: may be several"
    keep_end = is_resource and not is_url(node.label)
    detail = fit(
        detail or ("listed below" if node.kind == "more" else node.kind), _DETAIL_COLUMNS, keep_end=keep_end
    )
    return Box(node, x, y, icon, fit(label, _LABEL_COLUMNS), detail, _href(node))


def _href(node: Node) -> str:
    if not node.target:
        return "#runs"
    if node.record:
        return links.record_url(node.record)
    if node.kind == "source":
        return links.impact_url(node.target, node.repo)
    if node.kind in ("write", "commit"):
        return links.explain_url(node.target, node.repo if node.kind == "write" else None)
    return links.run_url(node.target, node.owner)
