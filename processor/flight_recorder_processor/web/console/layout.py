"""Lays a directed graph out in columns, left to right, at one fixed scale, so that size never shrinks text.

An edge that spans several columns gets a lane through each one between, and so crosses no node.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

NODE_WIDTH = 172
NODE_HEIGHT = 46
_COLUMN_GAP = 30
_ROW_GAP = 12
_LANE_HEIGHT = 2
_MARGIN = 6
_LONG_DROP = 250
_SWEEPS = 3

Edge = tuple[str, str]
# A node, or the lane that the edges from one node take through one column.
_Slot = str | tuple[str, int]


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: dict[str, tuple[int, int]]
    """Each node's top left."""
    paths: dict[Edge, str]
    """SVG path data, from each edge's source to its target."""


def lay_out(nodes: Sequence[str], edges: Sequence[Edge], first: frozenset[str] = frozenset()) -> Layout:
    """The nodes in `first` go to the top of their columns."""
    edges = [edge for edge in dict.fromkeys(edges) if edge[0] != edge[1]]
    column_of = _assign_columns(nodes, edges)
    columns: list[list[_Slot]] = [[] for _ in range(max(column_of.values(), default=0) + 1)]
    for node in nodes:
        columns[column_of[node]].append(node)
    routes = {edge: _route(edge, column_of) for edge in edges}
    lanes = (slot for route in routes.values() for slot in route if isinstance(slot, tuple))
    for lane in dict.fromkeys(lanes):
        columns[lane[1]].append(lane)
    links = list(dict.fromkeys(link for route in routes.values() for link in pairwise(route)))
    before, after = _neighbours(links)
    _order(columns, before, after, first)
    middles = _place(columns, before)
    paths = {}
    for edge, route in routes.items():
        start = min(column_of[node] for node in edge)
        points = list(_points([middles[slot] for slot in route], start))
        paths[edge] = _curve(points if route[0] == edge[0] else points[::-1])
    return Layout(
        width=_left(len(columns)) - _COLUMN_GAP + _MARGIN,
        height=max(middles.values(), default=0) + NODE_HEIGHT // 2 + _MARGIN,
        corners={node: (_left(column_of[node]), middles[node] - NODE_HEIGHT // 2) for node in nodes},
        paths=paths,
    )


def _assign_columns(nodes: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    targets: dict[str, list[str]] = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    reached = {target for _, target in edges}
    order = _reverse_postorder(sorted(nodes, key=reached.__contains__), targets)
    rank = {node: number for number, node in enumerate(order)}
    # An edge against this order closes a cycle, and is drawn backwards.
    later = {node: [target for target in targets[node] if rank[target] > rank[node]] for node in order}
    column_of = dict.fromkeys(nodes, 0)
    for node in order:
        for target in later[node]:
            column_of[target] = max(column_of[target], column_of[node] + 1)
    for node in order:
        if node not in reached and later[node]:
            column_of[node] = min(column_of[target] for target in later[node]) - 1
    return column_of


def _reverse_postorder(roots: Sequence[str], targets: Mapping[str, list[str]]) -> list[str]:
    seen: set[str] = set()
    finished: list[str] = []
    stack = [("", iter(roots))]
    while stack:
        node = next((node for node in stack[-1][1] if node not in seen), None)
        if node is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(node)
            stack.append((node, iter(targets[node])))
    return finished[-2::-1]


def _route(edge: Edge, column_of: Mapping[str, int]) -> list[_Slot]:
    left, right = sorted(edge, key=column_of.__getitem__)
    return [left, *((left, column) for column in range(column_of[left] + 1, column_of[right])), right]


_Neighbours = Mapping[_Slot, list[_Slot]]


def _neighbours(links: Sequence[tuple[_Slot, _Slot]]) -> tuple[_Neighbours, _Neighbours]:
    before: dict[_Slot, list[_Slot]] = defaultdict(list)
    after: dict[_Slot, list[_Slot]] = defaultdict(list)
    for left, right in links:
        before[right].append(left)
        after[left].append(right)
    return before, after


def _order(
    columns: list[list[_Slot]], before: _Neighbours, after: _Neighbours, first: frozenset[str]
) -> None:
    """Moves each slot towards the mean row of its neighbours, which undoes most crossings."""
    rows = {slot: row for column in columns for row, slot in enumerate(column)}
    for neighbours, sweep in [(after, columns[::-1]), (before, columns)] * _SWEEPS:
        for column in sweep:
            means = {slot: fmean(rows[other] for other in neighbours[slot] or [slot]) for slot in column}
            column.sort(key=lambda slot: (slot not in first, means[slot]))
            rows.update((slot, row) for row, slot in enumerate(column))


def _place(columns: list[list[_Slot]], before: _Neighbours) -> dict[_Slot, int]:
    """The height of each slot's middle: level with its highest source, where there is room."""
    branches = _branch_heights(columns, before)
    middles: dict[_Slot, int] = {}
    for column in columns:
        free = free_for_branches = _MARGIN
        for slot in column:
            half = _height(slot) // 2
            top = max(free, free_for_branches) if slot in branches else free
            middles[slot] = max(top + half, min((middles[other] for other in before[slot]), default=0))
            free = middles[slot] + half + _ROW_GAP
            free_for_branches = max(free_for_branches, middles[slot] - half + branches.get(slot, 0))
    return middles


def _branch_heights(columns: list[list[_Slot]], before: _Neighbours) -> dict[_Slot, int]:
    """The room that a slot needs for what follows it. Without that, a run's writes drift far below it."""
    rows = {slot: row for column in columns for row, slot in enumerate(column)}
    heights: dict[_Slot, int] = {}
    for slot in reversed(rows):
        if before[slot]:
            source = min(before[slot], key=rows.__getitem__)
            heights[source] = heights.get(source, 0) + max(_height(slot) + _ROW_GAP, heights.get(slot, 0))
    return heights


def _height(slot: _Slot) -> int:
    return NODE_HEIGHT if isinstance(slot, str) else _LANE_HEIGHT


def _left(column: int) -> int:
    return _MARGIN + column * (NODE_WIDTH + _COLUMN_GAP)


def _points(heights: Sequence[int], first_column: int) -> Iterator[tuple[int, int]]:
    for column, (here, there) in enumerate(pairwise(heights), first_column):
        yield _left(column) + NODE_WIDTH, here
        yield _left(column + 1), there


def _curve(points: Sequence[tuple[int, int]]) -> str:
    return f"M{points[0][0]} {points[0][1]}" + "".join(_step(*start, *end) for start, end in pairwise(points))


def _step(x1: int, y1: int, x2: int, y2: int) -> str:
    middle = (x1 + x2) // 2
    if abs(y2 - y1) < _LONG_DROP:
        return f"C{middle} {y1} {middle} {y2} {x2} {y2}"
    # Long curves would smear into a band, so the edges from one row share a straight trunk.
    trunk = middle - y1 // (NODE_HEIGHT + _ROW_GAP) % 3 * 5
    bend = _ROW_GAP if y2 > y1 else -_ROW_GAP
    return f"Q{trunk} {y1} {trunk} {y1 + bend}L{trunk} {y2 - bend}Q{trunk} {y2} {x2} {y2}"
