"""Trees and tables for people. Recorded text enters only through `line`, which escapes it."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text
from rich.tree import Tree

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.provenance.answers import (
    Action,
    Actor,
    Answer,
    Entry,
    Explanation,
    Impact,
    Link,
    Manifest,
    SentItem,
    Taint,
    Unknown,
    Write,
)
from flight_recorder_processor.provenance.runs.context import unknown_origins
from flight_recorder_processor.provenance.runs.gap_scopes import gap_scope_words

ALERT, CAUTION, GOOD, QUIET, STRONG = "bold red", "yellow", "green", "dim", "bold"

Part = str | tuple[str | None, str] | None

_SHOWN = 10
_UNFOLDED = 4
_UNWRAPPED = 100_000
_Item = TypeVar("_Item")


def line(*parts: Part, gap: str = "  ") -> Text:
    """Joins texts and (text, style) pairs, leaving out the empty ones."""
    pairs = (part if isinstance(part, tuple) else (part, "") for part in parts)
    return Text(gap).join(Text(printable(text), style) for text, style in pairs if text)


def show(*items: RenderableType) -> None:
    """Lines are wrapped only on a terminal, so that a pipe gets whole paths."""
    console = Console(
        highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else _UNWRAPPED
    )
    with console.capture() as captured:
        for item in items:
            console.print(item)
    encoding = sys.stdout.encoding or "utf-8"
    for text in captured.get().splitlines():
        print(text.rstrip().encode(encoding, "backslashreplace").decode(encoding))


def table(rows: Sequence[Sequence[Text]]) -> Text:
    """Aligns the columns, and never cuts a cell short: ids are for copying."""
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*rows, strict=True)]
    padded = (
        Text("  ").join(
            [
                *(
                    cell + " " * (width - cell_len(cell.plain))
                    for cell, width in zip(row[:-1], widths, strict=False)
                ),
                row[-1],
            ]
        )
        for row in rows
    )
    return Text("\n").join(padded)


def add_some(
    tree: Tree, items: Sequence[_Item], describe: Callable[[_Item], Text], *, everything: bool
) -> None:
    shown = items if everything or len(items) <= _SHOWN + 1 else items[:_SHOWN]
    for item in shown:
        tree.add(describe(item))
    if len(shown) < len(items):
        tree.add(line((f"… and {len(items) - len(shown):,} more (--all lists them)", QUIET)))


def short_time(time: str | None) -> str:
    return f"{time[:19].replace('T', ' ')}Z" if time else ""


def short_hash(sha256: str | None, of_result: str | None = None) -> str:
    return sha256[:19] if sha256 else f"result {of_result[:19]}" if of_result else "no hash"


def who(actor: Actor) -> str:
    return " ".join(filter(None, (actor.principal, actor.on_behalf_of and f"for {actor.on_behalf_of}")))


def taint_parts(taint: Taint) -> list[Part]:
    is_sensitive = taint.sensitivity in ("private", "secret")
    return [
        ("external" if taint.external else None, CAUTION if taint.origin == "inherited" else ALERT),
        ("(inherited)" if taint.origin == "inherited" else None, QUIET),
        (taint.sensitivity, CAUTION if is_sensitive else ""),
        (
            "or more"
            if taint.partial and (taint.external or taint.sensitivity)
            else "not all traced"
            if taint.partial
            else None,
            QUIET,
        ),
    ]


def flag_parts(flags: Sequence[str]) -> list[Part]:
    styles = dict.fromkeys(("suspect", "rule_of_two", "no_intent", "conflict"), ALERT) | {"reviewed": "green"}
    return [(flag, styles.get(flag, CAUTION)) for flag in flags]


def link_text(link: Link) -> str:
    is_served = (link.path or "").startswith("mcp://")
    reasons = {
        "content": f"{link.path} (same content)",
        "kept": f"{link.path} (kept through later changes)",
        "item": f"{link.path} (same item)",
        "resource": f"{link.path} (same {'server' if is_served else 'name'} only: weaker)",
        "commit": f"{link.path} (committed)",
        "conversation": "an earlier turn of the conversation",
        "parent": "one run starting the other",
        "child": "a run that it started",
    }
    return reasons.get(link.via, link.via)


def write_line(write: Write) -> Text:
    verbs = {"remove": "removed", "rename": f"renamed {write.renamed_from} to", "derive": "derived"}
    verb = "was about to change" if write.status == "unknown" else verbs.get(write.change, "wrote")
    return line(
        f"{verb} {write.path}",
        (short_hash(write.sha256, write.result_sha256) if write.change != "remove" else None, QUIET),
        (write.tool, QUIET),
        (f"seq:{write.record.seq}", QUIET),
        ("the call failed" if write.status == "failed" else None, CAUTION),
        *flag_parts([flag for flag in write.flags if flag != "after_the_fact"]),
    )


def entry_line(entry: Entry) -> Text:
    ranges = ",".join(f"{part.start}-{'' if part.end is None else part.end}" for part in entry.ranges or ())
    version = f"at {entry.commit[:10]}{', modified' * bool(entry.modified)}" if entry.commit else None
    return line(
        (entry.path, ALERT if entry.external else ""),
        f"{entry.ranges[0].unit}s {ranges}" if entry.ranges else None,
        ("EXTERNAL" if entry.external else None, ALERT),
        (entry.sensitivity if entry.sensitivity in ("private", "secret") else None, CAUTION),
        ("shown" if entry.shown else None, CAUTION),
        ("late" if entry.late else None, CAUTION),
        (short_hash(entry.sha256, entry.result_sha256 or entry.result_digest), QUIET),
        (version, QUIET),
        (entry.origin if entry.origin != "observed" else None, QUIET),
        (f"×{entry.count:,}" if entry.count > 1 else None, QUIET),
    )


def add_manifest(
    tree: Tree, manifest: Manifest, *, everything: bool, first: Sequence[str | None] | None = None
) -> None:
    """What needs attention comes first, and the plain entries of a long manifest are counted by folder.

    An explanation gives the paths to put `first`, and folds more: nearly every file is private.
    """
    for gap in manifest.gaps:
        tree.add(line((f"GAP {gap.reason}", CAUTION), gap.detail, (gap_scope_words(gap), QUIET)))
    _add_entries(tree, manifest, everything=everything, first=first)
    if everything and manifest.context:
        add_some(tree.add(line("sent to a model")), manifest.context, _sent_line, everything=True)
    elif unknown := unknown_origins(manifest.context):
        tree.add(line((f"also sent to a model, of unknown origin: {unknown}", QUIET)))
    elif everything and manifest.complete and not manifest.context:
        tree.add(line(("its prompts were not recorded, so text pasted into them is not listed", QUIET)))


def _sent_line(item: SentItem) -> Text:
    origin = ", ".join(item.sources) or ("" if item.role == "assistant" else "unknown origin")
    return line(item.role, (f"{item.length:,} bytes", QUIET), (item.digest[:17], QUIET), origin)


def _add_entries(
    tree: Tree, manifest: Manifest, *, everything: bool, first: Sequence[str | None] | None
) -> None:
    sensitive, room = (("private", "secret"), _SHOWN) if first is None else (("secret",), _UNFOLDED)
    notable: list[Entry] = []
    plain: list[Entry] = []
    for entry in manifest.entries:
        is_notable = (
            entry.external or entry.late or entry.sensitivity in sensitive or entry.path in (first or ())
        )
        (notable if is_notable or entry.shown else plain).append(entry)
    add_some(
        tree,
        sorted(
            notable,
            key=lambda entry: (first is None and not entry.external, not entry.shown, not entry.external),
        ),
        entry_line,
        everything=everything,
    )
    if everything or len(plain) <= room:
        add_some(tree, plain, entry_line, everything=True)
        return
    folders = Counter(entry.path.rpartition("/")[0] + "/" if "/" in entry.path else "./" for entry in plain)
    summary = tree.add(line(f"{len(plain):,} {'other ' * bool(notable)}reads", ("(--all lists them)", QUIET)))
    add_some(
        summary, folders.most_common(), lambda item: line(item[0], (f"{item[1]:,}", QUIET)), everything=False
    )


def completeness(complete: bool) -> Part:
    return ("complete", GOOD) if complete else ("INCOMPLETE", CAUTION)


def unknown_tree(unknown: Sequence[Unknown], *, is_cut: bool, everything: bool) -> Tree:
    tree = Tree(
        line(("Gaps could hide more" + " (and there are other such runs)" * is_cut, CAUTION)),
        guide_style=QUIET,
    )
    add_some(
        tree,
        unknown,
        lambda each: line(each.run, (each.reason, CAUTION), (each.detail, QUIET)),
        everything=everything,
    )
    return tree


def add_near_matches(tree: Tree, title: str, answer: Explanation | Impact) -> None:
    if answer.near_matches:
        branch = tree.add(line(title))
        for name in answer.near_matches:
            branch.add(line(name, (answer.differences.get(name), QUIET)))


def add_actions(tree: Tree, actions: Sequence[Action], *, everything: bool) -> None:
    """Repeated calls share a line."""
    alike = Counter((action.tool, action.subject, action.status) for action in actions)
    lines = [
        line(
            f"called {tool}",
            subject,
            (status, QUIET if status == "ok" else CAUTION),
            (f"{times:,} times" if times > 1 else None, QUIET),
        )
        for (tool, subject, status), times in alike.items()
    ]
    add_some(tree, lines, lambda text: text, everything=everything)


def scope_note(answer: Answer) -> list[Text]:
    return (
        [line((f"Only the records of {answer.scoped_to} were searched.", QUIET))] if answer.scoped_to else []
    )
