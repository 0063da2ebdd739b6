"""Real agents in processes of their own, with and without the recorder."""

import hashlib
import http.client
import json
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import Kind
from tests.support.cli import cli
from tests.support.environment import BIN, ROOT, clean_environment, require_tool, wait_for
from tests.support.scripted_model import Loopback, QuietHandler, ScriptedModel

AGENTS = ROOT / "tests/instrumentation/frameworks/agents"
PLAN = "CANARY-plan"

# Each agent's environment.
ENVIRONMENTS = {
    "langgraph": "dev",
    "langchain": "main",
    "executor": "main",
    "openai": "main",
    "pydantic": "main",
    "llama": "main",
    "smol": "main",
    "adk": "main",
    "strands": "crewai",
    "crew": "crewai",
}

NO_PHONING_HOME = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def programs(environment):
    return BIN if environment == "dev" else require_tool(f"frameworks-{environment}/installed").parent / "bin"


def python_command(environment, *arguments, recorded=True):
    folder = programs(environment)
    wrapper = [folder / "opentelemetry-instrument"] if recorded else []
    return [str(word) for word in (*wrapper, folder / "python", *arguments)]


def sha256(content):
    return "sha256:" + hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


class Tap:
    """Stands before the recorder and keeps all that agents send."""

    def __init__(self, server):
        self.sent = sent = []
        self._is_down = is_down = threading.Event()

        class Handler(QuietHandler):
            def do_POST(self):
                body = self.body()
                if is_down.is_set():
                    return
                headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
                with closing(http.client.HTTPConnection(server.http_address)) as connection:
                    connection.request("POST", self.path, body, headers)
                    response = connection.getresponse()
                    sent.append((self.path, body))
                    self.answer(response.read(), response.getheader("Content-Type", ""), response.status)

        self._listener = Loopback(Handler)
        self.url = self._listener.url

    def close(self):
        self._listener.close()

    @contextmanager
    def down(self):
        """Hangs up on everyone. It keeps its port, which another process could otherwise take."""
        self._is_down.set()
        try:
            yield
        finally:
            self._is_down.clear()

    def spans(self):
        """(scope name, span, attributes) of each span so far."""
        return [
            (scope.scope.name, span, {item.key: item.value.string_value for item in span.attributes})
            for path, body in list(self.sent)
            if path == "/v1/traces"
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]


class Worker:
    def __init__(self, command, environment, output_file):
        self.output_file = output_file
        with output_file.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output
            )

    def call(self, module, case, folder, **arguments):
        request = {"module": module, "case": case, "folder": str(folder), "arguments": arguments}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, self.output_file.read_text()
        return json.loads(line)

    def stop(self):
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()


@dataclass
class Outcome:
    answer: dict
    folder: Path
    runs: list
    facts: list

    def of_kind(self, kind):
        return [record for record in self.facts if record.kind == Kind.Value(f"KIND_{kind.upper()}")]


class Rig:
    """One recorder and one model, and for each environment a worker with us and a worker without."""

    def __init__(self, server, home):
        self.server, self.home = server, home
        self.model = ScriptedModel()
        self.tap = Tap(server)
        self._workers = {}

    def close(self):
        for worker in self._workers.values():
            worker.stop()
        self.tap.close()
        self.model.close()

    def variables(self, **extra):
        own = {
            "HOME": self.home,
            "XDG_DATA_HOME": self.home,
            "MODEL_URL": self.model.url,
            "FLIGHT_RECORDER_URL": self.tap.url,
            "FLIGHT_RECORDER_SPOOL": self.home / "spool",
            "FLIGHT_RECORDER_INTENT_TIMEOUT": 30,
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.tap.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_BSP_SCHEDULE_DELAY": 100,
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "langchain",  # OpenInference's, until a test wants it
        }
        return clean_environment(**NO_PHONING_HOME | own | extra)

    def worker(self, environment, recorded=True):
        key = f"{environment}-{'recorded' if recorded else 'plain'}"
        if key not in self._workers:
            command = python_command(environment, AGENTS / "worker.py", recorded=recorded)
            self._workers[key] = Worker(command, self.variables(), self.home / f"{key}.output")
        return self._workers[key]

    def call(self, agent, case, folder, /, *, recorded=True, **arguments):
        """`agent` is a key of ENVIRONMENTS, or (environment, module)."""
        environment, module = (ENVIRONMENTS[agent], f"{agent}_agent") if isinstance(agent, str) else agent
        (folder / "plan.md").write_text(PLAN)
        (folder / "later.md").write_text("CANARY-later")
        return self.worker(environment, recorded).call(module, case, folder, **arguments)

    def record(self, agent, case, folder, /, *, runs=1, **arguments):
        """Runs a case that makes this many runs, and waits until they are wholly in the log."""
        start, began = self._size(), time.time_ns()
        answer = self.call(agent, case, folder, **arguments)

        def finished():
            facts = [
                r for r in self.records(start) if r.HasField("fact_id") and r.start_time_unix_nano >= began
            ]
            opened, closed = ([r.run for r in facts if r.kind == kind] for kind in _STREAM_KINDS)
            done = len(set(closed)) >= runs and sorted(opened) == sorted(closed)
            return done and Outcome(answer, folder, list(dict.fromkeys(opened)), facts)

        outcome = wait_for(finished, f"{runs} finished run(s) after {answer}")
        assert len(outcome.runs) == runs
        return outcome

    def control(self, environment, action, **arguments):
        answer = self.worker(environment).call("controls", action, self.home, **arguments)
        assert "result" in answer, answer
        return answer["result"]

    @contextmanager
    def recorder_down(self, environment):
        self.control(environment, "flush_spans")
        self.control(environment, "set_intent_timeout", seconds=0.2)
        try:
            with self.tap.down():
                yield
        finally:
            self.control(environment, "set_intent_timeout", seconds=30)

    def spans(self, environment, run):
        self.control(environment, "flush_spans")
        return [found for found in self.tap.spans() if found[2].get("flight_recorder.run") == run]

    def manifest(self, run):
        """The entries by path."""
        return {entry["path"]: entry for entry in self.query("manifest", run)["entries"]}

    def records(self, start=0):
        with open_store(load_config(data=self.server.data)) as store:
            snapshot = Snapshot(store)
            return [stored.record for stored in snapshot.scan(snapshot.logs[0], start)]

    def query(self, *arguments, cwd=None):
        return cli(*arguments, "--data", self.server.data, "--json", cwd=cwd).json

    def _size(self):
        with open_store(load_config(data=self.server.data)) as store:
            return sum(Snapshot(store).sizes.values())


_STREAM_KINDS = (Kind.KIND_RUN_START, Kind.KIND_RUN_END)
