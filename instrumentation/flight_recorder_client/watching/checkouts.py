"""The other work trees that a command may reach, whose files its `outside` gap would make light of."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.watching.command_lines import CommandLine
from flight_recorder_client.watching.folders import is_within
from flight_recorder_proto.git.repositories import Repository

ANOTHER_CHECKOUT = "a work tree that was not watched"


def named_checkouts(repository: Repository, command: CommandLine) -> set[Repository]:
    """Those that a command, or a shell script that it runs, changes to or names a path in."""
    return _around(_places_beyond(repository, command))


def reachable_checkouts(repository: Repository, command: CommandLine) -> set[Repository]:
    """Also git's linked ones, if it names a folder above them or changes to one that cannot be told."""
    places = _places_beyond(repository, command) + ["/"] * command.goes_anywhere()
    linked = _linked(repository) if places else ()
    below = [root for root in linked if any(is_within(root, place.rstrip("/")) for place in places)]
    return _around(places + below)


def _around(folders: list[str]) -> set[Repository]:
    return set(filter(None, map(repository_of, folders)))


def _places_beyond(repository: Repository, command: CommandLine) -> list[str]:
    places = set().union(*(each.places() for each in (command, *command.scripts())))
    return [place for place in places if not is_within(place, repository.root)]


def _linked(repository: Repository) -> Iterable[str]:
    common = Path(repository.common_dir)
    if common.name == ".git":
        yield str(common.parent)
    for pointer in common.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            link = os.path.join(pointer.parent, os.fsdecode(pointer.read_bytes().strip()))
            if os.path.exists(link):
                yield os.path.realpath(os.path.dirname(link))
