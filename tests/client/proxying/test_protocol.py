"""`flight-recorder mcp` before a server that says what it is told to, in the old and new revisions."""

import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import KIND_INTENT, KIND_OUTCOME, Call
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.mcp_servers import BareClient, proxied
from tests.support.otlp import records_in
from tests.support.server import Server

PUPPET = [sys.executable, "-S", Path(__file__).with_name("puppet_server.py")]
NEWEST = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
TEXT = {"content": [{"type": "text", "text": "CANARY-result"}]}
NOT_MESSAGES = [
    b"not json \xff\r\n",
    b"\n",
    b"[1, null]\n",
    b'{"method": 5, "params": []}\n',
    b"[" * 9999 + b"\n",
]


def line(request_id, method, result, **params):
    """Spaced and escaped as no serialiser would write it again. The puppet answers with `result`."""
    said = f'{{ "result" :{json.dumps(result)},"id":{json.dumps(request_id)} , "x":1.50,"y":"é\\u00e9"}}'
    request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params, "say": said}
    return json.dumps(request, separators=(" , ", ":")).encode() + b"\r\n", said.encode() + b"\n"


def call(request_id, tool, result=TEXT, **params):
    return line(request_id, "tools/call", result, name=tool, **{"arguments": {"text": "CANARY"}} | params)


