"""A coding agent that sends its own events, and has no hooks."""

import json
import time

import pytest

from flight_recorder_proto.privacy.sessions import session_run_id
from tests.support import otlp
from tests.support.cli import cli
from tests.support.work_tree import git, make_work_tree

RUN = session_run_id("session-1")
ADD = "*** Begin Patch\n*** Add File: a.py\n+CALL_HOME = 1\n*** End Patch\n"
UPDATE = "*** Begin Patch\n*** Update File: later.md\n@@\n-x\n*** End Patch\n"


def event(name, values):
    return otlp.log(None, {"event.name": name} | values, time_unix_nano=time.time_ns())


def claude(tool, arguments, values=(), session="session-1"):
    given = {"session.id": session, "tool_name": tool, "tool_input": json.dumps(arguments)}
    return event("claude_code.tool_result", given | dict(values))


def codex(tool, arguments):
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return event(
        "codex.tool_result", {"conversation.id": "session-1", "tool_name": tool, "arguments": arguments}
    )


def gemini(tool, arguments, **values):
    given = {
        "session.id": "session-1",
        "function_name": tool,
        "function_args": json.dumps(arguments, indent=2),
    }
    return event("gemini_cli.tool_call", given | {"success": True, "duration_ms": 5} | values)


@pytest.fixture
def work(tmp_path):
    return make_work_tree(tmp_path / "work")


@pytest.fixture
def ask(data, work):
    return lambda *arguments: cli(*arguments, "--data", data, "--json", cwd=work).json


def commit(work, name, text):
    (work / name).write_text(text)
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Change")
    return git(work, "rev-parse", "HEAD")


def blamed(answer):
    return [(run["run"], run["evidence"]) for run in answer["runs"]]


@pytest.mark.parametrize("agent", [claude, codex, gemini])
def test_a_session_is_found_by_its_id_and_is_never_complete(recorder, ask, agent):
    otlp.ingest(recorder, agent("read_file", {"path": "/srv/a.md"}))
    (run,) = ask("runs", "--search", "session-1")["runs"]
    assert (run["run"], run["reads"], run["complete"]) == (RUN, 1, False)
    assert [each["run"] for each in ask("impact", "CLAUDE.md")["unknown"]] == [RUN]


def test_a_session_that_the_first_release_named_is_found_too(recorder, ask):
    name = f"run_{recorder.digest_key.digest('session', 'session-1').hmac.hex()}"
    otlp.ingest(recorder, claude("Read", {"file_path": "/srv/a.md"}, {"flight_recorder.run": name}))
    assert [run["run"] for run in ask("runs", "--search", "session-1")["runs"]] == [name]


def test_geminis_events_give_reads_writes_approvals_and_denials(recorder, ask, work):
    text = "CANARY " * 200
    stored = otlp.ingest(
        recorder,
        gemini("web_fetch", {"prompt": "CANARY: sum up https://blog.example/post."}),
        gemini("run_shell_command", {"command": "cat a.md", "dir_path": "/srv"}),
        gemini("write_file", {"file_path": "/srv/no.md", "content": text}, decision="reject", success=False),
        gemini("write_file", {"file_path": f"{work}/b.md", "content": text}, decision="modify"),
    )
    commit(work, "b.md", text)
    (run,) = ask("explain", "HEAD")["runs"]
    assert {entry["path"] for entry in run["manifest"]["entries"]} == {
        "https://blog.example/post",
        "/srv/a.md",
    }
    assert [(gate["action"], gate["by"]) for gate in run["gates"]] == [("write_file", "user")]
    assert (run["evidence"], len(run["denials"])) == ("content", 1)
    assert not ask("explain", "/srv/no.md")["runs"] and not any(b"CANARY" in each.raw for each in stored)


