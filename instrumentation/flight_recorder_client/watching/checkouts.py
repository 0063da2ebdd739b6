"""Other checkouts of a watched repository, whose files its `outside` gap would wrongly rule out."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.watching.command_lines import CommandLine
from flight_recorder_client.watching.folders import is_within
from flight_recorder_proto.git.repositories import Repository

ANOTHER_CHECKOUT = "another checkout of the repository"


def named_checkouts(repository: Repository, command: CommandLine) -> set[str]:
    """The roots of those that a command, or a shell script that it runs, changes to or names a path in."""
    found = map(repository_of, _places_beyond(repository, command))
    return {each.root for each in found if each and each.identity == repository.identity}


def reachable_checkouts(repository: Repository, command: CommandLine) -> set[str]:
    """Those too that git knows of, if it names a folder above them or changes to one that cannot be told."""
    places = ["/"] if command.goes_anywhere() else _places_beyond(repository, command)
    linked = _linked(repository) if places else ()
    below = {root for root in linked if any(is_within(root, place.rstrip("/")) for place in places)}
    return below | named_checkouts(repository, command)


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
