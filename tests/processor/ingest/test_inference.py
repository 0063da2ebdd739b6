"""Tools and emitters that are not in the corpus."""

import json
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, Access, Call, Gap, Retrieval
from tests.support import otlp
from tests.support.otlp import erasable_of, ingest, key_values, span, tool_span

PATCH = "*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch"


def record_of(log, item):
    [stored] = ingest(log, item)
    return stored.record


def paths(accesses):
    return [access.path for access in accesses]


def reasons(record):
    return [Gap.Reason.Name(gap.reason).removeprefix("REASON_").lower() for gap in record.gaps]


def llama_index_span(name, given, returned):
    values = {"name": name, "input": json.dumps(given), "output": json.dumps(returned)}
    entity = {f"traceloop.entity.{key}": value for key, value in values.items()}
    return span(name, {"traceloop.span.kind": name.partition(".")[2]} | entity)


def hashed(text):
    return sha256(text.encode()).digest()


@pytest.mark.parametrize(
    ("tool", "arguments", "reads", "writes", "gaps"),
    [
        ("Read", {"file_path": "/srv/a.py"}, ["/srv/a.py"], [], []),
        ("getFileContents", {"filePath": "./docs//a.md"}, ["docs/a.md"], [], []),
        ("mcp__store__read_multiple_files", {"paths": ["a", "b"]}, ["a", "b"], [], []),
        ("cat", "Makefile", ["Makefile"], [], []),
        ("view_file", "{'filename': 'a b.txt', 'raw': True}", ["a b.txt"], [], []),
        ("load_document", {"args": ["kb/a.pdf"], "kwargs": {}}, ["kb/a.pdf"], [], []),
        ("open_url", {"input": {"uri": "file:///etc/a%20b"}}, ["/etc/a b"], [], []),
        ("browse", {"link": "example.com/a"}, ["https://example.com/a"], [], []),
        ("summarise", {"source_path": "a.md", "output_path": "b.md"}, ["a.md"], ["b.md"], []),
        (
            "http_request",
            {"url": "https://a.example/x", "method": "PUT"},
            ["https://a.example/x"],
            ["https://a.example/x"],
            [],
        ),
        ("save_report", {"filename": "r.md", "text": "x"}, [], ["r.md"], []),
        ("emit", {"path": "r.md", "content": "x"}, [], ["r.md"], []),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, ["a.py"], [], []),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, [], ["a.py"], []),
        ("copy_file", {"src": "a.md", "dst": "b.md"}, ["a.md"], ["b.md"], []),
        (
            "apply_patch",
            {"input": "*** Begin Patch\n*** Update File: a.py\n+x\n*** Add File: b.py\n"},
            [],
            ["a.py", "b.py"],
            [],
        ),
        ("run_command", {"cmd": "cat a.md | wc -l", "cwd": "/srv"}, ["/srv/a.md"], [], ["subprocess"]),
        ("python_repl", {"code": "print(1)"}, [], [], ["subprocess"]),
        ("get_weather", {"city": "Lyon"}, ["tool://get_weather"], [], []),
        ("get_answer", "what is in my private notes", ["tool://get_answer"], [], []),
        ("create_ticket", {"title": "x", "link": "https://a.example/"}, [], [], []),
        ("send_email", {"to": "a@example.com", "body": "see a.md"}, [], [], []),
        ("read_file", {"a": 1, "b": 2}, [], [], ["no_arguments"]),
        ("write_file", {"content": "private words about a.md"}, [], [], ["no_arguments"]),
        ("write", "a private sentence that ends in a.md", [], [], ["no_arguments"]),
        ("write_file", {"dest": "a.md", "content": "x"}, [], ["a.md"], []),
        ("File Writer Tool", {"filename": "a.md", "directory": "out", "content": "x"}, [], ["out/a.md"], []),
        ("edit_file", {"path": "a.md", "edits": [], "dryRun": True}, ["a.md"], [], []),
        ("download_file", {"url": "https://a.example/x", "path": "x"}, ["https://a.example/x"], ["x"], []),
        ("upload_file", {"path": "x", "url": "https://a.example/x"}, ["x"], ["https://a.example/x"], []),
        (
            "Grep",
            {"pattern": "x", "path": "/srv/a.py"},
            ["/srv/a.py", "retrieval://Grep"],
            [],
            ["unobserved"],
        ),
        ("tavily", {"query": "x"}, ["retrieval://tavily"], [], ["unobserved"]),
        ("execute_sql", {"query": "drop table t"}, [], [], []),
        ("run_shell_command", {"args": ["cat", "a.md"]}, ["a.md"], [], ["subprocess"]),
        ("write_stdin", {"session_id": 1, "chars": "y"}, [], [], ["subprocess"]),
        (
            "apply_patch",
            {"operation": {"type": "update_file", "path": "a.py", "diff": "x"}},
            [],
            ["a.py"],
            [],
        ),
        ("shell", {"command": ["apply_patch", PATCH], "workdir": "/w"}, [], ["/w/a.py"], ["subprocess"]),
        ("shell", {"command": ["sh", "-c", f"apply_patch <<'E'\n{PATCH}\nE"]}, [], ["a.py"], ["subprocess"]),
        ("http_get", {"path": "/users?name=private"}, ["/users?name=REDACTED"], [], []),
        ("read_file", {"path": "index.html?id=1"}, ["index.html?id=1"], [], []),
        ("get_user", {"name": "jane.doe"}, ["tool://get_user"], [], []),
        ("advise", {"career_path": "a private sentence", "document": "10/12/1990"}, [], [], []),
        ("get_text", {"file": "data:text/plain,private"}, ["tool://get_text"], [], []),
        ("read_file", {"file": "cHJpdmF0ZQ" * 30}, [], [], ["no_arguments"]),
        ("read_file", None, [], [], ["no_arguments"]),
        ("write_file", '{"path": "a.md", "content": "cut sho', [], ["a.md"], ["truncated"]),
        ("read_file", '{"path": "docs/pl', [], [], ["truncated", "no_arguments"]),
    ],
)
def test_accesses_are_inferred_from_names_and_shapes(log, tool, arguments, reads, writes, gaps):
    record = record_of(log, tool_span(tool, arguments, "done"))
    assert (paths(record.reads), paths(record.writes), reasons(record)) == (reads, writes, gaps)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"offset": 10, "limit": 20}, [(0, 10, 29)]),
        ({"offset": 0, "limit": "5"}, [(0, 1, 5)]),
        ({"startLine": 3}, [(0, 3, 0)]),
        ({"view_range": [4, 9]}, [(0, 4, 9)]),
        ({"offset": 8, "length": 4}, [(1, 8, 12)]),
        ({"start_line": 9, "end_line": 2}, []),
    ],
)
def test_ranges(log, arguments, expected):
    [read] = record_of(log, tool_span("read_file", {"path": "a"} | arguments)).reads
    assert [(part.unit, part.start, part.end) for part in read.ranges] == expected


