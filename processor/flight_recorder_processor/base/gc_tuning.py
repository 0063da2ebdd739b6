"""Suits memory management to a server, which makes and drops thousands of objects for every batch."""

import gc

# Batches make almost no cycles. At the default of 700, collections would only walk live objects.
_OBJECTS_PER_COLLECTION = 30_000
_RETAINED_BYTES = 4 << 20


def tune_memory() -> None:
    """Call it once everything is imported."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION, 2, 2)
    # glibc returns freed memory to the system, to be faulted in again for the next batch, unless it has
    # seen a larger block freed: see M_MMAP_THRESHOLD in mallopt(3). So it is shown one.
    bytes(_RETAINED_BYTES)
