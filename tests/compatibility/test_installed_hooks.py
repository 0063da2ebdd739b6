"""The git hooks that earlier releases installed go on working once the package is upgraded."""

import subprocess
from pathlib import Path

import pytest

from tests.compatibility.saved_hooks import install_saved_hooks
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

PERSON = ("-c", "user.name=tester", "-c", "user.email=tester@example.com")


@pytest.mark.parametrize("hooks", sorted(Path(__file__).parent.glob("hooks-*")), ids=lambda path: path.name)
def test_they_record_a_commit_refuse_one_with_no_receipt_and_uninstall(hooks, tmp_path):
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
