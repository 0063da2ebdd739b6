"""What subprocesses and C code opened, as the kernel tells it."""
