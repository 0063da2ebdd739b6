"""Runs one command through a shell tool, and prints the run's id."""

import subprocess
import sys

import flight_recorder as fr


@fr.tool
def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


with fr.run() as run:
    shell(sys.argv[1])
print(run.id)
