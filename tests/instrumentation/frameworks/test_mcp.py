"""A real MCP client and stdio server, in both major versions of the SDK."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from flight_recorder_proto.record_pb2 import KIND_GATE_DECISION, KIND_INTENT, KIND_OUTCOME, Call
from tests.support.frameworks import AGENTS, PLAN, python_command, sha256
from tests.support.scripted_model import script

WRITE = {"path": "notes.md", "content": "CANARY-content"}
CALLS = [
    ("read_file", {"path": "plan.md"}),
    ("read_file", {"path": "absent.md"}),
    ("ponder", {"path": "later.md"}),
    "wiki://rollback",
    ("get_ticket", {"path": "queue"}),
    ("write_file", WRITE),
    ("publish", {"path": "site"}),
    ("save_file", WRITE | {"path": "accepted.md"}),
    ("save_file", WRITE | {"path": "declined.md"}),
]


@pytest.fixture(scope="module", params=[pytest.param("main", id="v2"), pytest.param("crewai", id="v1")])
def environment(request):
    return request.param


def server_command(environment, *arguments, recorded=True):
    return python_command(environment, AGENTS / "mcp_server.py", *arguments, recorded=recorded)


def impatient(rig):
    return rig.variables(
        OTEL_TRACES_EXPORTER="none",
        FLIGHT_RECORDER_INTENT_TIMEOUT=0.2,
        FLIGHT_RECORDER_SPOOL=rig.home / "never-replayed",
    )


@pytest.fixture(scope="module")
def session(rig, environment, tmp_path_factory):
    """Recorded on both sides. The server starts outside the run, so only `_meta` names that."""
    folder = tmp_path_factory.mktemp("mcp")
    variables = rig.variables(OTEL_SERVICE_NAME="the-server")
    request = {"command": server_command(environment), "environment": variables, "calls": CALLS}
    outcome = rig.record((environment, "controls"), "converse_in_a_run", folder, **request)
    served = [fact for fact in outcome.facts if fact.provenance.service == "the-server"]
    asked = [fact for fact in outcome.facts if fact.provenance.service != "the-server"]
    return SimpleNamespace(
        outcome=outcome, served=served, asked=asked, manifest=rig.manifest(outcome.runs[0])
    )


def test_the_server_joins_the_clients_run(session):
    intents = [fact for fact in session.served if fact.kind == KIND_INTENT]
    assert {(fact.run, fact.provenance.on_behalf_of) for fact in intents} == {
        (session.outcome.runs[0], "usr_42")
    }
    assert {fact.trace_id for fact in intents} == {session.asked[0].trace_id}
    entry = session.manifest[str(session.outcome.folder / "plan.md")]
    assert (entry["origin"], entry["sha256"]) == ("observed", sha256(PLAN))


def test_annotations_win_over_names_on_both_sides(session):
    for facts in (session.asked, session.served):
        tools = {fact.call.tool for fact in facts if fact.kind == KIND_INTENT}
        assert tools == {"get_ticket", "write_file", "publish", "save_file"}


def test_a_resource_read_is_external_and_hashed(session):
    entry = session.manifest["wiki://rollback"]
    assert entry["external"] and entry["sha256"] == sha256("CANARY-document")


def test_an_error_result_is_a_failure_and_no_read(session):
    assert session.outcome.answer["result"][1]["isError"]
    assert not [path for path in session.manifest if "absent" in path or "publish" in path]
    for facts in (session.asked, session.served):
        [failed] = [fact for fact in facts if fact.kind == KIND_OUTCOME and fact.call.tool == "publish"]
        assert failed.call.result == Call.RESULT_FAILED


def test_an_elicitation_is_a_gate(session):
    decisions = [fact.decision for fact in session.served if fact.kind == KIND_GATE_DECISION]
    assert [(each.action, each.effect) for each in decisions] == [
        ("save_file", "allow"),
        ("save_file", "deny"),
    ]
    assert {fact.decision.gate for fact in session.outcome.of_kind("gate_request")} == {
        d.gate for d in decisions
    }


def test_results_are_the_same_as_without_us_and_no_canary_is_sent(rig, environment, session, tmp_path):
    request = {"command": server_command(environment, recorded=False), "environment": rig.variables()}
    plain = rig.call(
        (environment, "mcp_client"), "converse", tmp_path, recorded=False, calls=CALLS, **request
    )
    assert plain == session.outcome.answer
    assert not [path for path, body in rig.tap.sent if path != "/v1/traces" and b"CANARY" in body]


def test_the_client_refuses_a_write_while_the_recorder_is_down(rig, environment, tmp_path):
    request = {"command": server_command(environment, recorded=False), "environment": rig.variables()}
    with rig.recorder_down(environment):
        calls = [CALLS[2], ("write_file", WRITE)]
        read, write = rig.call((environment, "mcp_client"), "converse", tmp_path, calls=calls, **request)[
            "result"
        ]
    assert read["content"][0]["text"] == "CANARY-later"
    assert write == {"raised": "IntentNotRecorded"} and not (tmp_path / "notes.md").exists()


def exchange(command, variables, folder, calls):
    """The server's stdout, byte for byte."""
    (folder / "plan.md").write_text(PLAN)
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [{"id": 0, "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    for number, (name, arguments) in enumerate(calls, 1):
        messages.append(
            {"id": number, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    lines = []
    with subprocess.Popen(command, env=variables, cwd=folder, **pipes) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()
            if "id" in message:
                lines.append(server.stdout.readline())
        return [*lines, server.communicate()[0]]


def test_a_servers_stdout_is_byte_identical(rig, environment, tmp_path):
    calls = [CALLS[0], CALLS[1], ("write_file", WRITE)]
    with_us, without_us = (
        exchange(server_command(environment, recorded=recorded), rig.variables(), tmp_path, calls)
        for recorded in (True, False)
    )
    assert with_us == without_us and PLAN.encode() in with_us[1]


def test_a_low_level_server_answers_a_refusal_as_an_error_result(rig, environment, tmp_path):
    variables = impatient(rig)
    with rig.tap.down():
        lines = exchange(
            server_command(environment, "lowlevel"), variables, tmp_path, [("write_file", WRITE)]
        )

    result = json.loads(lines[1])["result"]
    assert result["isError"] and variables["FLIGHT_RECORDER_URL"] in result["content"][0]["text"]
    assert lines[2] == b"" and not (tmp_path / "notes.md").exists()


def test_a_servers_own_words_are_reads_where_they_are_listed_or_offered(rig, environment, tmp_path):
    request = {"command": server_command(environment, recorded=False), "environment": rig.variables()}
    outcome = rig.record(
        (environment, "mcp_client"), "list_then_run", tmp_path, runs=2, prompt=script(), **request
    )

    listing, offering = map(rig.manifest, outcome.runs)
    assert listing["mcp://files/instructions"]["sha256"] == sha256(
        "CANARY-instructions: read before you write."
    )
    assert {"mcp://files/tools/ponder", "mcp://files/tools/write_file"} <= set(listing)
    assert all(read.describes_tools for fact in outcome.facts for read in fact.reads if "mcp://" in read.path)
    assert [path for path in offering if "mcp://" in path] == ["mcp://files/tools/ponder"], outcome.answer
    reached = rig.query("impact", listing["mcp://files/tools/ponder"]["sha256"])["runs"]
    assert set(outcome.runs) <= {found["run"] for found in reached}
