"""`flight-recorder run -- claude`: what the watcher sees joins the session's run, once."""

import os

import pytest

from flight_recorder_client.hooks.agents.claude_code import AGENT
from tests.support.cli import cli
from tests.support.coding_agents import ClaudeCode
from tests.support.environment import BIN, wait_for
from tests.support.scripted_providers import ScriptedProviders
from tests.support.work_tree import git, make_work_tree, sha256_of


@pytest.mark.parametrize("mode", ["tree", "process"])
def test_the_watcher_joins_the_session(mode, server, tmp_path):
    agent, work = ClaudeCode(tmp_path / "home"), make_work_tree(tmp_path / "work")
    os.utime(work / "docs/plan.md", (0, 0))  # or git would open it, to be sure that it has not changed
    git(work, "status")
    (work / ".claude").mkdir()
    (work / ".claude/settings.json").write_text("{}")  # read by the agent itself, which no hook tells of
    (tmp_path / "outside.md").write_text("outside\n")
    (work / "opaque.sh").write_text("cat ../outside.md > built.txt\n")
    cli("git", "install", "--repo", work)
    agent.flight_recorder("hooks", "install", agent.name, "--url", server.url)
    calls = [
        ("Write", {"file_path": f"{work}/new.md", "content": "new\n"}),
        agent.shell("sh opaque.sh && git add new.md built.txt && git commit -qm Build"),
    ]
    with ScriptedProviders() as models:
        script = models.script(*([call] for call in calls), "Done.")
        before = [BIN / "flight-recorder", "run", "--watch", mode, "--data", server.data, "--"]
        session = agent.session_of(agent.run(script, work, before=before, FLIGHT_RECORDER_INTENT_TIMEOUT=20))

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=work).json

    wait_for(lambda: not any(agent.home.rglob("*.socket")), "the watcher to end")
    (run,) = ask("runs", "--search", session)["runs"]
    manifest = ask("manifest", "--all", run["run"])
    paths = {each["path"] for each in manifest["entries"]}
    assert "flight-recorder/hooks" not in str(manifest)
    assert {".claude/settings.json", "opaque.sh"} <= paths
    assert (str(tmp_path / "outside.md") in paths) == (mode == "process")
    assert "docs/plan.md" not in paths
    assert git(work, "log", "-1", "--format=%(trailers:key=Run,valueonly)") == run["run"]
    for target in ("HEAD", sha256_of("new\n"), "built.txt"):
        assert [each["run"] for each in ask("explain", target)["runs"]] == [run["run"]]
    assert "no_intent" not in run["flags"]
    if mode == "tree":
        assert len(ask("runs")["runs"]) == 1


@pytest.mark.parametrize(
    ("path", "is_left_out"),
    [
        (".claude/.last-cleanup", True),
        (".claude/history.jsonl.lock", True),
        (".claude/state/mcp-discover-verdicts.json", True),
        (".claude/tasks/0b1c2d3e-0000-4000-8000-0123456789ab/1.json", True),
        (".cache/claude-cli-nodejs/-work/mcp-logs-files/2026-01-01T00-00-00-000Z.jsonl", True),
        ("tmp/claude-0/fswatch-probe-a1B2c3/probe", True),
        (".claude/settings.json", False),
        (".claude/CLAUDE.md", False),
        (".claude/hooks/state/check.sh", False),
        (".claude/skills/release/.last-step", False),
        (".claude/projects/-work/memory/MEMORY.md", False),
        (".claude/tasks/team/1.json", False),
        ("tmp/claude-0/-work/session/scratchpad/run.sh", False),
        ("work/poetry.lock", False),
    ],
)
def test_only_claude_codes_own_bookkeeping_is_left_out(path, is_left_out, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / ".claude"))
    assert AGENT.is_housekeeping(str(tmp_path / path), ["/usr/bin/claude"]) == is_left_out
    assert not AGENT.is_housekeeping(str(tmp_path / path), ["sh", "-c", "claude"])
