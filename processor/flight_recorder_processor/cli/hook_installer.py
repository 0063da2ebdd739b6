"""Installs and removes the git hooks, which are sh stubs that start `flight_recorder._git` inside a run.

A hook that was there before moves to a folder beside the hooks folder, and the stub calls it. Hook managers
find their work through `$0`, so there it keeps its name, its depth and, as links, its neighbours.
"""

import os
import re
import shlex
import site
import sys
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from flight_recorder_client.resources.git_hooks import (
    AFTER_COMMIT,
    EXCLUDE_MARK,
    HOOKS,
    INSTALLED_FILE,
    PRE_COMMIT_MARK,
    STUB_MARK,
    is_excluded,
    is_pre_commits,
    is_stub,
    place_of_stub,
)
from flight_recorder_client.runs.session_notes import NOTES_FOLDER, SESSION_VARIABLES
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_proto.git.runner import Git, GitError

_KEPT_SUFFIX = ".before-flight-recorder"

# pre-commit runs a stub that it has replaced, and fails if the stub then starts pre-commit again.
_HEAD = """\
#!/bin/sh
{mark}
earlier="$(dirname "$0")"/../{kept}
case "$0" in *.legacy) if grep -qs '{pre_commit}' "$earlier"; then earlier=; fi ;; esac
"""
_BEFORE_BODY = """\
if [ -x "$earlier" ]; then "$earlier" "$@" || exit; fi
in_session() {{ [ -n "{variables}" ] && [ -d "$(git rev-parse --git-dir)/{notes}" ]; }}
[ -n "$FLIGHT_RECORDER_RUN" ] || in_session || exit 0
"""
# Only an editor can have changed the message since prepare-commit-msg.
_UNEDITED = """\
[ "$GIT_EDITOR" != : ] || exit 0
"""
_START = """\
if [ ! -x {python} ]; then
  echo "flight-recorder: this hook's Python is gone. Run 'flight-recorder git install' again." >&2
  exit 1
fi
exec {command} "$@"
"""
_AFTER_BODY = """\
[ -z "$FLIGHT_RECORDER_RUN" ] || {command} "$@"
if [ -x "$earlier" ]; then exec "$earlier" "$@"; fi
"""


@dataclass(frozen=True)
class HooksFolder:
    path: Path
    checkout: Path
    """The work tree, or bare repository, that uses it."""
    git_directory: Path

    @property
    def kept(self) -> Path:
        return self.path.with_name(self.path.name + _KEPT_SUFFIX)

    @property
    def in_work_tree(self) -> bool:
        return self.path.is_relative_to(self.checkout) and not self.path.is_relative_to(self.git_directory)

    @property
    def shared(self) -> bool:
        """Whether it lies outside this repository, so that others may use it too."""
        return not self.in_work_tree and not self.path.is_relative_to(self.git_directory)

    def tracked_hooks(self) -> list[str]:
        if not self.in_work_tree or not self.path.is_dir():
            return []
        return _git(self.path, "ls-files", "--", *HOOKS).split()


def hooks_folders(repository: Path) -> list[HooksFolder]:
    """One folder, unless a relative `core.hooksPath` gives each worktree its own."""
    git_directory = _git_path(repository, "--git-common-dir")
    listing = _git(repository, "worktree", "list", "--porcelain").split("\n")
    checkouts = [Path(line.removeprefix("worktree ")) for line in listing if line.startswith("worktree ")]
    # In a submodule, the listing names the git directory in place of the work tree.
    here = repository / _git(repository, "rev-parse", "--show-cdup").strip()
    folders: dict[Path, HooksFolder] = {}
    for checkout in (path.resolve() for path in [here, *checkouts] if path.is_dir()):
        if checkout != git_directory or not folders:
            path = _git_path(checkout, "--git-path", "hooks")
            folders.setdefault(path, HooksFolder(path, checkout, git_directory))
    return list(folders.values())


def install(folder: HooksFolder) -> list[str]:
    """Returns the names of the earlier hooks that the stubs call."""
    if folder.path.exists() and not folder.path.is_dir():
        raise BadInput(f"core.hooksPath is {folder.path}, which is not a folder, so git runs no hooks.")
    folder.path.mkdir(parents=True, exist_ok=True)
    for name in HOOKS:
        _remove_set_aside(folder.path, name)
        hook = place_of_stub(folder.path, name)
        if os.path.lexists(hook) and not is_stub(hook):
            _keep(hook, folder.kept)
        hook.write_bytes(os.fsencode(_stub(name, folder.kept.name)))
        hook.chmod(0o755)
    _link_neighbours(folder)
    _hide_from_status(folder, hide=True)
    (folder.git_directory / INSTALLED_FILE).touch()
    return [name for name in HOOKS if os.access(folder.kept / name, os.X_OK)]


