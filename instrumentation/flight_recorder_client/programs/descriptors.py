"""Whoever reads a program's output waits until every copy of it is closed, ours too."""

import os
from contextlib import suppress


def let_go_of_inherited() -> None:
    """Stderr stays, for warnings."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if descriptor in (0, 1):
                os.dup2(nowhere, descriptor)
            elif descriptor > 2 and os.get_inheritable(descriptor):
                os.close(descriptor)
    if nowhere > 2:
        os.close(nowhere)