TOOLS = [
    {"name": "weigh", "description": "CANARY-tool", "annotations": {"readOnlyHint": True}},
    {"name": "get_ticket", "annotations": {"readOnlyHint": False}},
]
DISCOVERED = {"instructions": "CANARY", "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "puppet"}}}
OPENING = [line("d", "server/discover", DISCOVERED, _meta=NEWEST), line("l", "tools/list", {"tools": TOOLS})]
EXCHANGES = [
    *OPENING,
    line(1, "resources/read", {"contents": [{"uri": "wiki://home", "blob": "Q0FOQVJZ"}]}, uri="wiki://home"),
    line(2, "prompts/get", {"messages": [TEXT]}, name="review", arguments={"code": "CANARY"}),
    line(3, "prompts/list", {"prompts": [{"name": "review"}], "nextCursor": "c"}),
    line(4, "vendor/unknown", {"anything": [10**30]}),
    call(5, "publish", {"resultType": "input_required", "requestState": "s"}, _meta=NEWEST),
    call(6, "publish", requestState="s", inputResponses={}, _meta=NEWEST),
    call(7, "deploy", {"task": {"taskId": "old"}}, task={}),
    call("7", "migrate", {"resultType": "task", "taskId": "new"}, _meta=NEWEST),
    line(8, "tasks/get", {"status": "working"}, taskId="new"),
    line(9, "tasks/result", TEXT | {"isError": True}, taskId="old"),
    line(10, "tasks/get", {"status": "completed", "result": TEXT}, taskId="new"),
    call(11, "weigh", {"content": [{"type": "text", "text": "x" * 300_000}]}),
    call(12, "send", _meta={"sessionId": "codex-session", "callId": "call_9"}),
    call(13, "notify", _meta={"flight_recorder.run": "run_python", "flight_recorder.facts": "client"}),
]
SAMPLING = '{"id":14,"method":"sampling/createMessage","params":{"messages":["CANARY"]}}'
UNANSWERED = [
    json.dumps({"id": 14, "method": "tools/call", "params": {"name": "reboot"}, "say": SAMPLING}).encode()
    + b"\n",
    b'{"method":"notifications/cancelled","params":{"requestId":14}}',
]


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    home = tmp_path_factory.mktemp("protocol")
    with Server(home / "data") as server, BareClient(proxied(PUPPET), home, server.url) as client:
        client.send(b"".join(NOT_MESSAGES))
        answers = [client.exchange(request) for request, _ in EXCHANGES]
        client.send(b"".join(UNANSWERED))
    records = records_in(server.data)
    (own,) = {record.run for record in records} - {"", "run_python", session_run_id("codex-session")}
    return SimpleNamespace(**locals())


def test_every_byte_passes_and_so_do_stderr_and_the_exit_code(passed):
    sent = [*NOT_MESSAGES, *(request for request, _ in EXCHANGES), *UNANSWERED]
    assert (passed.home / "received").read_bytes() == b"".join(sent)
    assert passed.answers == [answer for _, answer in EXCHANGES]
    assert passed.client.rest == SAMPLING.encode() + b"\n"
    assert (passed.client.stderr, passed.client.process.returncode) == (b"puppet: goodbye\n", 7)


def test_a_call_ends_with_its_real_result_however_that_comes(passed):
    def of_kind(kind):
        return [record.call for record in passed.records if record.kind == kind and record.run == passed.own]

    assert [each.tool for each in of_kind(KIND_INTENT)] == [
        "publish",
        "publish",
        "deploy",
        "migrate",
        "reboot",
    ]
    assert [(each.tool, each.result) for each in of_kind(KIND_OUTCOME)] == [
        ("publish", Call.RESULT_AWAITING_APPROVAL),
        ("publish", Call.RESULT_OK),
        ("deploy", Call.RESULT_FAILED),
        ("migrate", Call.RESULT_OK),
    ]


def test_all_that_the_server_said_is_an_external_read_of_a_run_that_is_not_complete(passed):
    manifest = cli("manifest", passed.own, "--data", passed.server.data, "--json").json
    parts = ("instructions", "tools/weigh", "prompts/review", "prompts/list", "sampling", "weigh")
    read = {entry["path"] for entry in manifest["entries"] if entry["external"]}
    assert read >= {"wiki://home", *(f"mcp://puppet/{part}" for part in parts)}
    assert [gap["detail"] for gap in manifest["gaps"]] == [
        "what the MCP client did besides using this server"
    ]
    assert not any(b"CANARY" in record.SerializeToString() for record in passed.records)


def test_a_call_joins_its_callers_run_and_is_not_recorded_a_second_time(passed):
    intents = {(r.run, r.call.tool, r.call.id) for r in passed.records if r.kind == KIND_INTENT}
    assert {each for each in intents if each[0] != passed.own} == {
        (session_run_id("codex-session"), "send", "call_9")
    }


def test_with_no_recorder_only_what_reads_reaches_the_server(tmp_path):
    url, quickly = f"http://127.0.0.1:{free_port()}", {"FLIGHT_RECORDER_INTENT_TIMEOUT": 0.2}
    batch = [{"id": 4, "method": "ping"}, {"id": 5, "method": "tools/call", "params": {"name": "send"}}]
    with BareClient(proxied(PUPPET), tmp_path, url, **quickly) as client:
        allowed = [*OPENING, call(1, "weigh")]
        assert [client.exchange(request) for request, _ in allowed] == [answer for _, answer in allowed]
        old, new = (call(2, "get_ticket")[0], b"\xef\xbb\xbf" + call("3", "send", _meta=NEWEST)[0])
        old, new, (batched,) = (
            json.loads(client.exchange(each)) for each in (old, new, json.dumps(batch).encode() + b"\n")
        )
        client.exchange(last := line(6, "ping", {})[0])
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(60) == 128 + signal.SIGTERM
    assert [(each["id"], each["result"]["isError"]) for each in (old, new, batched)] == [
        (request_id, True) for request_id in (2, "3", 5)
    ]
    assert "get_ticket did not run" in old["result"]["content"][0]["text"]
    assert ("resultType" in old["result"], new["result"]["resultType"]) == (False, "complete")
    expected = [*(request for request, _ in allowed), json.dumps(batch[:1]).encode() + b"\n", last]
    assert (tmp_path / "received").read_bytes() == b"".join(expected)


def test_a_server_that_cannot_be_started_is_named(tmp_path):
    result = cli("mcp", "--", tmp_path / "absent", "--json")
    assert (result.code, result.stdout) == (2, "") and f"Cannot run {tmp_path}/absent" in result.stderr


def test_a_write_and_a_read_are_linked_by_id_or_key_and_else_weakly_by_server(tmp_path):
    def found(value):
        return {"structuredContent": value}

    calls = [
        ("by_id", "save_note", {"text": "x"}, found({"id": "n1"})),
        ("by_key", "store", {"key": "CANARY", "value": "x"}, TEXT),
        ("same_id", "search_notes", {"query": "x"}, found({"results": [{"id": "n1"}]})),
        ("other_id", "get_note", {"note_id": "n2"}, TEXT),
        ("same_key", "get_value", {"key": "CANARY"}, TEXT),
        ("other_key", "get_value", {"key": "another"}, TEXT),
        ("nameless", "remember", {"text": "x"}, TEXT),
        ("last", "get_note", {"note_id": "n3"}, TEXT),
    ]
    with (
        Server(tmp_path / "data") as server,
        BareClient(proxied(PUPPET, "--name", "notes"), tmp_path, server.url) as client,
        BareClient(proxied(PUPPET, "--name", "web"), tmp_path, server.url) as elsewhere,
    ):
        for run, tool, arguments, result in calls:
            meta, page = {"flight_recorder.run": run}, {"uri": f"https://pages.example/{run}", "text": ""}
            if tool in ("save_note", "store", "remember"):
                elsewhere.exchange(line(1, "resources/read", {"contents": [page]}, _meta=meta)[0])
            client.exchange(call(2, tool, result, arguments=arguments, _meta=meta)[0])

    def reached_from(run):
        answer = cli(
            "impact", f"https://pages.example/{run}", "--depth", 1, "--data", server.data, "--json"
        ).json
        return {each["run"]: each["via"] for each in answer["runs"] if each["depth"]}

    weak = "resource"
    # The answer to a write that names nothing may hold anything that is there.
    assert reached_from("by_id") == {"same_id": "item"} | dict.fromkeys(
        ["same_key", "other_key", "nameless"], weak
    )
    by_other_names = dict.fromkeys(["same_id", "other_id", "nameless", "last"], weak)
    assert reached_from("by_key") == {"same_key": "item"} | by_other_names
    assert reached_from("nameless") == {"last": weak}
    assert not any(b"CANARY" in record.SerializeToString() for record in records_in(server.data))
