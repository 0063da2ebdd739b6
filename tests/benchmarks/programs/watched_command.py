"""Prints the median seconds of COMMAND in a shell tool and outside any, taking turns ROUNDS times.

A shell tool is consequential, so each call returns only once the recorder has its reads.
"""

import json
import os
import statistics
import subprocess
import sys
import time

import flight_recorder as fr

rounds, command = int(sys.argv[1]), sys.argv[2]
# Or a Python command would load the instrumentation, with or without a filter.
environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def shell(command):
    done = subprocess.run(command, shell=True, check=True, capture_output=True, text=True, env=environment)
    return done.stdout


def seconds_for(function):
    started = time.perf_counter()
    function(command)
    return time.perf_counter() - started


def in_a_run(command):
    with fr.run(principal="benchmark"):
        return tool(command)


tool = fr.tool(shell)
in_a_run("true")
shell(command)
times = [(seconds_for(shell), seconds_for(in_a_run)) for _ in range(rounds)]
print(json.dumps([statistics.median(each) for each in zip(*times, strict=True)]))
