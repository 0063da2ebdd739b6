import re
from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.web.console.layout import NODE_HEIGHT, NODE_WIDTH, lay_out

NODES = [f"n{number}" for number in range(14)]


def test_a_marked_path_is_one_straight_line_along_the_top():
    edges = [("other", "run"), ("page", "run"), ("run", "log"), ("run", "file")]
    layout = lay_out(["other", "log", "page", "run", "file"], edges, frozenset({"page", "run", "file"}))
    path = [layout.corners[node] for node in ("page", "run", "file")]
    assert {y for _, y in path} == {min(y for _, y in layout.corners.values())}
    assert path[0][0] < path[1][0] < path[2][0]


def test_each_run_stays_level_with_its_own_writes():
    runs = [f"run{number}" for number in range(25)]
    edges = [("page", run) for run in runs] + [(run, f"{run}/{name}") for run in runs for name in "abc"]
    corners = lay_out(["page", *(target for _, target in edges)], edges).corners
    assert [corners[run][1] for run in runs] == [corners[f"{run}/a"][1] for run in runs]


def test_a_long_chain_does_not_exhaust_the_stack():
    nodes = [str(number) for number in range(3000)]
    layout = lay_out(nodes, list(pairwise(nodes)))
    assert len({x for x, _ in layout.corners.values()}) == 3000


@given(st.lists(st.tuples(st.sampled_from(NODES), st.sampled_from(NODES)), max_size=30))
def test_in_any_graph_nothing_overlaps_and_each_edge_joins_its_nodes(edges):
    layout = lay_out(NODES, edges)
    corners = layout.corners
    for (x1, y1), (x2, y2) in combinations(corners.values(), 2):
        assert abs(x1 - x2) > NODE_WIDTH or abs(y1 - y2) > NODE_HEIGHT
    assert all(x + NODE_WIDTH < layout.width and y + NODE_HEIGHT < layout.height for x, y in corners.values())
    assert set(layout.paths) == {(source, target) for source, target in edges if source != target}
    for edge, path in layout.paths.items():
        points = [tuple(map(int, step.split()[-2:])) for step in re.split("[MCQL]", path)[1:]]
        touched = [
            node
            for px, py in points
            for node, (x, y) in corners.items()
            if x <= px <= x + NODE_WIDTH and y <= py <= y + NODE_HEIGHT
        ]
        assert touched == list(edge)
