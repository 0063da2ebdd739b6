"""The hooks that earlier versions installed go on working once the package is upgraded."""

import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from platformdirs import user_state_path

from tests.client.hooks.conftest import end_hosts, live_in
from tests.compatibility.saved_hooks import install_saved_hooks
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.hooked_sessions import FILES, HookedSession
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

HERE = Path(__file__).parent
PERSON = ("-c", "user.name=tester", "-c", "user.email=tester@example.com")


@pytest.mark.parametrize("hooks", sorted(HERE.glob("hooks-*")), ids=lambda path: path.name)
def test_git_hooks_record_a_commit_refuse_one_with_no_receipt_and_uninstall(hooks, tmp_path):
    work = make_work_tree(tmp_path / "work")
    install_saved_hooks(hooks, work)

    def commit(**variables):
        environment = server.agent_environment(FLIGHT_RECORDER_RUN="run_old_hooks", **variables)
        command = ["git", *PERSON, "commit", "--allow-empty", "-m", "Tidy up"]
        return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)

    with Server(tmp_path / "data") as server:
        made = commit(FLIGHT_RECORDER_INTENT_TIMEOUT=30)
        refused = commit(
            FLIGHT_RECORDER_URL=f"http://127.0.0.1:{free_port()}", FLIGHT_RECORDER_INTENT_TIMEOUT=0.2
        )
        answer = cli("explain", "HEAD", "--data", server.data, "--json", cwd=work).json

    assert made.returncode == 0, made.stderr
    assert [run["run"] for run in answer["runs"]] == ["run_old_hooks"]
    assert refused.returncode == 1 and "its intent was not recorded" in refused.stderr
    assert cli("git", "uninstall", "--repo", work).code == 0
    assert not any((work / ".git/hooks" / stub.name).exists() for stub in hooks.iterdir())


def test_a_coding_agents_saved_hooks_record_a_write_and_uninstall(server, tmp_path, monkeypatch):
    saved, home, work = HERE / "claude-code-hooks", tmp_path / "home", make_work_tree(tmp_path / "work")
    live_in(home, monkeypatch)
    settings = home.resolve() / FILES["claude-code"]
    key = sha256(bytes(settings)).hexdigest()[:12]
    private = user_state_path("flight-recorder") / f"hooks/claude-code-{key}.json"
    for file, name in ((settings, "settings.json"), (private, "private.json")):
        text = (saved / name).read_text().replace("@PYTHON@", sys.executable)
        file.parent.mkdir(mode=0o700, parents=True)
        file.write_text(text.replace("@PRIVATE_FILE@", str(private)).replace("@URL@", server.url))

    session, notes = HookedSession("claude-code", home, work), work / "notes.md"
    try:
        session.send("SessionStart", source="startup")
        session.call("Read", {"file_path": str(work / "docs/plan.md")})
        session.call(
            "Write", {"file_path": str(notes), "content": "Hi\n"}, act=lambda: notes.write_text("Hi\n")
        )
        session.send("SessionEnd")
    finally:
        end_hosts(home)

    [run] = cli("explain", notes, "--data", server.data, "--json", cwd=work).json["runs"]
    assert "docs/plan.md" in [entry["path"] for entry in run["manifest"]["entries"]]
    assert [(write["path"], bool(write["intent"])) for write in run["writes"]] == [("notes.md", True)]
    assert cli("hooks", "uninstall", "claude-code", "--json", cwd=work).json["removed"]
    assert not settings.exists() and not private.exists()
