"""The writes of a plain shell command line: redirections, here-documents, sed -i, tee, cp, mv and rm.

As with its reads, only what is certain from the text is reported.
"""

from collections.abc import Iterator, Sequence

from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.plans import PlannedWrite
from flight_recorder_proto.tools.shell import copy_operands, sed_edits_in_place, sed_reads
from flight_recorder_proto.tools.shell_syntax import Command, commands_in, parse_options

_OUTPUTS = (">", ">|", ">>", "&>", "&>>")


def shell_writes(line: str | Sequence[str]) -> list[PlannedWrite]:
    """The last change to each file."""
    writes: dict[str, PlannedWrite] = {}
    for command in commands_in(line):
        for write in (*_redirected(command), *_by_program(command)):
            if (name := command.locate(write.name)) and not is_url(name):
                write.name = name
                writes[name] = write
    return list(writes.values())


def _redirected(command: Command) -> Iterator[PlannedWrite]:
    text = command.here_document if command.words == ["cat"] else None
    for operator, word in command.redirects:
        if operator.lstrip("0123456789") in _OUTPUTS:
            content = text if operator.removeprefix("1") in _OUTPUTS else None
            yield PlannedWrite(word, content=content, is_whole=not operator.endswith(">>"))


def _by_program(command: Command) -> Iterator[PlannedWrite]:
    arguments = command.words[1:]
    match command.program:
        case "tee":
            options, paths = parse_options(arguments, "", "")
            is_whole = "a" not in options and "append" not in options
            for path in paths:
                yield PlannedWrite(path, content=command.here_document, is_whole=is_whole)
        case "sed" if sed_edits_in_place(arguments):
            yield from (PlannedWrite(read.target) for read in sed_reads(arguments))
        case "rm":
            yield from (
                PlannedWrite(path, Access.CHANGE_REMOVE) for path in parse_options(arguments, "", "")[1]
            )
        case "cp":
            yield from (PlannedWrite(destination) for _, destination in copy_operands(arguments))
        case "mv":
            for source, destination in copy_operands(arguments):
                old = command.locate(source) or ""
                yield PlannedWrite(destination, Access.CHANGE_RENAME if old else Access.CHANGE_WRITE, old)
