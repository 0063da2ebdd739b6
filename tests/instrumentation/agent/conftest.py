import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from flight_recorder.testing import capture
from tests.support.cli import cli
from tests.support.environment import BIN
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The current folder: a repository with docs/plan.md and later.md."""
    root = make_work_tree(tmp_path / "work")
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def recording(work):
    with capture() as recording:
        yield recording


@pytest.fixture(scope="session")
def site():
    """Answers /moved with a redirect, /missing with 404, and anything else with a page."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response({"/moved": 302, "/missing": 404}.get(self.path, 200))
            self.send_header("Location", "/page")
            self.send_header("Content-Length", "17")
            self.end_headers()
            self.wfile.write(b"CANARY-page\nmore\n")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("agent") / "data") as server:
        yield server


class Agents:
    """Starts the programs in programs/ against the real recorder, and asks it questions."""

    def __init__(self, server, work):
        self.server, self.work, self.spool = server, work, work.parent / "spool"

    def environment(self, **variables):
        ours = {"PYTHONPATH": PROGRAMS, "FLIGHT_RECORDER_SPOOL": self.spool, "LANGSMITH_TRACING": "false"}
        return self.server.agent_environment(**ours | variables)

    def run(self, program, *arguments, wrapped=False, code=0, **variables):
        command = [sys.executable, *(["-m", "flight_recorder"] if program == "flush" else [])]
        command += [program if program == "flush" else PROGRAMS / program, *arguments]
        done = subprocess.run(
            [BIN / "opentelemetry-instrument", *command] if wrapped else command,
            cwd=self.work,
            env=self.environment(**variables),
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == code, done.stderr
        return done

    def ask(self, *arguments):
        return cli(*arguments, "--data", self.server.data, "--json", cwd=self.work).json

    def paths(self, run):
        return {entry["path"] for entry in self.ask("manifest", run)["entries"]}

    def records(self, run):
        exported = cli("export", "--format", "jsonl", "--data", self.server.data).stdout
        return [record for record in map(json.loads, exported.splitlines()) if record.get("run") == run]


@pytest.fixture
def agents(shared_server, work):
    return Agents(shared_server, work)
