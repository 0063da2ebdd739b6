"""Runs `step.sh NUMBER` in a shell tool, a run each time, until the file that it is given exists."""

import itertools
import subprocess
import sys
import time
from pathlib import Path

import flight_recorder as fr


@fr.tool
def shell(command):
    subprocess.run(command, shell=True, check=True)


for number in itertools.count():
    with fr.run(principal="agt_watched"):
        shell(f"sh step.sh {number}")
    if Path(sys.argv[1]).exists():
        break
    time.sleep(0.3)
