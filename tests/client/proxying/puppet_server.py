"""Keeps every line that it gets, and writes whatever a line's `say` holds."""

import json
import sys

with open("received", "wb", buffering=0) as received:
    for line in sys.stdin.buffer:
        received.write(line)
        try:
            said = json.loads(line)["say"]
        except (ValueError, LookupError, TypeError, RecursionError):
            continue
        sys.stdout.buffer.write(said.encode() + b"\n")
        sys.stdout.flush()
print("puppet: goodbye", file=sys.stderr)
sys.exit(7)
