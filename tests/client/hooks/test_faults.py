"""Whatever goes wrong, a change is refused with exit 2 and a reason, and a read goes ahead."""

import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.cli import cli
from tests.support.environment import free_port, wait_for
from tests.support.hooked_sessions import HookedSession

CALLS = {
    "claude-code": ("Write", "Read"),
    "codex": ("apply_patch", "view_image"),
    "gemini": ("write_file", "read_file"),
}


def try_both(session, agent="claude-code"):
    """The reason for which the change was refused."""
    change, read = (session.send(session.before, tool_name=tool, tool_input={}) for tool in CALLS[agent])
    assert (change.returncode, read.returncode, change.stdout, read.stdout) == (2, 0, "", "")
    assert f"hooks uninstall {agent}" in change.stderr
    return change.stderr


def host_of(home):
    (found,) = [each for each in psutil.process_iter(["cmdline"]) if is_host(each.info["cmdline"], home)]
    return found


def is_host(words, home):
    return words and "flight_recorder_client.hooks.host" in words and words[-1].startswith(f"{home}/")


@pytest.fixture
def alone(home, hooks_server, tmp_path):
    """A session with a host of its own."""
    cli("hooks", "install", "claude-code", "--url", hooks_server.url)
    return HookedSession("claude-code", home, tmp_path, FLIGHT_RECORDER_INTENT_TIMEOUT="20")


def gaps_of(session, server):
    session.send("SessionEnd")
    (run,) = cli("runs", "--search", session.id, "--data", server.data, "--json").json["runs"]
    return {
        gap["reason"] for gap in cli("manifest", run["run"], "--data", server.data, "--json").json["gaps"]
    }


def test_a_recorder_that_never_answers(session):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "no answer in time" in try_both(
            session(FLIGHT_RECORDER_URL=url, FLIGHT_RECORDER_INTENT_TIMEOUT="0.2")
        )


def test_the_environment_can_let_a_session_go_on_without_the_recorder(session, tmp_path):
    down = {"FLIGHT_RECORDER_URL": f"http://127.0.0.1:{free_port()}", "FLIGHT_RECORDER_INTENT": "spool"}
    session(**down, FLIGHT_RECORDER_SPOOL=str(tmp_path / "spool")).announce("Bash", {"command": "ls"})
    assert any((tmp_path / "spool").glob("*.facts"))


def test_a_rules_file_is_heeded_as_it_changes(session, tmp_path):
    (rules := tmp_path / "rules.toml").write_text("[tools")
    claude = session(FLIGHT_RECORDER_CONFIG=str(rules))
    assert "is not valid TOML" in try_both(claude)
    rules.write_text('[[resources]]\nmatch = "later.md"\nexternal = true\n')
    claude.call("Read", {"file_path": "later.md"})
    assert claude.end()["taint"]["external"]


@pytest.mark.parametrize("agent", CALLS)
def test_a_python_that_is_gone(session, agent):
    hooked = session(agent)
    for group in hooked.hooks[hooked.before]:
        group["hooks"][0]["command"] = group["hooks"][0]["command"].replace(sys.executable, "/gone/python")
    assert "its hook failed" in try_both(hooked, agent)


@pytest.mark.parametrize("payload", ["", "{", "[]", '{"session_id": "s", "hook_event_name": "PreToolUse"}'])
def test_input_that_makes_no_sense(session, payload):
    claude = session()
    change, read = (claude.run(claude.command("PreToolUse", tool), payload) for tool in ("Bash", "Read"))
    assert (change.returncode, read.returncode) == (2, 0)
    assert "its input" in change.stderr


def test_a_hook_that_fails_lets_a_servers_read_through_and_leaves_a_gap(alone, home, hooks_server):
    (private,) = home.rglob("claude-code-*.json")
    good = private.read_text()
    private.write_text("{")
    assert "is damaged" in try_both(alone)
    assert alone.send("PreToolUse", tool_name="mcp__wiki__get_page", tool_input={}).returncode == 0
    assert alone.send("PreToolUse", tool_name="mcp__wiki__delete_page", tool_input={}).returncode == 2
    private.write_text(good)
    assert gaps_of(alone, hooks_server) == {"lost_facts"}


def test_a_host_that_hangs_or_dies(alone, home, hooks_server):
    alone.announce("Write", {"file_path": "a.md"})
    host = host_of(home)
    host.suspend()
    command = alone.command("PreToolUse", "Write").partition(" ||")[0]
    hook = subprocess.Popen(
        f"exec {command}", shell=True, env=alone.environment, stdin=-1, stderr=-1, text=True
    )
    hook.stdin.write(alone.payload("PreToolUse", tool_name="Write"))
    hook.stdin.close()
    wait_for(lambda: psutil.Process(hook.pid).net_connections("unix"), "the hook to connect")
    hook.send_signal(signal.SIGALRM)  # its own deadline, brought forward
    assert ("no answer in time" in hook.stderr.read(), hook.wait()) == (True, 2)
    hook.stderr.close()
    host.kill()
    alone.announce("Write", {"file_path": "b.md"})
    successor = host_of(home)
    assert gaps_of(alone, hooks_server) == {"unfinished"}
    wait_for(lambda: not successor.is_running() or successor.status() == "zombie", "the host to leave")
    assert not any(home.rglob("*.socket"))
