"""The files that a patch changes, in the format of OpenAI's `apply_patch` or of `git diff`."""

import re
from typing import NamedTuple

_HEADER = re.compile(
    r"^(?:\*\*\* (Add File|Update File|Delete File|Move to): |\+\+\+ b/)([^\t\r\n]+)", re.MULTILINE
)
# Codex runs `apply_patch` as a command too, with the patch as its argument or in a here-document.
_AS_COMMAND = re.compile(r"\bapply_?patch\s[^\n]{0,40}\n?\*\*\* Begin Patch")


class Patched(NamedTuple):
    path: str
    removed: bool = False
    renamed_from: str = ""


def patched_files(patch: str) -> list[Patched]:
    files: list[Patched] = []
    for verb, path in _HEADER.findall(patch):
        if verb == "Move to" and files:
            files[-1] = Patched(path, renamed_from=files[-1].path)
        else:
            files.append(Patched(path, removed=verb == "Delete File"))
    return files


def patch_in_command(line: str) -> str | None:
    match = _AS_COMMAND.search(line)
    return match and line[match.end() :].partition("\n*** End Patch")[0]
