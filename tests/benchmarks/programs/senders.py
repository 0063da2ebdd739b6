"""Sends intents from several threads, each waiting for one receipt at a time. Prints how many a second.

The facts are made beforehand, so that it is the recorder that is measured, and not the making of them.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.transport.delivery import send_facts
from flight_recorder_proto.record_pb2 import KIND_INTENT, Record

senders, count, settings = int(sys.argv[1]), int(sys.argv[2]), load_settings()


def intents_of_a_run():
    run = f"run_{os.urandom(16).hex()}"
    provenance = {"principal": "benchmark", "service": "benchmark"}
    stream = FactStream(settings, Record(run=run, trace_id=os.urandom(16), provenance=provenance))
    for number in range(count):
        call = {"tool": "write_file", "id": f"call_{number}"}
        written = {"path": f"/srv/notes/{number}.md"}
        stream.add(
            Record(kind=KIND_INTENT, call=call, subject=written, writes=[written], span_id=os.urandom(8))
        )
    return [fact for _, _, fact in stream.pending()]


def send(batches):
    for batch in batches:
        assert not send_facts(settings, batch, time.monotonic() + 60)


runs = [intents_of_a_run() for _ in range(senders)]
with ThreadPoolExecutor(senders) as threads:
    started = time.perf_counter()
    list(threads.map(send, runs))
    print(json.dumps(senders * count / (time.perf_counter() - started)))
