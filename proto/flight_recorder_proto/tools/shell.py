"""The reads of a plain shell command line: cat, head, tail, sed, grep, rg, curl and wget.

Only what is certain from the text is reported. A word with a variable, a substitution or a wildcard is
left out, and so is everything after a here-document or a `cd` to somewhere unknown.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flight_recorder_proto.record_pb2 import Range
from flight_recorder_proto.resources import is_url, normalise_path

MAX_COMMAND_LENGTH = 65_536
_MAX_NESTING = 3
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
_PREFIXES = frozenset(
    {"env", "sudo", "command", "exec", "time", "nohup", "then", "do", "else", "if", "{", "!"}
)
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<redirect>\d*(?:<<<|<<-?|>>|>&|<&|>\||[<>])|&>>?)
      | (?P<separator>[;&|()\n])
      | (?P<word>(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*"|`[^`]*`|\$\([^()]*\)|[^\s;&|()<>\\'"`])+)
      | (?P<broken>['"`])""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)"|([^\\'"]+)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Stands in for a word whose value only the shell knows.
_UNKNOWN = "\0"


class ShellRead(NamedTuple):
    target: str
    """A URL, or a path as given, joined to any `cd` before it."""
    ranges: tuple[Range, ...] = ()


def shell_reads(command: str | Sequence[str]) -> list[ShellRead]:
    """`command` is a command line, or an argument vector such as `["bash", "-lc", "cat notes.md"]`."""
    if isinstance(command, str):
        return list(_line_reads(command, 0))
    return [read for read in _program_reads(list(command), 0) if _is_plain(read.target)]


def _line_reads(line: str, depth: int) -> Iterator[ShellRead]:
    if len(line) > MAX_COMMAND_LENGTH or depth > _MAX_NESTING:
        return
    folders = [""]
    for words, inputs, separator in _commands(line.replace("\\\n", "")):
        if words[:1] in (["cd"], ["pushd"], ["popd"]):
            known = len(words) == 2 and not words[1].startswith("-")
            folders[-1] = posixpath.join(folders[-1], words[1] if known else _UNKNOWN)
        for read in [*map(ShellRead, inputs), *_program_reads(words, depth)]:
            target = read.target if is_url(read.target) else posixpath.join(folders[-1], read.target)
            if _is_plain(read.target) and _UNKNOWN not in target:
                yield ShellRead(target if is_url(target) else normalise_path(target), read.ranges)
        if separator == "(":
            folders.append(folders[-1])
        elif separator == ")" and len(folders) > 1:
            folders.pop()


def _is_plain(target: str) -> bool:
    return target not in ("", "-") and _UNKNOWN not in target and not target.startswith("/dev/")


def _commands(line: str) -> Iterator[tuple[list[str], list[str], str]]:
    """Each simple command's words, the files redirected into it, and the separator that ends it."""
    words: list[str] = []
    inputs: list[str] = []
    redirect, here_document = "", False
    for token in _TOKEN.finditer(line):
        if token["broken"]:
            return
        if token["redirect"]:
            redirect = token[0].lstrip("0123456789")
            here_document |= redirect in ("<<", "<<-")
        elif token["word"]:
            if not redirect:
                words.append(_unquote(token[0]))
            elif redirect == "<":
                inputs.append(_unquote(token[0]))
            redirect = ""
        elif token["separator"]:
            yield words, inputs, token[0]
            if here_document and token[0] == "\n":
                return
            words, inputs, redirect = [], [], ""
    yield words, inputs, ""


def _unquote(word: str) -> str:
    text = ""
    for escaped, single, double, bare in _PIECE.findall(word):
        if re.search(r"(?<!\\)[$`]", double) or re.search(r"[$`]|^~", bare):
            return "=".join([*word.split("=")[:1], _UNKNOWN]) if _ASSIGNMENT.match(word) else _UNKNOWN
        if re.search(r"[*?\[]|\{.*,", bare) and not is_url(word):
            bare += _UNKNOWN
        text += escaped + single + re.sub(r'\\([$`"\\])', r"\1", double) + bare
    return text


