"""The files that a patch changes, in the format of OpenAI's `apply_patch` or of `git diff`."""

import re

from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.tools.plans import Edit, PlannedWrite

_HEADER = re.compile(
    r"^(?:\*\*\* (Add File|Update File|Delete File|Move to): |\+\+\+ b/)([^\t\r\n]+)", re.MULTILINE
)
# Not the header of the next file in a diff.
_REMOVED = re.compile(r"^-(?!-- (?:a/|/dev/null))(.*)", re.MULTILINE)
_ADDED = re.compile(r"^\+(?!\+\+ /dev/null)(.*)", re.MULTILINE)
_END = "\n*** End Patch"
# Codex runs `apply_patch` as a command too, with the patch as its argument or in a here-document.
_AS_COMMAND = re.compile(r"\bapply_?patch\s[^\n]{0,40}\n?\*\*\* Begin Patch")


def patched_files(patch: str) -> list[PlannedWrite]:
    files: list[PlannedWrite] = []
    parts = _HEADER.split(patch)
    for verb, path, hunks in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if verb == "Move to" and files:
            files[-1] = PlannedWrite(path, Access.CHANGE_RENAME, files[-1].name)
        else:
            files.append(
                PlannedWrite(path, Access.CHANGE_REMOVE if verb == "Delete File" else Access.CHANGE_WRITE)
            )
        files[-1].edits = edits_of_hunks(hunks)
        # A patch that was cut short has no line after the file's last.
        is_whole = hunks is not parts[-1] or _END in hunks
        if verb == "Add File" and files[-1].edits and is_whole:
            files[-1].content, files[-1].is_whole = files[-1].edits[0].new, True
    return files


def edits_of_hunks(hunks: str) -> list[Edit]:
    """All the lines that one file loses, and all that it gains."""
    old, new = ("".join(f"{line}\n" for line in pattern.findall(hunks)) for pattern in (_REMOVED, _ADDED))
    return [Edit(old, new)] if old or new else []


def patch_in_command(line: str) -> str | None:
    match = _AS_COMMAND.search(line)
    return match and "".join(line[match.end() :].partition(_END)[:2])
