"""A lineage graph as a Mermaid flowchart, for pasting into a review."""

import re

from flight_recorder_processor.provenance.answers import Graph

_SHAPES = {
    "source": ("[/", "/]"),
    "run": ("([", "])"),
    "write": ("[", "]"),
    "commit": ("{{", "}}"),
    "action": ("[[", "]]"),
    "more": ("(", ")"),
}
# Anything but words; an underscore that could start emphasis; and what could start a list or a link.
_ACTIVE = re.compile(r"[^\w ./·…-]|(?<![^\W_])_|_(?![^\W_])|^[ -]|\.(?= |$)|(?<=www)\.")
_LONGEST_LABEL = 80
_TAINT_COLOUR = "#c2410c"


def to_mermaid(graph: Graph) -> str:
    ids = {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}
    lines = ["flowchart LR"]
    for node in graph.nodes:
        opening, closing = _SHAPES[node.kind]
        text = "<br/>".join(_escaped(part) for part in (node.label, node.detail) if part) or "?"
        lines.append(f'  {ids[node.id]}{opening}"{text}"{closing}{":::tainted" * node.tainted}')
    for edge in graph.edges:
        arrow = "-.->" if edge.weak else "==>" if edge.tainted else "-->"
        lines.append(f'  {ids[edge.source]} {arrow}|"{_escaped(edge.label)}"| {ids[edge.target]}')
    lines.append(f"  classDef tainted stroke:{_TAINT_COLOUR},stroke-width:2px")
    if tainted := [str(number) for number, edge in enumerate(graph.edges) if edge.tainted]:
        lines.append(f"  linkStyle {','.join(tainted)} stroke:{_TAINT_COLOUR}")
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Recorded text stays text: whatever Mermaid, Markdown or HTML could act on becomes an entity."""
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    shown = "".join(
        character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text
    )
    return _ACTIVE.sub(lambda found: f"#{ord(found[0])};", shown)