def _program_reads(words: list[str], depth: int) -> list[ShellRead]:
    start = next(
        (i for i, word in enumerate(words) if word not in _PREFIXES and not _ASSIGNMENT.match(word)), None
    )
    if start is None:
        return []
    program, arguments = posixpath.basename(words[start]), words[start + 1 :]
    if program in _SHELLS:
        flags = [index for index, word in enumerate(arguments[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
        return list(_line_reads(arguments[flags[0] + 1], depth + 1)) if flags else []
    return _READERS[program](arguments) if program in _READERS else []


def _parse(arguments: list[str], short: str, long: str) -> tuple[dict[str, list[str]], list[str]]:
    """Options and operands. `short` and `long` list the options that take a value."""
    options: dict[str, list[str]] = {}
    operands: list[str] = []
    remaining = iter(arguments)
    for word in remaining:
        if word == "--":
            operands += remaining
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            takes_next = not equals and name in long.split()
            options.setdefault(name, []).append(next(remaining, "") if takes_next else value)
        elif re.fullmatch(r"-\d+", word):
            options["count"] = [word[1:]]
        elif word.startswith("-") and word != "-":
            for index, letter in enumerate(word[1:], 2):
                value = (word[index:] or next(remaining, "")) if letter in short else ""
                options.setdefault(letter, []).append(value)
                if letter in short:
                    break
        else:
            operands.append(word)
    return options, operands


def _value(options: dict[str, list[str]], *names: str) -> str | None:
    return next((options[name][-1] for name in names if name in options), None)


def _cat(arguments: list[str]) -> list[ShellRead]:
    return [ShellRead(path) for path in _parse(arguments, "", "")[1]]


def _head(arguments: list[str]) -> list[ShellRead]:
    options, paths = _parse(arguments, "nc", "lines bytes")
    size, lines = _value(options, "c", "bytes"), _value(options, "n", "lines", "count") or "10"
    ranges: tuple[Range, ...] = ()
    if re.fullmatch(r"[1-9][0-9]{0,17}", size or lines):
        unit, start = (Range.UNIT_BYTE, 0) if size else (Range.UNIT_LINE, 1)
        ranges = (Range(unit=unit, start=start, end=int(size or lines)),)
    return [ShellRead(path, ranges) for path in paths]


def _tail(arguments: list[str]) -> list[ShellRead]:
    options, paths = _parse(arguments, "ncs", "lines bytes pid sleep-interval")
    # Only `-n +N` says where it starts; otherwise that depends on the file's length.
    first = re.fullmatch(r"\+([1-9][0-9]{0,17})", _value(options, "n", "lines") or "")
    return [ShellRead(path, (Range(start=int(first[1])),) if first else ()) for path in paths]


def _sed(arguments: list[str]) -> list[ShellRead]:
    # BSD sed's `-i ''` has an empty suffix as a word of its own.
    options, operands = _parse([word for word in arguments if word], "efl", "expression file line-length")
    scripts = options.get("e", []) + options.get("expression", [])
    if not scripts and _value(options, "f", "file") is None:
        scripts, operands = operands[:1], operands[1:]
    parts = [part.strip() for script in scripts for part in script.split(";") if part.strip()]
    printed = [re.fullmatch(r"([1-9][0-9]{0,17})(?:,([0-9]{1,18}|\$))?p", part) for part in parts]
    ranges: tuple[Range, ...] = ()
    # Over several files, sed counts lines as one stream.
    if _value(options, "n", "quiet", "silent") is not None and all(printed) and len(operands) == 1:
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
        options, operands = _parse(arguments, "efmABC" + short, shared + long)
        has_pattern = _value(options, "e", "regexp", "f", "file", "files") is not None
        return [ShellRead(path) for path in operands[0 if has_pattern else 1 :]]

    return reads


def _downloader(short: str, long: str) -> Callable[[list[str]], list[ShellRead]]:
    def reads(arguments: list[str]) -> list[ShellRead]:
        options, operands = _parse(arguments, short, long)
        # Without a scheme a word could be the value of an option that is not listed here.
        return [ShellRead(url) for url in options.get("url", []) + operands if is_url(url)]

    return reads


_grep = _searcher("dD", "include exclude exclude-dir exclude-from label directories devices binary-files")
_READERS: dict[str, Callable[[list[str]], list[ShellRead]]] = {
    "cat": _cat,
    "head": _head,
    "tail": _tail,
    "sed": _sed,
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
