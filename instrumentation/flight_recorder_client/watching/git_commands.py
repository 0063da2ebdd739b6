"""What a git command does with the files that it opens, judged by its words."""

import os
import re
from collections.abc import Sequence

_BOOKKEEPING = frozenset({"status", "add", "commit"})
# These print names and ids at most, whatever they read from git's objects.
_SHOWS_NO_CONTENT = _BOOKKEEPING | frozenset(
    {"init", "config", "remote", "branch", "tag", "rev-parse", "rev-list", "describe", "ls-files", "ls-tree"}
    | {"fetch", "push", "pull", "clone", "checkout", "switch", "restore", "reset", "merge", "rebase", "clean"}
    | {"cherry-pick", "revert", "stash", "apply", "am", "mv", "rm", "worktree", "log", "reflog", "shortlog"}
    | {"symbolic-ref", "check-ignore", "update-index", "maintenance", "gc", "version", "merge-base"}
    # What those run in turn.
    | {"pack-objects", "index-pack", "unpack-objects", "upload-pack", "receive-pack", "send-pack", "rerere"}
    | {"repack", "prune", "pack-refs", "for-each-ref", "show-ref", "update-ref", "write-tree", "read-tree"}
)
# These take their input from files.
_READS_FILES = frozenset({"apply", "am", "config"})
# Not `apply` and `am`: their patch is as likely the run's own text.
_MOVES_CONTENT = frozenset(
    {"checkout", "switch", "restore", "reset", "stash", "merge", "pull", "rebase", "cherry-pick", "revert"}
    | {"clone", "worktree", "submodule", "sparse-checkout", "checkout-index", "read-tree", "bisect"}
)
_SHOWING_IN_LOG = re.compile(
    r"-[puvULcW]|--(?:patch|unified|verbose|cc|dd|word-diff|color-words|binary|remerge-diff|diff-merges)"
)
_SHOWING = re.compile(r"-p$|--(?:patch$|interactive$|show-current-patch)")
_VERBOSE = re.compile(r"-[abnqs]*v|--verbose$")
_RUNS_MORE = frozenset({"-x", "--exec", "foreach", "run"})
# They would find nothing but compressed bytes there.
_CANNOT_READ_OBJECTS = frozenset({"grep", "rg", "cp", "mv", "tar", "rsync", "wc", "sha256sum", "file"})
_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


def is_git(words: Sequence[str]) -> bool:
    return bool(words) and os.path.basename(words[0]) == "git"


def is_bookkeeping(words: Sequence[str]) -> bool:
    """`git status`, `add`, `commit`, `switch` and their like open files only to hash them."""
    command, options = _split(words) if is_git(words) else ("", [])
    takes_file = any(option.startswith(("-F", "--file")) for option in options)
    is_plain = command in _SHOWS_NO_CONTENT - _READS_FILES and not takes_file
    return is_plain and {"-x", "--exec"}.isdisjoint(options) and not shows_history(words)


def may_show_objects(words: Sequence[str]) -> bool:
    """For a process that opened git's objects. Any program may have a library for them."""
    if is_git(words):
        return shows_history(words)
    return not (words[0] in _CANNOT_READ_OBJECTS or words[0].startswith("git-"))


def shows_history(words: Sequence[str]) -> bool:
    """Whether it may print a file from git's objects, as `git show` does, opening no file of that name."""
    if not is_git(words):
        return False
    command, options = _split(words)
    if command in ("log", "reflog", "stash"):
        return any(map(_SHOWING_IN_LOG.match, options))
    if command in _BOOKKEEPING and any(map(_VERBOSE.match, options)):
        return True
    if command in ("add", "commit", "checkout", "restore", "reset", "rebase", "am"):
        return any(map(_SHOWING.match, options))
    return bool(command) and command not in _SHOWS_NO_CONTENT


def moves_content(words: Sequence[str]) -> bool:
    """Whether it may fill files with what git already holds."""
    command, options = _split(words) if is_git(words) else ("", [])
    operands = [option for option in options if not option.startswith("-")]
    only_branches = len(operands) == 1 and not {"-b", "-B", "-c", "-C"}.isdisjoint(options)
    return command in _MOVES_CONTENT and not (command in ("checkout", "switch") and only_branches)


def changes_files(words: Sequence[str]) -> bool:
    return moves_content(words) or _split(words)[0] in ("clean", "rm", "mv", "apply", "am")


def makes_no_content(words: Sequence[str]) -> bool:
    """Whether it is git, and puts no new text in any file. `commit` runs hooks, which may."""
    command, options = _split(words) if is_git(words) else ("", [])
    is_known = command in _MOVES_CONTENT | _SHOWS_NO_CONTENT | {"diff", "show"}
    return is_known and command not in ("apply", "am", "commit") and _RUNS_MORE.isdisjoint(options)


def _split(words: Sequence[str]) -> tuple[str, list[str]]:
    remaining = iter(words[1:])
    for word in remaining:
        if word in _OPTIONS_WITH_VALUE:
            next(remaining, None)
        elif not word.startswith("-"):
            return word, list(remaining)
    return "", []
