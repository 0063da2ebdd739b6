"""The files and pages that a command's words say it will read."""

import os
from collections.abc import Callable, Iterator, Sequence

from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.resources.accesses import Read, file_access, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.shell import shell_reads


def _is_device(path: str) -> bool:
    return os.path.normpath(path).startswith(("/dev/", "/proc/", "/sys/"))


def named_reads(
    observation: Observation,
    words: Sequence[str],
    folder: str,
    is_ignored: Callable[[str], bool] = _is_device,
) -> Iterator[Read]:
    """For the caller to note. Take them before the command starts, which may change what it reads."""
    trust = observation.call.profile.trust
    for read in shell_reads(list(words)):
        path = os.path.join(folder, read.target)
        if is_url(read.target):
            access = named_access(read.target, ORIGIN_INFERRED, trust)
        elif os.path.isdir(path) and observation.trees.covers(os.path.realpath(path)):
            continue
        elif os.path.exists(path) and not is_ignored(path) and not observation.is_temporary(path):
            access = file_access(path, ORIGIN_INFERRED, trust)
            access.ranges.extend(read.ranges)
            observation.opened.add(path)
            observation.report.foretold(os.path.realpath(path), access)
        else:
            continue
        observation.has_read = True
        yield Read.of(access)
