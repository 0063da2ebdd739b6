"""Splits a shell command line into its simple commands, as far as its text alone allows."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from flight_recorder_proto.resources import is_url, normalise_path

_MAX_COMMAND_LENGTH = 65_536
_MAX_NESTING = 3
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
_PREFIXES = frozenset(
    {"env", "sudo", "command", "exec", "time", "nohup", "then", "do", "else", "if", "{", "!"}
)
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<comparison>\(\([^\n]{0,200}?\)\)|\[\[\s[^\n]{0,200}?\s\]\])
      | (?P<redirect>\d*(?:<<<|<<-?|>>|>&|<&|>\||[<>])|&>>?)
      | (?P<separator>[;&|()\n])
      | (?P<word>(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*"|`[^`]*`|\$\(\([^()]*\)\)|\$\([^()]*\)|[^\s;&|()<>\\'"`])+)
      | (?P<broken>['"`])""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)"|([^\\'"]+)""", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Stands in for a word whose value only the shell knows.
UNKNOWN = "\0"


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    """Each operator, such as `2>>`, and its word."""
    here_document: str | None = None
    """Only if it is whole, and the shell would expand nothing in it."""
    folder: str = ""
    """Where the `cd` commands before it lead."""
    separator: str = ""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    def locate(self, word: str) -> str | None:
        """The URL or the path that one of its words names, if that is certain."""
        name = word if is_url(word) else posixpath.join(self.folder, word)
        if word in ("", "-") or word.startswith("/dev/") or UNKNOWN in name:
            return None
        return name if is_url(name) else normalise_path(name)


def commands_in(line: str | Sequence[str], folder: str = "", depth: int = 0) -> Iterator[Command]:
    """Takes a command line, or an argument vector such as `["bash", "-lc", "cat notes.md"]`."""
    if len(line) > _MAX_COMMAND_LENGTH or depth > _MAX_NESTING:
        return
    folders = [folder]
    for command in _split(line) if isinstance(line, str) else [Command(list(line))]:
        words, command.folder = command.words, folders[-1]
        while words and (words[0] in _PREFIXES or _ASSIGNMENT.match(words[0])):
            del words[0]
        if command.program in ("cd", "pushd", "popd"):
            known = len(words) == 2 and not words[1].startswith("-")
            folders[-1] = posixpath.join(folders[-1], words[1] if known else UNKNOWN)
        yield command
        if command.program in SHELLS:
            flags = [index for index, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
            if flags:
                yield from commands_in(words[flags[0] + 1], command.folder, depth + 1)
        if command.separator == "(":
            folders.append(folders[-1])
        elif command.separator == ")" and len(folders) > 1:
            folders.pop()


def _split(line: str) -> list[Command]:
    commands, redirect, position = [Command()], "", 0
    awaited: list[tuple[Command, str, str]] = []
    while token := _TOKEN.search(line, position):
        command, position = commands[-1], token.end()
        if token["broken"]:
            return commands[:-1]
        if token["redirect"]:
            redirect = token[0]
        elif token["word"] and (word := token[0].replace("\\\n", "")):
            if redirect.lstrip("0123456789") in ("<<", "<<-"):
                awaited.append((command, redirect, word))
            elif redirect:
                command.redirects.append((redirect, _unquote(word)))
            else:
                command.words.append(_unquote(word))
            redirect = ""
        elif token["separator"]:
            command.separator, redirect = token[0], ""
            commands.append(Command())
            while awaited and token[0] == "\n":
                owner, operator, delimiter = awaited.pop(0)
                owner.here_document, position = _here_document(line, position, operator, delimiter)
    return commands


def _here_document(line: str, start: int, operator: str, word: str) -> tuple[str | None, int]:
    """Its text, if that is certain, and where the commands go on."""
    delimiter, tabs = re.sub(r"""['"\\]""", "", word), "\t*" if operator.endswith("-") else ""
    end = re.compile(f"^{tabs}{re.escape(delimiter)}$", re.MULTILINE).search(line, start)
    if end is None:
        return None, len(line)
    text = line[start : end.start()]
    if delimiter == word and re.search(r"[$`\\]", text):
        return None, end.end()
    return re.sub(r"(?m)^\t+", "", text) if tabs else text, end.end()


def _unquote(word: str) -> str:
    text = ""
    for escaped, single, double, bare in _PIECE.findall(word):
        if re.search(r"(?<!\\)[$`]", double) or re.search(r"[$`]|^~", bare):
            return "=".join([*word.split("=")[:1], UNKNOWN]) if _ASSIGNMENT.match(word) else UNKNOWN
        if re.search(r"[*?\[]|\{.*,", bare) and not is_url(word):
            bare += UNKNOWN
        text += escaped + single + re.sub(r'\\([$`"\\])', r"\1", double) + bare
    return text


def parse_options(arguments: list[str], short: str, long: str) -> tuple[dict[str, list[str]], list[str]]:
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


def option_value(options: dict[str, list[str]], *names: str) -> str | None:
    return next((options[name][-1] for name in names if name in options), None)