def uninstall(folder: HooksFolder) -> bool:
    """Puts earlier hooks back. Returns whether there was anything to remove."""
    (folder.git_directory / INSTALLED_FILE).unlink(missing_ok=True)
    if is_excluded(folder.git_directory) or any(is_stub(folder.path / name) for name in HOOKS):
        _hide_from_status(folder, hide=False)
    # Stubs stay behind in the usual folder when a hook manager sets core.hooksPath.
    usual = replace(folder, path=folder.git_directory / "hooks")
    removed = [_remove_stubs(each) for each in dict.fromkeys([folder, usual])]
    return any(removed)


def _remove_stubs(folder: HooksFolder) -> bool:
    places = {name: place_of_stub(folder.path, name) for name in HOOKS}
    stubs = {name: place for name, place in places.items() if is_stub(place)}
    for name in HOOKS:
        _remove_set_aside(folder.path, name)
    for name, stub in stubs.items():
        stub.unlink()
        earlier = folder.kept / name
        if stub.name != name and is_pre_commits(earlier):
            earlier.unlink()  # pre-commit has written its hook anew
        elif os.path.lexists(earlier):
            earlier.rename(stub)
    if folder.kept.is_dir():
        for entry in folder.kept.iterdir():
            if entry.is_symlink() and entry.readlink() == _neighbour(folder, entry.name):
                entry.unlink()
        if not any(folder.kept.iterdir()):
            folder.kept.rmdir()
    return bool(stubs)


def _stub(name: str, kept_folder: str) -> str:
    # Without PYTHONPATH, the hook does not instrument itself. -I would also hide a `pip install --user`.
    in_user_site = Path(__file__).is_relative_to(site.getusersitepackages())
    command = shlex.join(
        [sys.executable, "-EP" if in_user_site else "-I", "-m", "flight_recorder._git", name]
    )
    body = _AFTER_BODY if name in AFTER_COMMIT else _BEFORE_BODY + _UNEDITED * (name == "commit-msg") + _START
    kept = shlex.quote(f"{kept_folder}/{name}")
    variables = "".join(f"${name}" for name in SESSION_VARIABLES)
    return (_HEAD + body).format(
        mark=STUB_MARK,
        kept=kept,
        pre_commit=PRE_COMMIT_MARK,
        python=shlex.quote(sys.executable),
        command=command,
        variables=variables,
        notes=NOTES_FOLDER,
    )


def _remove_set_aside(folder: Path, name: str) -> None:
    """lefthook renames a hook that it replaces, and refuses to install while such a file is there."""
    if is_stub(old := folder / f"{name}.old"):
        old.unlink()


def _keep(hook: Path, kept: Path) -> None:
    kept.mkdir(exist_ok=True)
    target = kept / hook.name
    is_same = target.is_file() and hook.is_file() and target.read_bytes() == hook.read_bytes()
    if os.path.lexists(target) and not is_same:
        # Something replaced our stub. Its hook is the one in force, but the older one is not ours to delete.
        backups = (kept / f"{hook.name}.{number}" for number in count(1))
        target.rename(next(backup for backup in backups if not os.path.lexists(backup)))
    hook.rename(target)


def _neighbour(folder: HooksFolder, name: str) -> Path:
    return Path("..", folder.path.name, name)


def _link_neighbours(folder: HooksFolder) -> None:
    if not folder.kept.is_dir():
        return
    for entry in folder.path.iterdir():
        link = folder.kept / entry.name
        unneeded = entry.suffix == ".sample" or entry.name.startswith(".git") or is_stub(entry)
        if not unneeded and not os.path.lexists(link):
            link.symlink_to(_neighbour(folder, entry.name))


def _hide_from_status(folder: HooksFolder, *, hide: bool) -> None:
    """A stub names this machine's Python, so an agent's `git add -A` must not commit it."""
    if not folder.in_work_tree:
        return
    if tracked := folder.tracked_hooks():
        _git(folder.path, "update-index", "--skip-worktree" if hide else "--no-skip-worktree", "--", *tracked)
    paths = [*(folder.path / name for name in HOOKS), folder.kept]
    relative = [os.path.relpath(path, folder.checkout) for path in paths]
    patterns = ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in relative]
    block = os.fsencode("\n".join(["", EXCLUDE_MARK, *patterns, ""]))
    exclude = folder.git_directory / "info" / "exclude"
    exclude.parent.mkdir(exist_ok=True)
    others = exclude.read_bytes().replace(block, b"") if exclude.exists() else b""
    exclude.write_bytes(others + block if hide else others)


def _git_path(folder: Path, *question: str) -> Path:
    return (folder / _git(folder, "rev-parse", *question).removesuffix("\n")).resolve()


def _git(folder: Path, *arguments: str) -> str:
    try:
        return os.fsdecode(Git(folder, follows_environment=True).run(*arguments))
    except GitError as error:
        hint = (
            ". Name a repository with --repo."
            if "not a git repository" in str(error) or not folder.is_dir()
            else ""
        )
        raise BadInput(f"{error}{hint}") from None