def test_the_hash_of_a_source_is_never_confused_with_that_of_a_result(log):
    result = {"content": [{"type": "text", "text": "text"}], "isError": False}
    [read] = record_of(log, tool_span("read_file", {"path": "a"}, result)).reads
    [whole] = record_of(log, tool_span("write_file", {"path": "a", "content": "text"})).writes
    [part] = record_of(
        log, tool_span("edit_file", {"path": "a", "old_string": "x", "new_string": "text"})
    ).writes
    assert (read.sha256, read.result_sha256) == (part.sha256, part.result_sha256) == (b"", hashed("text"))
    assert (whole.sha256, whole.result_sha256) == (hashed("text"), b"")


def test_removing_and_renaming(log):
    [removed] = record_of(log, tool_span("delete_file", {"path": "a"})).writes
    [moved] = record_of(log, tool_span("move_file", {"source": "a.md", "destination": "b.md"})).writes
    assert removed.change == Access.CHANGE_REMOVE
    assert (moved.change, moved.renamed_from, moved.path) == (Access.CHANGE_RENAME, "a.md", "b.md")
    patch = "*** Begin Patch\n*** Update File: a.md\n*** Move to: b.md\n*** End Patch"
    assert list(record_of(log, tool_span("apply_patch", patch)).writes) == [moved]


@pytest.mark.parametrize("how", [{"mode": "a"}, {"mode": "ab"}, {"append": True}])
def test_appended_text_is_not_the_whole_file(log, how):
    [write] = record_of(log, tool_span("write_file", {"path": "a", "content": "x"} | how)).writes
    assert (write.sha256, write.result_sha256) == (b"", hashed("x"))


def test_what_an_mcp_server_returns_is_external_in_any_dialect(log):
    wrapped = json.dumps({"tool_name": "read_file", "arguments": {"path": "a.md"}})
    traceloop = span("read_file.tool", {"traceloop.span.kind": "tool", "traceloop.entity.input": wrapped})
    for item in (traceloop, tool_span("mcp__files__read_file", {"path": "a.md"})):
        assert [(read.path, read.external) for read in record_of(log, item).reads] == [("a.md", True)]


