"""What the words of a command tell a watcher that cannot see processes."""

import os
import re
import shutil
from collections.abc import Container, Sequence

from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.resources.written_lines import read_content
from flight_recorder_client.watching.git_commands import (
    changes_files,
    is_bookkeeping,
    is_git,
    makes_no_content,
    moves_content,
    shows_history,
)
from flight_recorder_proto.tools.shell_syntax import SHELLS, UNKNOWN, Command, commands_in

MAX_NAMED_FILES = 200
MAX_SCRIPT_BYTES = 16 << 10

_RUNS_SCRIPT = SHELLS | {"source", "."}
_OPEN_NOTHING = frozenset({"", "cd", "pushd", "popd", "echo", "printf", "true", "false", "pwd", "set", "ls"})
_RUN_NOTHING = _OPEN_NOTHING | {"cat", "head", "tail", "grep", "rg", "wc", "sort", "mkdir", "cp", "mv", "rm"}
_WRITE_NOTHING = _RUN_NOTHING - {"sort", "cp", "mv"}
# `$(cat <<END` is how a commit message is given, and runs nothing else.
_SUBSTITUTION = re.compile(r"(?<!\\)`|\$\((?!cat <<)")
_LEAVES_RUNNING = re.compile(r"(?m)(?<![&>|<])&[ \t]*(?:$|[);]| \w)|\b(?:nohup|setsid|disown)\b")


class CommandLine:
    def __init__(self, command: str | Sequence[str], folder: str) -> None:
        self._folder = folder
        self._text = command if isinstance(command, str) else "\n".join(command)
        self._commands = [each for each in commands_in(command) if each.words or each.redirects]
        # Not the shells that only run the others.
        self._working = [each for each in self._commands if not _is_wrapper(each)]

    def programs(self) -> list[str]:
        """Only words that are programs here: a first word may as well be a slip, or input for a prompt."""
        return [each.words[0] for each in self._commands if each.words and self._is_program(each)]

    def folders(self) -> list[str]:
        """Where it changes to."""
        named = {each.folder for each in self._commands if each.folder and UNKNOWN not in each.folder}
        real = {os.path.realpath(os.path.join(self._folder, folder)) for folder in named}
        return sorted(filter(os.path.isdir, real))

    def files(self) -> list[str]:
        """The real paths of words that may be files."""
        return [os.path.realpath(path) for path in self._paths() if os.path.isfile(path)]

    def places(self) -> set[str]:
        """The folders that it changes to or names, and those of the files that it names."""
        real = {os.path.realpath(path) for path in self._paths(_OPEN_NOTHING) if os.path.exists(path)}
        return {*self.folders(), *(path if os.path.isdir(path) else os.path.dirname(path) for path in real)}

    def bases(self) -> list[str]:
        """The folders that its relative names may start from."""
        return [os.path.realpath(self._folder), *self.folders()]

    def scripts(self) -> list["CommandLine"]:
        """The shell scripts that it runs by name."""
        named = (
            (each.locate(word), os.path.join(self._folder, each.folder))
            for each in self._working
            for word in (each.words[1:2] if each.program in _RUNS_SCRIPT else each.words[:1])
            if each.program in _RUNS_SCRIPT or word.endswith(".sh")
        )
        texts = ((_script_at(os.path.join(self._folder, name)), folder) for name, folder in named if name)
        return [CommandLine(text, folder) for text, folder in texts if text]

    def goes_anywhere(self) -> bool:
        """It changes to a folder that only the shell knows."""
        return any(UNKNOWN in each.folder for each in self._commands)

    def is_bookkeeping(self) -> bool:
        """All that it opens is what `git status` and its like do."""
        working = [each for each in self._working if each.program not in _OPEN_NOTHING or _has_input(each)]
        is_plain = all(is_bookkeeping(each.words) and not _has_input(each) for each in working)
        return bool(working) and is_plain and not _SUBSTITUTION.search(self._text)

    def only_lists(self) -> bool:
        """Like `ls` and `git status`, it neither shows what a file holds nor changes one."""
        opens_nothing = all(each.program in _OPEN_NOTHING and not _has_input(each) for each in self._working)
        is_plain = (opens_nothing and not self.may_run_more()) or self.is_bookkeeping()
        changes = any(is_git(each.words) and changes_files(each.words) for each in self._working)
        return is_plain and not changes and not any(map(_has_output, self._commands))

    def shows_history(self) -> bool:
        return any(shows_history(each.words) for each in self._working)

    def moves_content(self) -> bool:
        return any(moves_content(each.words) for each in self._working)

    def changes_files_only_with_git(self) -> bool:
        are_known = all(
            each.program in _WRITE_NOTHING or makes_no_content(each.words) for each in self._working
        )
        return (
            are_known and not any(map(_has_output, self._commands)) and not _SUBSTITUTION.search(self._text)
        )

    def may_run_more(self) -> bool:
        """Whether programs may be at work that it does not name."""
        are_known = all(each.program in _RUN_NOTHING or is_git(each.words) for each in self._working)
        return not (self._working and are_known) or bool(_SUBSTITUTION.search(self._text))

    def leaves_running(self) -> bool:
        is_waited_for = any(each.program == "wait" for each in self._working)
        has_sign = any(each.separator == "&" for each in self._commands) or "nohup" in self._text
        return (
            (has_sign or "setsid" in self._text)
            and not is_waited_for
            and bool(_LEAVES_RUNNING.search(self._text))
        )

    def _paths(self, passed_over: Container[str] = ()) -> list[str]:
        """The arguments of the programs that are `passed_over` are left out."""
        names = [
            each.locate(word)
            for each in self._working
            for word in each.words[1:] * (each.program not in passed_over) + [to for _, to in each.redirects]
        ]
        return [os.path.join(self._folder, name) for name in names[:MAX_NAMED_FILES] if name]

    def _is_program(self, command: Command) -> bool:
        word = command.words[0]
        if UNKNOWN in word + command.folder * ("/" in word):
            return False
        return bool(shutil.which(os.path.join(self._folder, command.folder, word) if "/" in word else word))


def _script_at(path: str) -> str:
    status = status_of(path)
    content = read_content(path) if status and status.st_size <= MAX_SCRIPT_BYTES else None
    return os.fsdecode(content or b"")


def _is_wrapper(command: Command) -> bool:
    return command.program in SHELLS and any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in command.words)


def _has_output(command: Command) -> bool:
    return any(
        ">" in operator and word != "/dev/null" and not word.isdecimal()
        for operator, word in command.redirects
    )


def _has_input(command: Command) -> bool:
    return any(operator.lstrip("0123456789") == "<" for operator, _ in command.redirects)
