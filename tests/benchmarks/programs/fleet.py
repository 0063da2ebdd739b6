"""Many agents as threads, each with a run and connections of its own. Prints what became of their writes."""

import importlib
import json
import random
import sys
import threading
import time

import flight_recorder as fr

agents, period, starts_at, ends_at = int(sys.argv[1]), *map(float, sys.argv[2:])
waits, refused = [], []


class OwnConnections(threading.local):
    """In place of the pool that a process's threads share."""

    def __init__(self):
        self.idle = []
        self.append, self.pop = self.idle.append, self.idle.pop

    def __len__(self):
        return len(self.idle)


def agent():
    due = starts_at + random.uniform(0, period)
    with fr.run(principal="benchmark"):
        while due < ends_at:
            time.sleep(max(0, due - time.time()))
            started = time.perf_counter()
            try:
                with fr.intent("deploy", subject="prod"):
                    waits.append(time.perf_counter() - started)
            except fr.IntentNotRecorded:
                refused.append(started)
            due += period


try:
    transport = importlib.import_module("flight_recorder_proto.sending.transport")  # the release's
except ModuleNotFoundError:
    transport = importlib.import_module("flight_recorder_client.transport.http")
assert transport._idle == []
transport._idle = OwnConnections()
threads = [threading.Thread(target=agent) for _ in range(agents)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps({"waits": waits, "refused": len(refused)}))