def test_hits_named_by_an_address_are_masked_and_stay_distinct(log):
    hits = [{"id": "ann@example.com"}, {"id": "bob@example.com"}]
    [stored] = ingest(log, tool_span("search_contacts", {"query": "x"}, hits))
    assert len(set(paths(stored.record.reads))) == 2 and b"example.com" not in stored.raw


@pytest.mark.parametrize(
    "keys",
    [
        ("langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion"),
        ("langfuse.observation.type", "langfuse.observation.input", "langfuse.observation.output"),
    ],
)
def test_other_platforms_retrievers(log, keys):
    found = {"documents": [{"page_content": "prose", "metadata": {"source": "kb/a.md"}}]}
    values = ("retriever", '{"query": "undo"}', json.dumps(found))
    [stored] = ingest(log, span("handbook", dict(zip(keys, values, strict=True))))
    assert (paths(stored.record.reads), erasable_of(log, stored).query) == (["kb/a.md"], "undo")


def test_an_mlflow_retriever(log):
    found = [{"page_content": "prose", "metadata": {"doc_uri": "kb/a.md"}, "id": "d1"}]
    values = {"Type": "RETRIEVER", "Inputs": {"query": "undo"}, "Outputs": found}
    item = span("handbook", {f"mlflow.span{key}": json.dumps(value) for key, value in values.items()})
    [stored] = ingest(log, item)
    assert (paths(stored.record.reads), erasable_of(log, stored).query) == (["kb/a.md"], "undo")


def test_a_llama_index_retriever_under_openllmetry(log):
    node = json.dumps({"node": {"id_": "n1", "metadata": {"file_path": "kb/a.md"}, "text": "prose"}})
    item = llama_index_span("VectorIndexRetriever.workflow", {"str_or_query_bundle": "undo"}, [node])
    [stored] = ingest(log, item)
    assert (paths(stored.record.reads), erasable_of(log, stored).query) == (["kb/a.md"], "undo")


def test_a_llama_index_tool_that_is_not_named_is_a_gap(log):
    record = record_of(log, llama_index_span("FunctionTool.task", {"kwargs": {"path": "a.md"}}, None))
    assert (paths(record.reads), paths(record.writes), reasons(record)) == ([], [], ["no_arguments"])


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("content='it\\'s \\n \"x\"' name='read_file' tool_call_id='c1'", 'it\'s \n "x"'),
        ("content=the very text of a file", "content=the very text of a file"),
    ],
)
def test_a_printed_tool_message_is_opened(log, result, text):
    [read] = record_of(log, tool_span("read_file", {"path": "a"}, result)).reads
    assert read.result_sha256 == hashed(text)


@pytest.mark.parametrize(
    "failure",
    [
        {"status": {"code": 2}},
        {"attributes": {"error.type": "OSError"}},
        {"attributes": {"mcp.method.name": "tools/call", "rpc.response.status_code": "-32602"}},
        {"attributes": {"rpc.jsonrpc.error_code": -32602}},
        {"attributes": {"otel.status_code": "ERROR"}},
        {"attributes": {"error": True}},
        {"attributes": {"gen_ai.tool.status": "error"}},
        {"attributes": {"gen_ai.task.status": "failure"}},
        {"attributes": {"langfuse.observation.level": "ERROR"}},
        {"attributes": {"logfire.level_num": 17}},
        {"attributes": {"pydantic_ai.tool.deferral.name": "ApprovalRequired"}},
        {"attributes": {"gcp.vertex.agent.tool_response": '{"error": "This tool call is rejected."}'}},
        {"events": [{"name": "exception", "attributes": key_values({"exception.escaped": True})}]},
        {"result": {"isError": True, "content": []}},
        {"result": {"isError": True}},
        {"result": {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602}}},
        {"result": {"type": "tool_result", "tool_use_id": "t1", "content": "no", "is_error": True}},
        {"result": {"status": "error", "content": [{"text": "no"}]}},
        {"result": {"type": "execution-denied"}},
    ],
)
def test_a_call_that_its_emitter_marks_failed_is_no_read_and_no_write(log, failure):
    for tool in ("read_file", "write_file"):
        record = record_of(log, tool_span(tool, {"path": "a", "content": "x"}, **failure))
        assert record.call.result == Call.RESULT_FAILED and not record.reads and not record.writes


