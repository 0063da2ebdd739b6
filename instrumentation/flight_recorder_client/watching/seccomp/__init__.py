"""The `process` mode: the kernel stops each open of a process tree until a sidecar has looked at it."""
