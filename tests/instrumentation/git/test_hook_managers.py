"""The hooks beside real hook managers, which rewrite the hooks folder whenever they are installed."""

import json
import os
import subprocess

import pytest

from flight_recorder_processor.doctor import git_hooks
from flight_recorder_proto.record_pb2 import KIND_COMMIT
from tests.support.environment import clean_environment, require_tool
from tests.support.hooked_repositories import Run
from tests.support.repositories import GIT, Agent

CHECK = "touch .git/checked"
PRE_COMMIT = {
    "repos": [
        {
            "repo": "local",
            "hooks": [{"id": "a", "name": "a", "entry": f"sh -c '{CHECK}'", "language": "system"}],
        }
    ]
}
# For each: its settings, the command that installs it, and whether it goes on running our hooks.
MANAGERS = {
    "pre-commit": (
        {".pre-commit-config.yaml": json.dumps(PRE_COMMIT)},
        ["pre-commit", "install", "-t", "commit-msg", "-t", "post-commit"],
        True,
    ),
    "husky": ({".husky/commit-msg": CHECK}, ["husky"], False),
    "lefthook": (
        {"lefthook.yml": json.dumps({"commit-msg": {"commands": {"a": {"run": CHECK}}}})},
        ["lefthook", "install"],
        False,
    ),
    "simple-git-hooks": (
        {"package.json": json.dumps({"simple-git-hooks": {"commit-msg": CHECK}})},
        ["simple-git-hooks"],
        False,
    ),
}


@pytest.fixture
def managed(new_repo, tmp_path, monkeypatch):
    programs = [require_tool("git/node_modules/.bin"), require_tool("git/pre-commit/bin")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, programs), os.environ["PATH"]]))
    (tmp_path / "home").mkdir()
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.chdir(new_repo.path)
    return new_repo


def set_up(repo, manager):
    files, command, _ = MANAGERS[manager]
    for name, text in files.items():
        (repo.path / name).parent.mkdir(exist_ok=True)
        (repo.path / name).write_text(text)
    done = subprocess.run(
        command, cwd=repo.path, env=clean_environment(**GIT), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def is_checked(repo, name, **options):
    """Whether the manager's own hook runs for a commit."""
    checked = repo.path / ".git/checked"
    checked.unlink(missing_ok=True)
    repo.commit(name, **options)
    return checked.exists()


def diagnosis():
    return [check.level for check in git_hooks.checks()]


@pytest.mark.parametrize("manager", MANAGERS)
def test_the_loss_is_reported_and_installing_again_mends_it(managed, server, manager):
    repo, keeps_ours = managed, MANAGERS[manager][2]
    assert diagnosis() == []
    # The second time, the manager finds its own hook behind ours.
    for _ in range(2):
        repo.cli("install")
        assert diagnosis() == ["ok"]
        set_up(repo, manager)
        assert diagnosis() == ["ok" if keeps_ours else "problem"]
    if not keeps_ours:
        repo.cli("install")

    run = Run(server)
    assert is_checked(repo, "a", run=run)
    assert (repo.runs, [record.commit.id for record in run.records(KIND_COMMIT)]) == ([run.id], [repo.head])

    repo.cli("uninstall")
    assert is_checked(repo, "b", run=run)
    assert (repo.runs, diagnosis()) == ([], [])


def test_pre_commit_can_be_installed_before_and_after_ours(managed, run):
    set_up(managed, "pre-commit")
    managed.cli("install")
    set_up(managed, "pre-commit")
    assert is_checked(managed, "a", run=run)
    assert len(run.records(KIND_COMMIT)) == 1
    managed.cli("uninstall")
    assert not list(managed.path.glob(".git/hooks*/*.legacy"))


def test_the_agent_says_that_the_hooks_are_gone(managed, server, capfd):
    managed.cli("install")
    set_up(managed, "husky")
    agent = Agent(server)
    with agent.process:
        assert agent.run(managed.path, [("git", "status")], {})
        assert "hooks" not in capfd.readouterr().err
        assert agent.run(managed.path, [("commit",)], {})
    said = capfd.readouterr().err
    assert "git hooks are gone from" in said and "flight-recorder git install" in said
