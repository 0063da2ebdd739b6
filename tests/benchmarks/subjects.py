"""The two servers under measurement, each its own process, behind the same few methods."""

import http.client
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.provenance.influence.index import read_head
from flight_recorder_processor.records.index_terms import INDEX_VERSION, kind_term
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_MANIFEST
from tests.support.environment import BIN, TOOLS, free_port, wait_for
from tests.support.server import ADMIN_TOKEN, Server

PROGRAMS = Path(__file__).parent / "programs"
# Longer than a run waits to be sealed.
_LONGEST_PAUSE_SECONDS, _IDLE_CPU_SECONDS = 3, 0.1


class Subject:
    def request(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/x-protobuf"}
        connection = http.client.HTTPConnection(self.address, timeout=300)
        try:
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        assert response.status == 200, (path, response.status, answer[:300])
        return answer

    def send(self, body):
        answer = self.request("/v1/traces", body)
        assert len(answer) <= 2, f"not everything was accepted: {answer[:300]}"

    def cpu_seconds(self):
        process = psutil.Process(self.process.pid)
        return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))

    def disk_bytes(self):
        return sum(file.stat().st_size for file in self.data.rglob("*") if file.is_file())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()


class FlightRecorder(Subject):
    token = ADMIN_TOKEN

    def __init__(self, data, store=None, *, flags=(), release=None):
        """With a `Release`, it is that version's server, and `run_agent` runs that version's agent."""
        self.data, self.release = data, release
        self.server = Server(data, *flags, config=f'store = "{store}"' if store else None, release=release)

    def start(self):
        self.server.start()
        self.process, self.address = self.server.process, self.server.http_address

    def stop(self):
        self.server.stop()

    def settle(self, runs):
        """Waits until every run's manifest is sealed and every record is indexed and summarised."""
        if self.release:
            self.wait_until_idle()
            return
        with open_store(load_config(data=self.data)) as store:
            [log] = store.records.logs()

            def settled():
                time.sleep(0.2)
                if store.index.indexed_size(log, INDEX_VERSION) < store.records.size(log):
                    return False
                head = read_head(store.summaries)[1]
                if not head or head.covered.get(log.origin, 0) < store.records.size(log):
                    return False
                return len(Snapshot(store).refs(kind_term(KIND_MANIFEST))) >= runs

            wait_for(settled, "indexes and manifests", 900)

    def wait_until_idle(self):
        """This checkout cannot read the release's index, but sealing and indexing show as CPU time."""
        used = 0
        while (now := self.cpu_seconds()) - used > _IDLE_CPU_SECONDS:
            used = now
            time.sleep(_LONGEST_PAUSE_SECONDS)

    def memory_megabytes(self):
        processes = psutil.Process(self.process.pid), *self.server.workers()
        return sum(each.memory_info().rss for each in processes) / 1e6

    def verify_command(self, *flags):
        return [BIN / "flight-recorder", "verify", "--data", self.data, *flags]

    def run_client(self, program, *arguments):
        """With this checkout's client, whichever version the server is."""
        command = [sys.executable, PROGRAMS / program, *map(str, arguments)]
        return _run_for_json(command, env=self.server.agent_environment())

    def run_agent(self, program, *arguments, variables=None, **options):
        command = [BIN / "opentelemetry-instrument", sys.executable, PROGRAMS / program, *map(str, arguments)]
        variables = (variables or {}) | (self.release.environment if self.release else {})
        return _run_for_json(command, env=self.server.agent_environment(**variables), **options)


class Tracekit(Subject):
    """tracekit-ai, set to fsync before it acknowledges."""

    token = "benchmark-token-" + "0" * 32
    programs = TOOLS / "tracekit" / "bin"

    def __init__(self, data):
        self.data = data
        self.address = f"127.0.0.1:{free_port()}"
        self._socket = data.with_suffix(".socket")
        self._config = data.with_suffix(".json")
        token_file = data.with_suffix(".token")
        token_file.touch(mode=0o600)
        token_file.write_text(self.token)
        http_settings = {
            "insecure_loopback": True,
            "authenticators": ["token"],
            "token_file": str(token_file),
        }
        settings = {
            "data_dir": str(data),
            "socket": str(self._socket),
            "durability": "ack-on-fsync",
            "otlp": {"max_spans": 512},
            "http": {"listen": self.address, **http_settings},
            "authorize": {"token:http": ["otlp_import"]},
            "limits": {"events_per_s": 1_000_000, "burst": 1_000_000, "open_runs": 100_000},
        }
        self._config.write_text(json.dumps(settings))

    def start(self):
        command = [self.programs / "tracekit", "signer", "serve", "--config", self._config]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(
            lambda: self._socket.exists() and psutil.Process(self.process.pid).net_connections(), "tracekit"
        )

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def verify_command(self):
        return [self.programs / "tracekit", "signer", "fsck", "--config", self._config]

    def decide(self, count):
        return _run_for_json([self.programs / "python", PROGRAMS / "decisions.py", self._socket, str(count)])


def _run_for_json(command, **options):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout)
