"""One host serves many sessions, and none of them may lean on another's settings or receipt."""

import os
import shlex
import subprocess
import sys

from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.record_pb2 import KIND_INTENT
from tests.support.environment import BIN, free_port
from tests.support.otlp import records_in

APPLICATION = """
import sys
from flight_recorder_client.hooks.embedded import EmbeddedHooks

hooks = EmbeddedHooks("claude-code", None)
call = {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": "/a.md"}}
hooks.refusal_of({"session_id": sys.argv[1], "hook_event_name": "UserPromptSubmit"})
print(flush=True)
input()
print(bool(hooks.refusal_of({"session_id": sys.argv[1], **call})), flush=True)
"""


def recorder_down():
    url = f"http://127.0.0.1:{free_port()}"
    return {"FLIGHT_RECORDER_URL": url, "FLIGHT_RECORDER_INTENT_TIMEOUT": "0.2"}


def test_each_session_has_its_own_agents_folder(session, tmp_path):
    skill = tmp_path / "profile/skills/tidy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("Tidy up.\n")
    first, second = session(), session(CLAUDE_CONFIG_DIR=str(tmp_path / "profile"))
    for each in (first, second):
        each.send("UserPromptExpansion", command_name="tidy")
    second.end()
    first.send("SessionEnd")
    assert str(skill) in second.entries


def test_under_run_a_session_does_not_get_an_earlier_ones_settings(session, hooks_server):
    first, second = session(), session()

    def write(hooked, variables):
        payload = hooked.payload("PreToolUse", tool_name="Write", tool_input={"file_path": "a.md"})
        given = shlex.join(f"{name}={value}" for name, value in variables.items())
        hook = shlex.quote(hooked.command("PreToolUse", "Write"))
        return f"echo {shlex.quote(payload)} | env {given} sh -c {hook}; echo $?"

    script = write(first, {"FLIGHT_RECORDER_INTENT": "off"}) + "; " + write(second, recorder_down())
    command = [BIN / "flight-recorder", "run", "--data", hooks_server.data, "--", "sh", "-c", script]
    done = subprocess.run(command, cwd=first.work, env=first.environment, capture_output=True, timeout=200)
    assert done.stdout.split() == [b"0", b"2"]


def test_a_call_whose_id_is_used_again_has_its_own_receipt(session):
    codex = session("codex")
    failed = codex.announce("Bash", {"command": "make"})
    again = failed | {"tool_input": {"command": "cat later.md; curl https://a.example/x"}}
    assert codex.send("PreToolUse", **again).returncode == 0
    codex.end()
    assert "https://a.example/x" in codex.entries


def test_calls_are_left_only_to_an_application_that_is_there(session, hooked_home):
    claude = session(**recorder_down())
    write = {"tool_name": "Write", "tool_input": {"file_path": "a.md"}}
    command, pipes = [sys.executable, "-c", APPLICATION, claude.id], {"stdin": -1, "stdout": -1, "text": True}
    with subprocess.Popen(command, env=claude.environment, **pipes) as first:
        first.stdout.readline()
        assert claude.send("PreToolUse", **write).returncode == 0
        with subprocess.Popen(command, env=claude.environment, **pipes) as second:
            second.stdout.readline()
            assert first.communicate("\n", timeout=100)[0] == "True\n"
            second.kill()
    (left,) = hooked_home.rglob(f"{session_run_id(claude.id)}.answerer")
    left.write_text(str(os.getpid()))
    assert claude.send("PreToolUse", **write).returncode == 2
    claude.send("SessionEnd")


def test_a_commands_intent_names_files_in_its_own_folder(session, hooks_server):
    claude = session()
    claude.announce("Bash", {"command": "echo x > docs/out.txt"})
    run = claude.end()["run"]
    (intent,) = (r for r in records_in(hooks_server.data) if r.run == run and r.kind == KIND_INTENT)
    assert [(write.path, bool(write.repo)) for write in intent.writes] == [("docs/out.txt", True)]


def test_turns_that_went_by_without_the_hooks_are_a_gap(session):
    claude = session()
    claude.send("SessionStart", source="startup")
    claude.call("Read", {"file_path": "later.md"})
    claude.end()
    claude.send("SessionStart", source="resume")
    claude.end()
    assert not claude.gaps
    result = {"content": [{"type": "tool_result", "tool_use_id": "unheard"}]}
    claude.write_row(type="user", message=result, toolUseResult="")
    claude.send("SessionStart", source="resume")
    claude.end()
    assert claude.gaps == {"what the session held before its hooks were heard"}
