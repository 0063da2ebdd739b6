"""Prints the seconds that each intent waited for its receipt."""

import json
import sys
import time

import flight_recorder as fr

seconds = []
pause = float(sys.argv[2])
with fr.run(principal="benchmark"):
    for _ in range(int(sys.argv[1])):
        started = time.perf_counter()
        with fr.intent("deploy", subject="prod"):
            seconds.append(time.perf_counter() - started)
        time.sleep(pause)
print(json.dumps(seconds))
