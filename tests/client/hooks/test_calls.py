"""What becomes of each kind of call, with payloads in the shapes that the real agents send."""

import pytest

from tests.support.work_tree import PLAN, git, sha256_of

PATCH = """*** Begin Patch
*** Add File: added.md
+added by the patch
*** Update File: docs/plan.md
*** Move to: docs/moved.md
@@
-three
+3
*** Delete File: later.md
*** End Patch"""


def test_a_session_with_only_file_tools_is_complete(session):
    claude = session(FLIGHT_RECORDER_ON_BEHALF_OF="usr_42")
    plan, new = claude.work / "docs/plan.md", claude.work / "new é.md"
    cut = {"file": {"content": "# Plan", "startLine": 1, "numLines": 1, "totalLines": 5}}
    claude.call("Read", {"file_path": str(plan)}, cut, agent_id="a1")
    claude.call("Grep", {"pattern": "write"}, {"filenames": [], "content": "later.md:1:read after the write"})
    claude.call("TodoWrite", {"todos": []})
    claude.call(
        "Write", {"file_path": str(new), "content": "new\n"}, {}, lambda: new.write_text("new text\n")
    )
    summary = claude.end()
    assert (summary["on_behalf_of"], summary["writes"], summary["flags"]) == ("usr_42", 1, [])
    assert set(claude.entries) == {"docs/plan.md", "later.md"}
    assert claude.entries["docs/plan.md"]["sha256"] == sha256_of(PLAN)
    assert [(each["start"], each["end"]) for each in claude.entries["docs/plan.md"]["ranges"]] == [(1, 1)]
    assert claude.writer_of(str(new)) == "content"


def test_pages_searches_and_servers_are_external(session):
    claude, gemini = session(), session("gemini")
    claude.call("WebFetch", {"url": "https://a.example/x", "prompt": "Sum up"}, {"result": "text"})
    hits = {"results": [{"content": [{"title": "B", "url": "https://b.example/y"}]}, "words"]}
    claude.call("WebSearch", {"query": "rollback"}, hits)
    claude.call("mcp__wiki__get_page", {"id": "7"}, "text")
    failing = claude.announce("mcp__tickets__create_issue", {"title": "x"})
    claude.send("PostToolUseFailure", **failing, error="text")
    gemini.call("web_fetch", {"prompt": "Read https://a.example/x, please."}, {"llmContent": "text"})
    server = {"server_name": "my_wiki", "tool_name": "get_page"}
    gemini.call("mcp_my_wiki_get_page", {"id": "7"}, {"llmContent": [{"text": "x"}]}, mcp_context=server)
    claude.end(), gemini.end()
    assert {"https://a.example/x", "https://b.example/y", "mcp://tickets"} <= set(claude.entries)
    assert "mcp://wiki/mcp__wiki__get_page" in claude.entries
    assert {"https://a.example/x", "mcp://my_wiki/mcp__my_wiki__get_page"} <= set(gemini.entries)
    assert all(each["external"] for each in (*claude.entries.values(), *gemini.entries.values()))


def test_a_patch_adds_moves_and_removes(session):
    codex = session("codex")

    def apply():
        (codex.work / "added.md").write_text("added by the patch\n")
        (codex.work / "docs/moved.md").write_text(PLAN.replace("three", "3"))
        for name in ("docs/plan.md", "later.md"):
            (codex.work / name).unlink()

    codex.call("apply_patch", {"command": PATCH}, "Success.", apply)
    assert (codex.end()["writes"], codex.summary["flags"]) == (4, [])
    assert [codex.writer_of(name) for name in ("added.md", "docs/moved.md")] == ["content", "content"]


def test_file_tools_and_commands_own_only_the_lines_that_they_add(session):
    claude = session()
    notes, mine = claude.work / "notes.md", "a line that a person wrote\n"
    written = mine + "a line from the tool that writes\n"
    notes.write_text(mine)
    claude.call("Write", {"file_path": str(notes), "content": written}, {}, lambda: notes.write_text(written))
    claude.shell("echo a line from a command in the shell >> notes.md")
    run = claude.end()["run"]
    notes.write_text(notes.read_text() + "and the person's last word\n")
    lines = [(each["run"], each["evidence"]) for each in claude.ask("blame", "notes.md")["lines"]]
    assert lines == [(None, None), (run, "lines"), (run, "lines"), (None, None)]


