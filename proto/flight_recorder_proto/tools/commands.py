"""What the command in a shell tool's arguments reads and writes."""

import shlex
from typing import Any

from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.arguments import is_cut
from flight_recorder_proto.tools.patches import patch_in_command, patched_files
from flight_recorder_proto.tools.plans import PlannedWrite
from flight_recorder_proto.tools.shell import ShellRead, shell_reads
from flight_recorder_proto.tools.shell_writes import shell_writes


def command_accesses(command: Any, cut_at: int | None) -> tuple[list[ShellRead], list[PlannedWrite]]:
    """`command` is a line, or a list of words."""
    match command:
        case str(line) | [str(line)]:
            # A path that the cut runs through is not the whole path.
            line = line.rpartition(" ")[0] if is_cut(line, cut_at) else line
        case list() if all(isinstance(word, str) for word in command):
            line = shlex.join(command)
        case _:
            return [], []
    # As it was sent: quoting would alter a path with an apostrophe in it.
    patch = patch_in_command(command if isinstance(command, str) else " ".join(command))
    reads, writes = shell_reads(line), shell_writes(line)
    if (masked := mask_identifier(line)) != line:
        # Split into words, a secret could pass for a file's name. A URL is masked as a whole, later.
        reads = [found for found in reads if is_url(found.target)]
        reads += [found for found in shell_reads(masked) if not is_url(found.target)]
        as_sent = {(write.name, write.renamed_from): write for write in writes}
        writes = [
            as_sent.get((write.name, write.renamed_from))
            or PlannedWrite(write.name, write.change, write.renamed_from)
            for write in shell_writes(masked)
        ]
    return reads, patched_files(patch or "") + writes
