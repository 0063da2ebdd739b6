"""The span that stands for a run which has none. Agents name it as a parent, and forwarding makes it."""

from hashlib import sha256


def stand_in_span_id(run: str) -> bytes:
    return sha256(f"run\0{run}".encode(errors="replace")).digest()[:8]
