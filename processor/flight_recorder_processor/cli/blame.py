import re
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import Everything, Repo
from flight_recorder_processor.cli.trees import CAUTION, QUIET, STRONG, line
from flight_recorder_processor.investigation.agent_trace import to_agent_trace
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import Blame, BlamedLine

_FORMS = ("text", "json", "agent-trace")
_RANGE = re.compile(r"([0-9]{1,9})?(?:(,)(?:(\+)?([0-9]{1,9}))?)?")
_MARKS = {
    "rewritten": ("~", "the run wrote the whole file, and the line may have been there before"),
    "moved": (">", "moved or copied from another file that the run wrote"),
}


def blame(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A text file.")],
    lines: Annotated[
        str | None, typer.Option("-L", metavar="START,END", help="Only these lines. END may be +COUNT.")
    ] = None,
    rev: Annotated[
        str | None,
        typer.Option("--rev", metavar="REV", help="As this commit has it. Default: the work tree."),
    ] = None,
    repo: Repo = None,
    everything: Everything = False,
    form: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json or agent-trace.")
    ] = "text",
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show the run behind each line of a file."""
    if form not in _FORMS:
        raise BadInput(f"{form!r} is not a format. Choose text, json or agent-trace.")
    if as_json and form == "agent-trace":
        raise BadInput(f"--json cannot go with --format {form}.")
    wanted = None if lines is None else _range(lines)
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.blame(path, lines=wanted, rev=rev, repo=repo)
    if form == "agent-trace":
        print_json(to_agent_trace(answer))
    elif as_json or form == "json":
        print_json(answer)
    else:
        _show(answer, everything=everything)


def _range(text: str) -> tuple[int, int | None]:
    """As git reads it: with no end, up to the end of the file."""
    match = _RANGE.fullmatch(text.strip())
    if not match or not (match[1] or match[4]):
        raise BadInput(f"-L takes line numbers, such as 10,20 or 10,+5, not {text!r}.")
    first, last = int(match[1] or 1), int(match[4]) if match[4] else None
    return first, first + last - 1 if match[3] and last is not None else last


def _show(answer: Blame, *, everything: bool) -> None:
    width = len(str(answer.lines[-1].line)) if answer.lines else 0
    rows = [[*_author_cells(answer, each), _text_cell(each, width)] for each in answer.lines]
    used = {each.evidence for each in answer.lines}
    closing: list[RenderableType] = [
        line((f"{mark} {meaning}", QUIET)) for evidence, (mark, meaning) in _MARKS.items() if evidence in used
    ]
    if count := sum(each.run is None for each in answer.lines):
        meaning = "no recorded origin. That may be a person, or an agent that was not recorded."
        closing.append(line((f"- {counted(count, 'line')} with {meaning}", QUIET)))
    closing += map(line, answer.notes)
    if answer.unknown or answer.cut:
        closing.append(trees.unknown_tree(answer.unknown, is_cut=bool(answer.cut), everything=everything))
    table = [trees.table(rows), Text()] if rows else [line(f"{answer.path} is empty.")]
    trees.show(*table[: 2 if closing else 1], *closing, *trees.scope_note(answer))


def _author_cells(answer: Blame, blamed: BlamedLine) -> list[Text]:
    if blamed.writer is None:
        return [line(("-", QUIET)), Text(), Text()]
    writer = answer.writers[blamed.writer]
    mark = _MARKS.get(blamed.evidence or "", ("",))[0]
    return [
        line((writer.run, STRONG), (mark, CAUTION), gap=" "),
        line(trees.who(writer)),
        line(*trees.taint_parts(writer.taint), gap=" "),
    ]


def _text_cell(blamed: BlamedLine, width: int) -> Text:
    return line((f"{blamed.line:>{width}})", QUIET), (blamed.text or "").expandtabs(4), gap=" ")
