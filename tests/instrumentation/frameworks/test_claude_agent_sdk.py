"""The real SDK and its own Claude Code, which also has the hooks installed and sends its telemetry."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import KIND_INTENT
from tests.support.cli import cli
from tests.support.coding_agents import ClaudeCode
from tests.support.frameworks import AGENTS, python_command
from tests.support.otlp import records_in
from tests.support.scripted_providers import ScriptedProviders
from tests.support.server import Server
from tests.support.work_tree import git, make_work_tree, sha256_of


def run_program(case, agent, script, work, url, seconds=30, **more):
    options = {"env": agent.prepare(script.url, "", ())[1] | more, "setting_sources": ["user", "project"]}
    variables = {"FLIGHT_RECORDER_URL": url, "FLIGHT_RECORDER_INTENT_TIMEOUT": str(seconds)}
    variables |= {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    command = python_command("main", AGENTS / "claude_sdk.py", json.dumps(options), case)
    finished = subprocess.run(
        command, env=agent.environment | variables, cwd=work, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 0, finished.stderr
    return SimpleNamespace(**json.loads(finished.stdout), stderr=finished.stderr)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    root = tmp_path_factory.mktemp("sdk")
    agent, work = ClaudeCode(root / "home"), make_work_tree(root / "work")
    (work / "CLAUDE.md").write_text("CANARY-rules\n")
    with ScriptedProviders() as models:
        with Server(root / "data") as server:
            agent.flight_recorder("hooks", "install", agent.name, "--data", server.data)
            calls = [
                ("Read", {"file_path": f"{work}/docs/plan.md"}),
                ("mcp__own__get_note", {}),
                agent.shell("rm later.md"),
                ("Write", {"file_path": f"{work}/new.md", "content": "CANARY-new\n"}),
                agent.shell("git add new.md && git commit -m New"),
            ]
            script = models.script(*([call] for call in calls), "Done.")
            seen = run_program("converse", agent, script, work, server.url, **agent.telemetry(server.url))
        refused = models.script(
            [("Write", {"file_path": f"{work}/no.md", "content": "x"})], calls[:1], "Done."
        )
        run_program("ask_once", ClaudeCode(root / "no-hooks"), refused, work, server.url, seconds=0.2)

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=work).json

    run, records = session_run_id(seen.session), records_in(server.data)
    return SimpleNamespace(**locals())


def test_a_commit_is_traced_to_the_rules_and_to_what_the_applications_own_tool_read(story):
    (run,) = story.ask("explain", "HEAD")["runs"]
    assert (run["run"], run["evidence"]) == (story.run, "commit")
    hashes = {entry["path"]: entry["sha256"] for entry in run["manifest"]["entries"]}
    for name in ("CLAUDE.md", "docs/plan.md", "later.md"):
        assert hashes[name] == sha256_of((story.work / name).read_text())
    assert not any(b"CANARY" in record.SerializeToString() for record in story.records)


def test_the_session_is_a_child_of_the_applications_run_which_did_nothing_itself(story):
    runs = {run["run"]: run for run in story.ask("runs")["runs"]}
    assert runs.keys() == {"application", story.run}
    assert (runs["application"]["writes"], runs["application"]["complete"]) == (0, True)
    users = {record.provenance.on_behalf_of for record in story.records if record.kind == KIND_INTENT}
    assert runs[story.run]["ended"] and users == {"usr_42"}
    upstream = {run["run"]: run["via"] for run in story.ask("explain", "new.md")["upstream"]}
    assert upstream["application"] == "parent"


def test_each_call_has_one_intent_and_the_applications_hooks_still_run(story):
    intents = [record.call.tool for record in story.records if record.kind == KIND_INTENT]
    assert intents == ["Bash", "Write", "Bash"]
    assert story.seen.heard == [name for name, _ in story.calls] and not story.seen.stderr


def test_telemetry_adds_the_persons_answers_and_nothing_else(story):
    (run,) = story.ask("explain", "new.md")["runs"]
    assert [(gate["action"], gate["by"]) for gate in run["gates"]][-1] == ("Write", "user_temporary")
    assert [(denial["action"], denial["by"]) for denial in run["denials"]] == [("Bash", "user_reject")]
    assert not {"after_the_fact", "unknown_outcome"} & set(run["flags"])
    (affected, *_) = story.ask("impact", "CLAUDE.md")["runs"]
    assert [write["tool"] for write in affected["writes"]] == ["Write"]
    head = git(story.work, "rev-parse", "HEAD")
    assert (
        affected["commits"]
        == [head]
        == [r.commit.id for r in story.records if r.after_the_fact and r.commit.id]
    )


def test_with_the_recorder_down_a_write_is_refused_and_a_read_is_not(story):
    told = json.dumps(story.refused.requests[-1]["messages"])
    assert not (story.work / "no.md").exists() and "Write did not run" in told and "three" in told
