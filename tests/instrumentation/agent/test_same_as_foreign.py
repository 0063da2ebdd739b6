"""One table of calls gives the same reads and writes through the agent and through a foreign span."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder.frameworks._adapter_api import ToolCall
from flight_recorder.testing import capture
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_proto.record_pb2 import KIND_INTENT, Access
from tests.support.otlp import ingest, tool_span

PAGE, OTHER = "https://a.example/1", "https://b.example/2"
PATCH = (
    "*** Begin Patch\n*** Add File: a.py\n+x\n*** Delete File: b.py\n"
    "*** Update File: c.py\n*** Move to: d.py\n*** End Patch"
)
SCRIPT = "cat > a.py <<'E'\nx = 1\nE\nsed -i s/1/2/ b.py && cp c.py d.py; mv e.py f.py; rm g.py"
# The tool, its arguments and its result; then what it read, with ! if that is external, and what it wrote.
CALLS = [
    ("read_file", {"path": "a.md", "offset": 3, "limit": 2}, "text", "a.md", ""),
    ("read_multiple_files", {"paths": ["a.md", "b.md"]}, "text", "a.md b.md", ""),
    ("read_file", {"path": "a.md"}, {"isError": True, "content": []}, "", ""),
    ("fetch", {"url": "a.example/1"}, "text", f"!{PAGE}", ""),
    ("str_replace_editor", {"command": "view", "path": "a.py", "view_range": [2, 5]}, "text", "a.py", ""),
    ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, "ok", "", "a.py"),
    ("edit_file", {"path": "a.py", "old_string": "x", "new_string": "y"}, "ok", "", "a.py"),
    ("edit_file", {"path": "a.py", "edits": [], "dryRun": True}, "a diff", "a.py", ""),
    ("write_file", {"path": "a.md", "content": "x", "mode": "a"}, "ok", "", "a.md"),
    ("write_file", {"path": "a.md", "content": "x"}, "Error: no space", "", ""),
    ("write_file", {"path": "a.md", "content": "x"}, {"success": False}, "", ""),
    ("apply_patch", {"input": PATCH}, "ok", "", "a.py b.py d.py"),
    ("move_file", {"source": "a.md", "destination": "b.md"}, "ok", "", "b.md"),
    ("copy_file", {"src": "a.md", "dst": "b.md"}, "ok", "a.md", "b.md"),
    ("delete_file", {"path": "a.md"}, "ok", "", "a.md"),
    ("download_file", {"url": PAGE, "path": "a.md"}, "ok", f"!{PAGE}", "a.md"),
    ("bash", {"command": SCRIPT}, "Error: only a warning", "b.py c.py", "a.py b.py d.py f.py g.py"),
    ("update_page", {"url": PAGE, "content": "x"}, "ok", "", PAGE),
    ("create_bookmark", {"url": PAGE}, "ok", "", ""),
    ("upload_file", {"file": "Y2Fu/XJ5", "url": PAGE}, "ok", "", PAGE),
    ("send_email", {"to": "a@example.com", "body": "see a.md"}, "ok", "", ""),
    ("web_search", {"query": "x"}, [{"url": PAGE}, {"id": 7}], f"!{PAGE} !retrieval://web_search/7", ""),
    ("web_search", {"query": "x"}, f"## Results\n[A]({PAGE})\nText.\nURL: {OTHER}", f"!{PAGE} !{OTHER}", ""),
    ("web_search", {"query": "x"}, "Error handling is hard.", "!retrieval://web_search", ""),
    ("web_search", {"query": "x"}, "Error: rate limit", "", ""),
    ("web_search", {"query": "x"}, "No results found.", "", ""),
    ("grep", {"pattern": "x"}, f"a.py:1:x\nsrc/b.py:2:{PAGE}", "a.py src/b.py", ""),
    ("get_weather", {"city": "Lyon"}, {"sky": "gris\u00e2tre", "degrees": 9}, "tool://get_weather", ""),
    ("check_stock", {"item": 7}, "yes", "tool://check_stock", ""),
    ("lookup_customer", {"number": "7"}, "Ann", "tool://lookup_customer", ""),
    ("get_audit_log", {"action": "delete", "user": "7"}, "none", "tool://get_audit_log", ""),
    ("get_email", {"email_id": "7"}, "From a stranger", "!tool://get_email", ""),
    ("list_issue_comments", {"number": 7}, ["one", "two"], "!tool://list_issue_comments", ""),
]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    with open_recorder(load_config(data=tmp_path_factory.mktemp("log") / "data")) as recorder:
        yield recorder


def accesses(records, field):
    return [access for record in records if record.kind != KIND_INTENT for access in getattr(record, field)]


def comparable(access, key):
    kept = (
        "path",
        "external",
        "ranges",
        "sha256",
        "result_sha256",
        "size",
        "change",
        "renamed_from",
        "origin",
    )
    fields = {field.name: value for field, value in access.ListFields() if field.name in kept}
    digest = access.result_digest
    return Access(**fields), (key.keyed(digest) if digest.sha256 else digest).hmac


@pytest.mark.parametrize("remote", [False, True], ids=["in_process", "mcp"])
def test_the_agent_and_a_foreign_span_agree(log, remote, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    marks = {"mcp.method.name": "tools/call"} if remote else {}
    with capture() as recording:
        for number, (tool, arguments, result, _, _) in enumerate(CALLS):
            with fr.run(id=f"run_{number}"):
                ToolCall(tool, arguments, external=remote).call(lambda result=result: result)
        facts = [fact.record for fact in recording.facts]
    for number, (tool, arguments, result, reads, writes) in enumerate(CALLS):
        [stored] = ingest(log, tool_span(tool, arguments, result, marks))
        foreign, own = stored.record, [record for record in facts if record.run == f"run_{number}"]
        expected = [f"!{name.lstrip('!')}" if remote else name for name in reads.split()]
        assert ["!" * read.external + read.path for read in foreign.reads] == expected, tool
        assert [write.path for write in foreign.writes] == writes.split(), tool
        for field in ("reads", "writes"):
            seen = accesses(own, field)
            if remote and foreign.call.effect != foreign.call.EFFECT_READ:
                # The agent also names the server's reply to an action, where a span only marks the taint.
                seen = [access for access in seen if access.path != f"tool://{tool}"]
            assert [comparable(access, log.digest_key) for access in seen] == [
                comparable(access, log.digest_key) for access in getattr(foreign, field)
            ], tool
        assert bool(accesses(own, "gaps")) == bool(foreign.gaps) == (tool == "bash" or "hard" in str(result))
        for read in foreign.reads:
            if read.path in (f"tool://{tool}", f"retrieval://{tool}"):
                assert read.result_digest.hmac and not (read.result_sha256 or read.result_digest.sha256)


def test_the_applications_own_objects_are_understood(recording):
    @dataclass
    class Page:
        url: str

    class Document:
        def __init__(self):
            self.metadata, self.text = {"source": "kb/a.md"}, "CANARY"

    fr.tool(lambda query: [Page(PAGE), (Document(), 0.5)], name="search")("x")
    ToolCall("read_files", {"paths": (Path("a.md"),), "client": object()}, external=True).call(str)
    assert recording.read_paths == {PAGE, "kb/a.md", "a.md"}


def test_a_commands_write_outside_the_work_tree_is_recorded(recording, work):
    outside = work.parent / "outside.md"
    bash = fr.tool(lambda command: subprocess.run(["sh", "-c", command], check=True).returncode, name="bash")
    bash(f"echo x > {outside}; echo y > {work}/inside.md; true || echo z > {work.parent}/never.md")
    assert sorted(write.path for write in recording.writes) == [str(outside), "inside.md"]
