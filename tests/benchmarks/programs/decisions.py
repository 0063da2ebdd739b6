"""Prints the seconds that each of tracekit's record-before-act calls took."""

import json
import sys
import time

from tracekit.sdk.client import Client

seconds = []
run = Client(sys.argv[1]).run("benchmark")
for number in range(int(sys.argv[2])):
    started = time.perf_counter()
    run.decide(f"call_{number}", "deploy", {"subject": "prod"})
    seconds.append(time.perf_counter() - started)
    run.complete(f"call_{number}")
print(json.dumps(seconds))
