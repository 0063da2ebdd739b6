"""The reads of a plain shell command line: cat, head, tail, sed, grep, rg, cp, curl and wget.

Only what is certain from the text is reported. A word with a variable, a substitution or a wildcard is
left out, and so is a relative path after a `cd` to somewhere unknown.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flight_recorder_proto.record_pb2 import Range
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.shell_syntax import Command, commands_in, option_value, parse_options

_IN_PLACE = re.compile(r"-[nErsuz]*i|--in-place")


class ShellRead(NamedTuple):
    target: str
    """A URL, or a path as given, joined to any `cd` before it."""
    ranges: tuple[Range, ...] = ()


def shell_reads(command: str | Sequence[str]) -> list[ShellRead]:
    """`command` is a command line, or an argument vector such as `["bash", "-lc", "cat notes.md"]`."""
    return [
        ShellRead(target, read.ranges)
        for simple in commands_in(command)
        for read in _reads(simple)
        if (target := simple.locate(read.target))
    ]


def _reads(command: Command) -> list[ShellRead]:
    inputs = [ShellRead(word) for operator, word in command.redirects if operator.lstrip("0123456789") == "<"]
    reader = _READERS.get(command.program)
    return inputs + reader(command.words[1:]) if reader else inputs


def _cat(arguments: list[str]) -> list[ShellRead]:
    return [ShellRead(path) for path in parse_options(arguments, "", "")[1]]


def _head(arguments: list[str]) -> list[ShellRead]:
    options, paths = parse_options(arguments, "nc", "lines bytes")
    size, lines = option_value(options, "c", "bytes"), option_value(options, "n", "lines", "count") or "10"
    ranges: tuple[Range, ...] = ()
    if re.fullmatch(r"[1-9][0-9]{0,17}", size or lines):
        unit, start = (Range.UNIT_BYTE, 0) if size else (Range.UNIT_LINE, 1)
        ranges = (Range(unit=unit, start=start, end=int(size or lines)),)
    return [ShellRead(path, ranges) for path in paths]


def _tail(arguments: list[str]) -> list[ShellRead]:
    options, paths = parse_options(arguments, "ncs", "lines bytes pid sleep-interval")
    # Only `-n +N` says where it starts; otherwise that depends on the file's length.
    first = re.fullmatch(r"\+([1-9][0-9]{0,17})", option_value(options, "n", "lines") or "")
    return [ShellRead(path, (Range(start=int(first[1])),) if first else ()) for path in paths]


def sed_edits_in_place(arguments: list[str]) -> bool:
    return any(map(_IN_PLACE.match, arguments))


def copy_operands(arguments: list[str]) -> list[tuple[str, str]]:
    """Each source of a `cp` or an `mv`, and its destination."""
    options, operands = parse_options(arguments, "tS", "target-directory suffix")
    folder = option_value(options, "t", "target-directory")
    if folder is None and len(operands) > 1:
        folder = operands.pop()
        # Only a last slash or several sources show that the destination is a folder.
        if len(operands) == 1 and posixpath.basename(folder) not in ("", ".", ".."):
            return [(operands[0], folder)]
    if folder is None:
        return []
    return [(path, posixpath.join(folder, posixpath.basename(path.rstrip("/")))) for path in operands]


def _cp(arguments: list[str]) -> list[ShellRead]:
    return [ShellRead(source) for source, _ in copy_operands(arguments)]


def sed_reads(arguments: list[str]) -> list[ShellRead]:
    # The suffix of `-i` is no run of options, and BSD sed's `-i ''` has it as a word of its own.
    words = [word for word in arguments if word and not _IN_PLACE.match(word)]
    options, operands = parse_options(words, "efl", "expression file line-length")
    scripts = options.get("e", []) + options.get("expression", [])
    if not scripts and option_value(options, "f", "file") is None:
        scripts, operands = operands[:1], operands[1:]
    parts = [part.strip() for script in scripts for part in script.split(";") if part.strip()]
    printed = [re.fullmatch(r"([1-9][0-9]{0,17})(?:,([0-9]{1,18}|\$))?p", part) for part in parts]
    ranges: tuple[Range, ...] = ()
    # Over several files, sed counts lines as one stream.
    if option_value(options, "n", "quiet", "silent") is not None and all(printed) and len(operands) == 1:
        ranges = tuple(
            Range(
                start=int(match[1]), end=None if match[2] == "$" else max(int(match[1]), int(match[2] or 0))
            )
            for match in printed
            if match
        )
    return [ShellRead(path, ranges) for path in operands]


def _searcher(short: str, long: str) -> Callable[[list[str]], list[ShellRead]]:
    def reads(arguments: list[str]) -> list[ShellRead]:
        shared = "regexp file max-count after-context before-context context "
        options, operands = parse_options(arguments, "efmABC" + short, shared + long)
        has_pattern = option_value(options, "e", "regexp", "f", "file", "files") is not None
        return [ShellRead(path) for path in operands[0 if has_pattern else 1 :]]

    return reads


def _downloader(short: str, long: str) -> Callable[[list[str]], list[ShellRead]]:
    def reads(arguments: list[str]) -> list[ShellRead]:
        options, operands = parse_options(arguments, short, long)
        # Without a scheme a word could be the value of an option that is not listed here.
        return [ShellRead(url) for url in options.get("url", []) + operands if is_url(url)]

    return reads


_grep = _searcher("dD", "include exclude exclude-dir exclude-from label directories devices binary-files")
_READERS: dict[str, Callable[[list[str]], list[ShellRead]]] = {
    "cat": _cat,
    "head": _head,
    "tail": _tail,
    "sed": sed_reads,
    "cp": _cp,
    "grep": _grep,
    "egrep": _grep,
    "fgrep": _grep,
    "rg": _searcher(
        "gtTjMrEd",
        "glob iglob type type-not type-add threads max-columns max-depth max-filesize replace encoding "
        "color colors sort sortr ignore-file engine pre pre-glob context-separator path-separator",
    ),
    "curl": _downloader(
        "AbcCdDeEFHKmoPQrtTuUwxXyYz",
        "url header data data-raw data-binary data-urlencode json form form-string user user-agent referer "
        "cookie proxy preproxy output request write-out doh-url oauth2-bearer url-query",
    ),
    "wget": _downloader("aABeiloOPQtTUw", "header post-data body-data referer user-agent base execute"),
}
