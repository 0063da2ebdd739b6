"""One run that writes a file after every ten reads. Prints its id and how long it took."""

import json
import sys
import time
from pathlib import Path

import flight_recorder as fr


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def write_file(path, content):
    Path(path).write_text(content)


reads = int(sys.argv[1])
for number in range(reads):
    Path(f"in_{number}.txt").write_text(f"the input numbered {number}\n")
started = time.perf_counter()
with fr.run(principal="benchmark") as run:
    for number in range(reads):
        read_file(f"in_{number}.txt")
        if number % 10 == 9:
            write_file(f"out_{number}.txt", f"the output numbered {number}\n")
print(json.dumps({"run": run.id, "seconds": time.perf_counter() - started}))