@pytest.mark.parametrize(
    "mark", [{"rpc.response.status_code": "OK"}, {"error": False}, {"logfire.level_num": 13}]
)
def test_a_mark_of_success_is_no_failure(log, mark):
    assert paths(record_of(log, tool_span("read_file", {"path": "a"}, attributes=mark)).reads) == ["a"]


@pytest.mark.parametrize(
    "failure",
    [
        {"result": {"error": "disk full"}},
        {"result": "Error: permission denied"},
        {"result": "content='no' name='write_file' tool_call_id='c1' status='error'"},
        {"result": "[Errno 28] No space left on device"},
        {"result": "Access denied - path outside allowed directories"},
    ],
)
def test_a_failed_call_is_not_a_write(log, failure):
    record = record_of(log, tool_span("write_file", {"path": "a", "content": "x"}, **failure))
    assert record.call.result == Call.RESULT_FAILED and not record.writes


def test_a_file_that_reads_like_an_error_was_still_read(log):
    assert paths(record_of(log, tool_span("read_file", {"path": "a.json"}, {"error": "x"})).reads) == [
        "a.json"
    ]


def test_a_search_keeps_its_query_and_titles_erasable_and_its_hits_as_external_reads(log):
    hits = {
        "results": [
            {"url": "https://a.example/1", "title": "Rollbacks", "score": 0.5},
            {"id": "d7", "text": "prose"},
        ]
    }
    [stored] = ingest(log, tool_span("web_search", {"q": "how to undo", "limit": 5}, hits))
    record, erasable = stored.record, erasable_of(log, stored)
    assert (
        paths(record.reads) == ["https://a.example/1", "retrieval://web_search/d7"] and record.taint.external
    )
    assert (record.retrieval.result_count, erasable.query, erasable.hit_titles) == (
        2,
        "how to undo",
        ["Rollbacks", ""],
    )
    assert not any(text in stored.raw for text in (b"how to undo", b"Rollbacks", b"prose"))


@pytest.mark.parametrize(
    ("result", "count"),
    [("No results found.", 0), ({"hits": {"hits": []}}, 0), ("some prose", None), (None, None)],
)
def test_a_result_count_is_stated_only_when_it_is_known(log, result, count):
    retrieval = record_of(log, tool_span("search_wiki", {"query": "x"}, result)).retrieval
    assert (retrieval.result_count if retrieval.HasField("result_count") else None) == count


ARGUMENTS = '{"path": "a.md"}'
MESSAGES = json.dumps([{"role": "tool", "parts": [{"type": "tool_call", "arguments": {"path": "a.md"}}]}])


