"""The Node client that the protocol's page prints, against a real recorder."""

import subprocess
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import KIND_INTENT, FactBatch, FactReceipts
from tests.support.cli import cli
from tests.support.environment import ROOT, clean_environment, require_program, require_tool
from tests.support.manual import code_of
from tests.support.server import Server
from tests.support.work_tree import git

PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("protocol") / "data") as started:
        yield started


@pytest.fixture
def site(server):
    """Serves the page. As a proxy it passes facts on, but loses the recorder's first answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, f"The advice that is given at {self.path}.\n".encode())

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = httpx.post(server.url + self.path, content=body, headers=PROTOBUF, timeout=60)
            site.exchanges.append((FactBatch.FromString(body), FactReceipts.FromString(answer.content)))
            self.answer(*((503, b"") if len(site.exchanges) == 1 else (answer.status_code, answer.content)))

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.url, site.exchanges = f"http://127.0.0.1:{site.server_port}", []
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture
def client(tmp_path):
    node, modules = require_program("node"), require_tool("otel-js/node_modules/protobufjs").parent
    (tmp_path / "client.cjs").write_text(*code_of("docs/facts-protocol.md", "js"))
    (tmp_path / "record.proto").symlink_to(ROOT / "proto/flight_recorder_proto/record.proto")

    def run(*arguments, **variables):
        environment = clean_environment(NODE_PATH=modules, **variables)
        command = [node, "client.cjs", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("target", ["saved.md", "HEAD"])
def test_explain_answers_for_its_run(client, server, site, tmp_path, target):
    page = f"{site.url}/{target}"
    finished = client(server.url, page, "saved.md", target)
    assert finished.returncode == 0, finished.stderr
    if target == "HEAD":
        for command in (["init"], ["add", "saved.md"], ["commit", "-m", "Save"]):
            git(tmp_path, *command)

    answer = cli("explain", target, "--json", "--data", server.data, cwd=tmp_path).json
    [run] = answer["runs"]
    assert (run["principal"], run["evidence"], run["flags"]) == ("agt_node", "content", [])
    assert answer["complete"] and run["manifest"]["complete"]
    [entry] = run["manifest"]["entries"]
    assert (entry["path"], entry["external"]) == (page, True)
    assert entry["sha256"] == f"sha256:{sha256((tmp_path / 'saved.md').read_bytes()).hexdigest()}"
    assert [source["path"] for source in answer["sources"]] == [page]


def test_it_resends_what_got_no_receipt_and_that_is_stored_once(client, site):
    finished = client(site.url, f"{site.url}/tips", "saved.md", "sëcond")
    assert finished.returncode == 0, finished.stderr

    (sent, lost), (resent, answer), _ = site.exchanges
    assert sent == resent and sent.facts[-1].record.kind == KIND_INTENT
    assert [(each.seq, True) for each in lost.receipts] == [
        (each.seq, each.duplicate) for each in answer.receipts
    ]
    assert sent.facts[0].record.provenance.conversation == unkeyed_digest("session", "sëcond")


def test_it_does_not_act_without_a_receipt(client, server, site, tmp_path):
    finished = client(server.url, f"{site.url}/tips", "saved.md", "third", FLIGHT_RECORDER_TOKEN="wrong")

    assert "Not recorded: HTTP 401" in finished.stderr
    assert not (tmp_path / "saved.md").exists()
