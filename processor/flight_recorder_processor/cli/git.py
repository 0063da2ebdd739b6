"""`flight-recorder git install` and `uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.cli import hook_installer
from flight_recorder_processor.cli.options import Json
from flight_recorder_processor.cli.output import print_json

app = typer.Typer(help="Record the commits that agents make.", rich_markup_mode=None)

Repository = Annotated[Path, typer.Option("--repo", metavar="DIR", help="The repository.")]


@app.command()
def install(repo: Repository = Path(), as_json: Json = False) -> None:
    """Add the commit hooks. Existing hooks keep working, and people's own commits are untouched."""
    earlier = {folder: hook_installer.install(folder) for folder in hook_installer.hooks_folders(repo)}
    if as_json:
        print_json({"installed": [{"folder": str(f.path), "kept": kept} for f, kept in earlier.items()]})
        return
    for folder, kept in earlier.items():
        print(printable(f"Installed the commit hooks in {folder.path}"))
        if kept:
            print(printable(f"  Your own {', '.join(kept)} will still run, from {folder.kept}"))
        if tracked := folder.tracked_hooks():
            print(
                f"  Git tracks {', '.join(tracked)}. Uninstall before you edit them or pull changes to them."
            )
        if folder.shared:
            print("  That folder is outside this repository: the hooks apply wherever it is used.")
    if any(folder.in_work_tree for folder in earlier):
        print("Each worktree has its own hooks folder here, so run this again after `git worktree add`.")
    print("A commit made inside a run now gets trailers, and is recorded or refused.")


@app.command()
def uninstall(repo: Repository = Path(), as_json: Json = False) -> None:
    """Remove the commit hooks, and put earlier ones back."""
    removed = [
        str(folder.path) for folder in hook_installer.hooks_folders(repo) if hook_installer.uninstall(folder)
    ]
    if as_json:
        print_json({"removed": removed})
        return
    for path in removed:
        print(printable(f"Removed the commit hooks from {path}"))
    if not removed:
        print("The commit hooks were not installed.")
