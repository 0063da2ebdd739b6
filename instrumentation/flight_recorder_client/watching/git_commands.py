"""What a git command does with the files that it opens, judged by its words."""

import os
from collections.abc import Sequence

_BOOKKEEPING = frozenset({"status", "add", "commit"})
# These print names and ids at most, whatever they read from git's objects.
_SHOWS_NO_CONTENT = _BOOKKEEPING | frozenset(
    {"init", "config", "remote", "branch", "tag", "rev-parse", "rev-list", "describe", "ls-files", "ls-tree"}
    | {"fetch", "push", "pull", "clone", "checkout", "switch", "restore", "reset", "merge", "rebase", "clean"}
    | {"cherry-pick", "revert", "stash", "apply", "am", "mv", "rm", "worktree", "log", "reflog", "shortlog"}
    | {"symbolic-ref", "check-ignore", "update-index", "maintenance", "gc", "version"}
)
# Not `apply` and `am`: their patch is as likely the run's own text.
_MOVES_CONTENT = frozenset(
    {"checkout", "switch", "restore", "reset", "stash", "merge", "pull", "rebase", "cherry-pick", "revert"}
    | {"clone", "worktree", "submodule", "sparse-checkout", "checkout-index", "read-tree", "bisect"}
)
_SHOWING_OPTIONS = ("-p", "-u", "-v", "-U", "-L", "--patch", "--unified", "--verbose", "--cc", "--word-diff")
_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


def is_git(words: Sequence[str]) -> bool:
    return bool(words) and os.path.basename(words[0]) == "git"


def is_bookkeeping(words: Sequence[str]) -> bool:
    """`git status`, `add` and `commit` open files only to hash them."""
    return is_git(words) and _split(words)[0] in _BOOKKEEPING and not shows_history(words)


def shows_history(words: Sequence[str]) -> bool:
    """Whether it may print a file from git's objects, as `git show` does, opening no file of that name."""
    if not is_git(words):
        return False
    command, options = _split(words)
    if command in ("log", "reflog", "stash"):
        return any(option.startswith(_SHOWING_OPTIONS) for option in options)
    if command in _BOOKKEEPING:
        return bool({"-p", "--patch", "-v", "-vv", "--verbose"}.intersection(options))
    return bool(command) and command not in _SHOWS_NO_CONTENT


def moves_content(words: Sequence[str]) -> bool:
    """Whether it may fill files with what git already holds."""
    command, options = _split(words) if is_git(words) else ("", [])
    operands = [option for option in options if not option.startswith("-")]
    only_branches = len(operands) == 1 and not {"-b", "-B", "-c", "-C"}.isdisjoint(options)
    return command in _MOVES_CONTENT and not (command in ("checkout", "switch") and only_branches)


def makes_no_content(words: Sequence[str]) -> bool:
    """Whether it is git, and puts no new text in any file. `commit` runs hooks, which may."""
    command, options = _split(words) if is_git(words) else ("", [])
    runs_more = not {"-x", "--exec", "foreach", "run"}.isdisjoint(options)
    is_known = command in _MOVES_CONTENT | _SHOWS_NO_CONTENT | {"diff", "show"}
    return is_known and command not in ("apply", "am", "commit") and not runs_more


def _split(words: Sequence[str]) -> tuple[str, list[str]]:
    remaining = iter(words[1:])
    for word in remaining:
        if word in _OPTIONS_WITH_VALUE:
            next(remaining, None)
        elif not word.startswith("-"):
            return word, list(remaining)
    return "", []