@pytest.mark.parametrize(
    ("dialect", "item"),
    [
        ("genai", tool_span("read_doc", attributes={"gen_ai.tool.call.arguments": {"path": "a.md"}})),
        ("genai", span("running tool", {"gen_ai.tool.name": "read_doc", "tool_arguments": ARGUMENTS})),
        ("langsmith", span("read_doc", {"langsmith.span.kind": "tool", "gen_ai.prompt": ARGUMENTS})),
        (
            "langfuse",
            span("read_doc", {"langfuse.observation.type": "tool", "langfuse.observation.input": ARGUMENTS}),
        ),
        (
            "logfire",
            span("x", {"logfire.msg_template": "Function: {name}", "name": "read_doc", "input": ARGUMENTS}),
        ),
        ("mlflow", span("read_doc", {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": ARGUMENTS})),
        (
            "openllmetry",
            llama_index_span(
                "FunctionTool.task", {}, {"tool_name": "read_doc", "raw_input": {"path": "a.md"}}
            ),
        ),
        ("adk", tool_span("read_doc", attributes={"gcp.vertex.agent.tool_call_args": ARGUMENTS})),
        ("vercel-ai", span("ai.toolCall", {"ai.toolCall.name": "read_doc", "ai.toolCall.input": ARGUMENTS})),
        ("openinference", span("read_doc", {"openinference.span.kind": "TOOL", "input.value": "a.md"})),
        ("genai", tool_span("read_doc", ARGUMENTS, attributes={"openinference.span.kind": "TOOL"})),
        (
            "openllmetry",
            span(
                "read_doc.tool",
                {
                    "traceloop.span.kind": "tool",
                    "traceloop.entity.input": '{"args": [], "kwargs": {"path": "a.md"}}',
                },
            ),
        ),
        (
            "strands",
            tool_span(
                "read_doc",
                events=[
                    {
                        "name": "gen_ai.client.inference.operation.details",
                        "attributes": key_values({"gen_ai.input.messages": MESSAGES}),
                    }
                ],
            ),
        ),
    ],
)
def test_other_spellings_of_one_call(log, dialect, item):
    record = record_of(log, item)
    assert (record.dialect.name, record.call.tool, paths(record.reads)) == (dialect, "read_doc", ["a.md"])


def test_memory_and_mcp_resources(log):
    store = {"gen_ai.memory.store.id": "notes", "gen_ai.memory.records": [{"id": "m1", "content": "x"}]}
    written = record_of(log, span(attributes={"gen_ai.operation.name": "upsert_memory"} | store))
    recalled = record_of(log, span(attributes={"gen_ai.operation.name": "search_memory"} | store))
    assert paths(written.writes) == paths(recalled.reads) == ["memory://notes/m1"]
    assert recalled.retrieval.operation == Retrieval.OPERATION_RECALL
    [read] = record_of(
        log, span(attributes={"mcp.method.name": "resources/read", "mcp.resource.uri": "db://t/1"})
    ).reads
    assert (read.path, read.external) == ("db://t/1", True)


def test_any_program_can_declare_its_accesses(log):
    read = {
        "path": "a.md",
        "repo": "git@example.com:team/site.git",
        "commit": "4be07d1",
        "sha256": "sha256:" + "ab" * 32,
    }
    declared = {
        "flight_recorder.run": "run_go",
        "flight_recorder.reads": json.dumps([read | {"ranges": [{"unit": "byte", "start": 0, "end": 9}]}]),
        "flight_recorder.writes": '[{"path": "b.md"}, {"no": "path"}]',
    }
    record = record_of(log, tool_span("step", attributes=declared))
    assert list(record.reads) == [
        Access(
            path="a.md",
            repo="example.com/team/site",
            commit="4be07d1",
            sha256=b"\xab" * 32,
            origin=ORIGIN_DECLARED,
            ranges=[{"unit": 1, "start": 0, "end": 9}],
        )
    ]
    assert (record.run, paths(record.writes), reasons(record)) == ("run_go", ["b.md"], ["truncated"])


def test_nothing_is_inferred_from_a_call_that_facts_record(log):
    record = record_of(log, tool_span("read_file", {"path": "a"}, attributes={"flight_recorder.facts": "ab"}))
    assert record.call.has_facts and record.call.tool == "read_file" and not record.reads and not record.gaps


def test_operators_map_their_own_tools(configured):
    log = configured("""
        [privacy]
        trusted_sources = ["https://wiki.example/*"]
        [tools."crm_*"]
        action = "read"
        target = "where.id"
        prefix = "crm://accounts/"
        sensitivity = "private"
        [tools.open_wiki]
        action = "open"
        source = "wiki"
        [tools.get_prices]
        reads = ["postgres://db/prices"]
        [tools.get_time]
        action = "none"
    """)
    account = record_of(log, tool_span("crm_pull", {"where": {"id": 7}}))
    assert paths(account.reads) == ["crm://accounts/7"] and account.taint.sensitivity == 3
    assert account.call.effect == Call.EFFECT_READ and not account.call.effect_guessed
    assert not record_of(log, tool_span("get_time")).gaps
    assert paths(record_of(log, tool_span("open_wiki", {"n": 1})).reads) == ["tool://wiki/open_wiki"]
    assert paths(record_of(log, tool_span("get_prices", {"n": 1})).reads) == ["postgres://db/prices"]
    pages = [tool_span("fetch", {"url": f"https://{host}.example/a"}) for host in ("wiki", "blog")]
    assert [stored.record.taint.external for stored in ingest(log, *pages)] == [False, True]


def claude(event, **attributes):
    return otlp.log(f"claude_code.{event}", {"event.name": event, "session.id": "session-1"} | attributes)


def test_claude_codes_events_make_one_run_recorded_after_the_fact(log):
    def result(tool, success="true", **arguments):
        return claude("tool_result", tool_name=tool, success=success, tool_input=json.dumps(arguments))

    events = ingest(
        log,
        claude("user_prompt", prompt="private words"),
        result("Read", file_path="/srv/a.py"),
        result("Write", file_path="/srv/b.py", content="x" * 512),
        result("Write", "false", file_path="/srv/c.py", content="x"),
        claude("tool_result", tool_name="Read", success="true"),
        claude("tool_decision", tool_name="Bash", decision="reject", source="user_reject"),
    )
    _, read, cut, failed, blind, denied = records = [stored.record for stored in events]
    assert {(record.run, record.after_the_fact) for record in records} == {
        (session_run_id("session-1"), True)
    }
    assert not any(b"session-1" in stored.raw or b"private words" in stored.raw for stored in events)
    assert paths(read.reads) == ["/srv/a.py"] and not failed.writes and reasons(blind) == ["no_arguments"]
    assert (paths(cut.writes), cut.writes[0].sha256, reasons(cut)) == (["/srv/b.py"], b"", ["truncated"])
    assert (denied.decision.effect, denied.decision.action, denied.decision.by) == (
        "deny",
        "Bash",
        "user_reject",
    )


def test_langsmiths_metadata_names_the_user_and_the_conversation(log):
    claims = {"langsmith.metadata.user_id": "usr_42", "langsmith.metadata.thread_id": "thread-1"}
    [stored] = ingest(log, span("LangGraph", {"langsmith.span.kind": "chain"} | claims))
    provenance = stored.record.provenance
    assert (provenance.on_behalf_of, provenance.conversation) == (
        "usr_42",
        log.digest_key.digest("session", "thread-1"),
    )
    assert b"thread-1" not in stored.raw


def test_codexs_events(log):
    shared = {"conversation.id": "c1", "tool_name": "shell", "call_id": "call_1"}
    arguments = json.dumps({"command": ["bash", "-lc", "cat notes.md"], "workdir": "/srv"})
    result = {"event.name": "codex.tool_result", "arguments": arguments, "output": "text", "success": "true"}
    decision = {"event.name": "codex.tool_decision", "decision": "approved_for_session", "source": "User"}
    allowed = record_of(log, otlp.log(None, shared | decision))
    ran = record_of(log, otlp.log(None, shared | result, time_unix_nano=0, observed_time_unix_nano=7))
    assert allowed.decision.effect == "allow" and allowed.run == ran.run != ""
    assert (paths(ran.reads), reasons(ran), ran.start_time_unix_nano) == (
        ["/srv/notes.md"],
        ["subprocess"],
        7,
    )


KEYS = st.sampled_from(
    """path paths url query command args kwargs input input_str inputs content offset limit view_range
    source id destination result results score metadata text type data isError ranges start end unit
    sha256 patch""".split()  # noqa: SIM905
)
LEAVES = st.sampled_from(
    ["a.md", "https://a.example/?x=1", "", "{", '"', "\0", "file:///", "tool", "{1: {2}}", '"\\ud800"']
)
VALUES = st.recursive(
    LEAVES | st.text(max_size=8) | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
TOOLS = [
    "read_file",
    "write_file",
    "search",
    "recall",
    "fetch",
    "bash",
    "move",
    "copy",
    "apply_patch",
    "other",
]


@settings(max_examples=250)
@given(VALUES, VALUES, st.sampled_from([lambda v: v, json.dumps, repr, lambda v: json.dumps(v)[:-2]]))
def test_no_arguments_or_result_get_a_span_rejected(log, arguments, result, form):
    arguments, result = form(arguments), form(result)
    call = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    others = [
        {"flight_recorder.reads": arguments, "flight_recorder.writes": result},
        {"openinference.span.kind": "RETRIEVER", "input.value": arguments, "output.value": result},
        {"gen_ai.operation.name": "delete_memory", "gen_ai.memory.records": result},
        {
            "gen_ai.operation.name": arguments,
            "gen_ai.tool.name": result,
            "error.type": result,
            "user.id": result,
        },
    ]
    items = [tool_span(tool, attributes=call) for tool in TOOLS] + [
        span(attributes=other) for other in others
    ]
    assert len(ingest(log, *items)) == len(items)


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "query", "count"),
    [
        ("open_note", {"id": 7}, "the note", "7", 1),
        ("open_document", {"document_id": "m1"}, None, "m1", None),
        ("open_note", {"path": "kb/a.md"}, "the note", "kb/a.md", 1),
    ],
)
def test_an_open_leaves_a_line_for_the_audit_and_keeps_its_read(log, tool, arguments, result, query, count):
    [stored] = ingest(log, tool_span(tool, arguments, result))
    retrieval = stored.record.retrieval
    assert (retrieval.operation, erasable_of(log, stored).query) == (Retrieval.OPERATION_OPEN, query)
    assert (retrieval.result_count if retrieval.HasField("result_count") else None) == count
    assert paths(stored.record.reads) == [query if "path" in arguments else f"tool://{tool}"]
