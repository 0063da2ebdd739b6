"""Whether the commit hooks of the repository in the current folder are still in force."""

import os
from collections.abc import Iterator

from flight_recorder_client.resources.git_hooks import REINSTALL, installed_hooks
from flight_recorder_processor.doctor.check import Check
from flight_recorder_proto.git.repositories import find_repository


def checks() -> Iterator[Check]:
    repository = find_repository(os.path.realpath("."))
    hooks = installed_hooks(repository) if repository else None
    if hooks and hooks.gone:
        yield Check("git hooks", "problem", hooks.loss(), REINSTALL)
    elif hooks:
        yield Check("git hooks", "ok", f"Git runs them from {hooks.folder}.")
