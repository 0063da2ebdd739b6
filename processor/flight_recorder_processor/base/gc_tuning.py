"""Suits memory management to the process: a server that works in batches, or a short command."""

import atexit
import gc

# Batches make almost no cycles. At the default of 700, collections would only walk live objects.
_OBJECTS_PER_COLLECTION = 30_000
_OBJECTS_OF_A_COMMAND = 300_000
_RETAINED_BYTES = 4 << 20


def tune_memory() -> None:
    """For a server. Call it once everything is imported."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, 2, 10)
    # glibc returns freed memory to the system, to be faulted in again for the next batch, unless it has
    # seen a larger block freed: see M_MMAP_THRESHOLD in mallopt(3). So it is shown one.
    bytes(_RETAINED_BYTES)


def tune_for_a_command() -> None:
    """Most of its objects are made by imports, and live until it ends. A long one still collects."""
    gc.set_threshold(_OBJECTS_OF_A_COMMAND)
    atexit.register(gc.freeze)