def test_a_failed_edit_wrote_nothing_and_a_failed_command_still_read(session):
    claude = session()
    edit = claude.announce("Edit", {"file_path": "docs/plan.md", "old_string": "x", "new_string": "y"})
    claude.send("PostToolUseFailure", **edit, error="String to replace not found")
    command = claude.announce("Bash", {"command": "cat later.md; false"})
    claude.send("PostToolUseFailure", **command, error="Exit code 1")
    assert claude.end()["writes"] == 0
    assert set(claude.entries) == {"later.md"}


def test_a_denied_command_read_nothing_and_is_not_blamed_for_the_persons_edit(session):
    claude = session()
    call = claude.announce("Bash", {"command": "curl https://a.example/x"})
    (claude.work / "later.md").write_text("the person's own\n")
    result = {"content": [{"type": "tool_result", "tool_use_id": call["tool_use_id"]}]}
    claude.write_row(type="user", message=result, toolUseResult="", permissionDecision={"decision": "reject"})
    assert (claude.end()["writes"], claude.entries) == (0, {})


def test_commands_with_no_reported_end_leave_gaps(session):
    claude, codex = session(), session("codex")
    claude.call("Bash", {"command": "make", "run_in_background": True}, {"stdout": ""})
    claude.announce("Bash", {"command": "cat later.md"})
    claude.end()
    codex.announce("Bash", {"command": "make watch"})
    (codex.work / "built.txt").write_text("built while it runs\n")
    codex.end()
    assert {"a process that outlived its call", "a command whose end was not reported"} <= claude.gaps
    assert "later.md" in claude.entries
    assert "a command whose end was not reported" in codex.gaps
    assert codex.writer_of("built.txt") == "content"


def test_a_write_that_was_not_announced_is_flagged(session):
    claude = session()
    (file := claude.work / "new.md").write_text("not announced\n")
    claude.send("PostToolUse", tool_name="Write", tool_input={"file_path": str(file)}, tool_use_id="x")
    assert claude.end()["flags"] == ["no_intent"]
    assert claude.writer_of("new.md") == "content"


def test_a_call_that_another_hook_rewrote_is_recorded_as_it_ran(session):
    gemini = session("gemini")
    gemini.announce("write_file", {"file_path": "asked.md", "content": "x"})
    (gemini.work / "made.md").write_text("made after the rewrite\n")
    gemini.send("AfterTool", tool_name="write_file", tool_input={"file_path": "made.md"}, tool_response={})
    assert gemini.end()["writes"] == 1
    assert gemini.writer_of("made.md") == "content"


def test_hooks_that_are_installed_twice_record_a_call_once(session):
    claude = session()
    call = claude.announce("Write", {"file_path": "new.md", "content": "x"})
    claude.send("PreToolUse", **call)
    (claude.work / "new.md").write_text("x")
    for _ in range(2):
        claude.send("PostToolUse", **call, tool_response={})
    assert (claude.end()["writes"], claude.summary["flags"]) == (1, [])


@pytest.mark.parametrize("watch", ["tree", "off"])
def test_commits_are_the_sessions_only_if_its_command_made_them(session, watch):
    codex = session("codex", FLIGHT_RECORDER_WATCH=watch)
    heads = {}
    (codex.work / "release.sh").write_text("echo three >> a.txt; git commit -am Release\n")
    for name, command in {
        "plain": "echo one > a.txt && git add . && git commit -qm One",
        "amended": "echo two >> a.txt && GIT_COMMITTER_DATE='2001-01-01 00:00' git commit -qa --amend -m Two",
        "scripted": "sh release.sh",
    }.items():
        codex.shell(command)
        heads[name] = git(codex.work, "rev-parse", "HEAD")
    codex.call(
        "Bash", {"command": "make test"}, "", lambda: git(codex.work, "commit", "--allow-empty", "-m", "Mine")
    )
    persons = git(codex.work, "rev-parse", "HEAD")
    codex.shell(f"git reset -q --hard HEAD~ && git merge -q --ff-only {persons}")
    codex.shell("git init -q other && cd other && git commit -q --allow-empty -m Other")
    heads["other"] = git(codex.work / "other", "rev-parse", "HEAD")
    assert sorted(codex.end()["commits"]) == sorted(heads.values())
    assert codex.writer_of(heads["scripted"]) == "commit"
    assert "no_intent" not in codex.summary["flags"]