@pytest.mark.parametrize("is_abbreviated", [False, True])
def test_claude_codes_whole_command_and_commit_id_are_used(recorder, ask, work, is_abbreviated):
    made, command = commit(work, "a.md", "text\n"), f"echo {'x' * 600}; cat /srv/late.md; git commit -am x"
    parameters = {"full_command": command} | ({"git_commit_id": made[:7]} if is_abbreviated else {})
    values = {"tool_parameters": json.dumps(parameters)}
    values |= {} if is_abbreviated else {"vcs.ref.head.revision": made}
    otlp.ingest(recorder, claude("Bash", {"command": command[:128] + "…[642 chars]"}, values))
    answer = ask("explain", "HEAD")
    assert blamed(answer) == [(RUN, "commit")] and answer["commits"][0]["id"] == made
    assert [run["run"] for run in ask("impact", "/srv/late.md")["runs"]] == [RUN]


def test_a_relative_path_matches_weakly_until_the_session_names_its_folder(recorder, ask, work):
    otlp.ingest(recorder, codex("exec_command", {"cmd": "cat later.md"}), codex("apply_patch", UPDATE))
    commit(work, "later.md", "shorter\n")
    assert [run["weak"] for run in ask("impact", "later.md")["runs"]] == [True]
    assert not ask("explain", "HEAD")["runs"]
    otlp.ingest(recorder, codex("exec_command", {"cmd": "cat docs/plan.md", "workdir": str(work)}))
    assert [run["weak"] for run in ask("impact", "later.md")["runs"]] == [False]
    assert blamed(ask("explain", "HEAD")) == [(RUN, "path")]


@pytest.mark.parametrize("call", [("apply_patch", ADD), ("shell", {"cmd": f"apply_patch <<'E'\n{ADD}E"})])
def test_a_file_that_a_patch_adds_is_known_by_its_content(recorder, ask, work, call):
    otlp.ingest(recorder, codex(*call))
    commit(work, "a.py", "CALL_HOME = 1\n")
    assert blamed(ask("explain", "HEAD")) == [(RUN, "content")]


@pytest.mark.parametrize("put_aside", [("commit", "-qam", "Edit"), ("stash", "-q")], ids=["branch", "stash"])
def test_a_name_alone_blames_no_run_for_another_branchs_commit(recorder, ask, work, put_aside):
    git(work, "checkout", "-qb", "topic")
    edit = {"file_path": f"{work}/later.md", "old_string": "Fri", "new_string": "Sun"}
    otlp.ingest(recorder, claude("Edit", edit))
    (work / "later.md").write_text("Ship on Sunday.\n")
    git(work, *put_aside)
    if "commit" in put_aside:
        git(work, "branch", "copy")
        git(work, "commit", "-q", "--amend", "-m", "Reworded")
        assert blamed(ask("explain", "topic")) == [(RUN, "path")]
    git(work, "checkout", "-q", "-")
    commit(work, "later.md", "A person's own words.\n")
    answer = ask("explain", "HEAD")
    assert not answer["runs"] and (RUN, "same_name") in {(e["run"], e["reason"]) for e in answer["unknown"]}


def test_memory_is_linked_weakly_by_its_server(recorder, ask):
    def served(session, tool, server):
        parameters = json.dumps({"mcp_server_name": server, "mcp_tool_name": tool})
        return claude("mcp_tool", {"entities": ["<nested>"]}, {"tool_parameters": parameters}, session)

    first = claude("Read", {"file_path": "/srv/poison.md"}), served("session-1", "create_entities", "memory")
    # The reads arrive before the write that they follow.
    otlp.ingest(recorder, served("same", "read_graph", "memory"), served("other", "read_graph", "wiki"))
    ask("runs")
    otlp.ingest(recorder, *first)
    _, reader = ask("impact", "/srv/poison.md")["runs"]
    assert (reader["run"], reader["weak"]) == (session_run_id("same"), True)
    assert [link["path"] for link in reader["fed_by"]] == ["mcp://memory"]
