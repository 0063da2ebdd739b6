"""The pieces of a Markdown report. Recorded text enters only through `code`.

In a code span no mention, link, HTML or emphasis takes effect. There are no tables, where a pipe would end
the span, and no line starts with recorded text, where a slash would be a command to GitLab.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.provenance.answers import Actor, Unknown

Quote = Callable[[str], str]


def code(text: str, longest: int = 2000) -> str:
    shown = printable(text)
    shown = shown if len(shown) <= longest else shown[:longest] + "…"
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    # A renderer takes one space off each end.
    padding = " " * (not shown or shown[0] in "` " or shown[-1] in "` ")
    return f"{fence}{padding}{shown}{padding}{fence}"


def some(texts: Iterable[str], most: int, quote: Quote = code) -> str:
    """Such as "`a`, `b` and 3 more"."""
    distinct = list(dict.fromkeys(texts))
    return ", ".join(map(quote, distinct[:most])) + f" and {len(distinct) - most:,} more" * (
        len(distinct) > most
    )


def section(heading: str, items: Sequence[str], most: int | None, *, otherwise: str = "") -> list[str]:
    """Blocks, to be joined by blank lines. With no items and nothing to say instead, there are none."""
    shown = [f"- {item}" for item in items[:most]]
    shown += [f"- … and {len(items) - len(shown):,} more"] * (len(shown) < len(items))
    return [heading, "\n".join(shown) or otherwise] if items or otherwise else []


def who(actor: Actor, quote: Quote = code) -> str:
    """Such as "`run_1` (`agt_coder` for `usr_42`)"."""
    people = [
        actor.principal and quote(actor.principal),
        actor.on_behalf_of and f"for {quote(actor.on_behalf_of)}",
    ]
    return quote(actor.run) + f" ({' '.join(filter(None, people))})" * any(people)


def gap_lines(unknown: Iterable[Unknown], most_runs: int, quote: Quote = code) -> list[str]:
    """Runs with the same gap share a line."""
    alike: dict[tuple[str, str], list[str]] = {}
    for each in unknown:
        alike.setdefault((each.reason, each.detail), []).extend(filter(None, [each.run]))
    return [
        quote(reason)
        + f" in {some(runs, most_runs, quote)}" * bool(runs)
        + f": {quote(detail)}" * bool(detail)
        for (reason, detail), runs in alike.items()
    ]
