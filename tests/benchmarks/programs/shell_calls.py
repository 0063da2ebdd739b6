"""Prints the seconds that a first shell call takes, and the median of COUNT calls of COMMAND after it.

A shell tool is consequential, so each call returns only once the recorder has its reads.
"""

import json
import statistics
import subprocess
import sys
import time

import flight_recorder as fr


@fr.tool
def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def seconds_for(command):
    started = time.perf_counter()
    shell(command)
    return time.perf_counter() - started


with fr.run(principal="benchmark"):
    first = seconds_for("true")
    later = [seconds_for(sys.argv[2]) for _ in range(int(sys.argv[1]))]
print(json.dumps({"first": first, "call": statistics.median(later)}))
