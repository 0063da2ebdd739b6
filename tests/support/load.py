"""Senders that keep going through faults, and remember what was acknowledged."""

import os
import random
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.transport import http as transport
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_INTENT, KIND_SPAN, FactBatch, FactReceipts
from tests.support.environment import ROOT, wait_for
from tests.support.workload import Workload, spans_of

SOAK = bool(os.environ.get("SOAK"))
# Each costs a process, so otherwise only the test of kills asks for them.
WORKERS = ("--workers", 2) if SOAK else ()
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def intent_batch(stream, counter):
    batch = FactBatch()
    fact = batch.facts.add()
    fact.record.kind, fact.record.run = KIND_INTENT, f"run_{stream.hex()}"
    fact.record.fact_id.stream, fact.record.fact_id.counter = stream, counter
    fact.record.start_time_unix_nano = 1_800_000_000_000_000_000 + counter
    fact.record.call.tool = "deploy"
    return batch.SerializeToString()


def post(url, body):
    return httpx.post(url, content=body, headers=PROTOBUF, timeout=60, verify=False)


def _post(url, path, body):
    """The status, or None if there was no answer, and the body."""
    try:
        response = post(url + path, body)
    except httpx.TransportError:
        return None, b""
    return response.status_code, response.content


def _post_as_agent(url, path, body):
    """On a connection that is kept, which the server treats apart."""
    settings = load_settings({"FLIGHT_RECORDER_URL": url})
    try:
        return 200, transport.post(settings, path, body, PROTOBUF["Content-Type"], 60).body
    except DeliveryError as error:
        return error.status, str(error)


class Load:
    """Two senders of spans and two of intents. A request is retried, on any server, until it is answered."""

    def __init__(self, servers):
        self.span_ids = set()
        self.receipts = []
        self._servers = servers
        self._stopping = threading.Event()

    def wait_for_progress(self):
        spans, receipts = len(self.span_ids), len(self.receipts)

        def progressed():
            for sender in self._senders:
                assert not sender.done(), sender.exception()
            return len(self.span_ids) > spans and len(self.receipts) > receipts

        wait_for(progressed, "more acknowledgements")

    def check_against(self, config):
        """Every acknowledged record is in the store, and no log holds one twice."""
        span_counts, fact_counts, hashes = Counter(), Counter(), {}
        with open_store(config) as store:
            snapshot = Snapshot(store)
            for stored in (stored for log in snapshot.logs for stored in snapshot.scan(log)):
                record = stored.record
                if record.kind == KIND_SPAN:
                    span_counts[stored.log, record.span_id] += 1
                elif record.kind == KIND_INTENT:
                    fact_counts[stored.log, record.fact_id.stream, record.fact_id.counter] += 1
                    hashes[stored.log.origin, stored.seq] = stored.hash
        assert self.span_ids <= {span_id for _, span_id in span_counts}
        assert set(span_counts.values()) == set(fact_counts.values()) == {1}
        assert all(hashes.get((receipt.log, receipt.seq)) == receipt.hash for receipt in self.receipts)

    def _send_spans(self, seed):
        workload, choices = Workload(seed), random.Random(seed)
        while not self._stopping.wait(0.02):
            request = workload.batch(runs=choices.randint(1, 3))
            if self._deliver("/v1/traces", request.SerializeToString(), choices) is not None:
                self.span_ids.update(span.span_id for span in spans_of(request))

    def _send_intents(self, seed):
        choices = random.Random(seed)
        stream, counter = choices.randbytes(16), 0
        while not self._stopping.wait(0.005):
            send = _post_as_agent if seed % 2 else _post
            if answer := self._deliver("/api/v1/facts", intent_batch(stream, counter), choices, send):
                [receipt] = FactReceipts.FromString(answer).receipts
                self.receipts.append(receipt)
                counter += 1

    def _deliver(self, path, body, choices, send=_post):
        while not self._stopping.is_set():
            status, answer = send(choices.choice(self._servers).url, path, body)
            if status == 200:
                return answer
            assert status in (None, 429, 503), (status, answer)
            self._stopping.wait(0.05)
        return None

    def __enter__(self):
        self._threads = ThreadPoolExecutor(4)
        work = [self._send_spans, self._send_spans, self._send_intents, self._send_intents]
        self._senders = [self._threads.submit(send, seed) for seed, send in enumerate(work)]
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._threads.shutdown()
        for sender in self._senders:
            sender.result()


def agent_acts(server, file, timeout=30):
    """Whether a real agent got a receipt from the server, and so created `file`."""
    environment = server.agent_environment(FLIGHT_RECORDER_INTENT_TIMEOUT=timeout)
    code = subprocess.run([sys.executable, ROOT / "tests/support/intending_agent.py", file], env=environment)
    assert code.returncode == (0 if file.exists() else 7)
    return file.exists()
