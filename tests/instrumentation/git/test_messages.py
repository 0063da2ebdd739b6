"""Trailers under the settings and linters that people use, and what a rebase's steps rewrite."""

import json
import os
import shlex
import sys

import pytest

from flight_recorder_proto.git.trailers import parse_trailers
from flight_recorder_proto.record_pb2 import KIND_COMMIT
from tests.support.environment import require_tool
from tests.support.hooked_repositories import Run

TYPING = "import sys, pathlib; f = pathlib.Path(sys.argv[1]); f.write_text('Typed' + f.read_text())"


@pytest.fixture
def recent_git(monkeypatch):
    monkeypatch.setenv("PATH", f"{require_tool('git/env/bin')}{os.pathsep}{os.environ['PATH']}")


def test_commitlint_accepts_long_values(new_repo, server, tmp_path):
    modules = require_tool("git/node_modules").resolve()
    settings = tmp_path / "commitlint.json"
    settings.write_text(json.dumps({"extends": [f"{modules}/@commitlint/config-conventional/lib/index.js"]}))
    command = shlex.join([f"{modules}/.bin/commitlint", "--strict", "--config", str(settings), "--edit"])
    new_repo.hook(".git/hooks/commit-msg", f'HOME={shlex.quote(str(tmp_path))} {command} "$1" >&2')
    new_repo.cli("install")
    name, purpose = "nightly/" + "x" * 110, " ".join(["Update the rollback runbook 🚀🚀🚀"] * 8)
    run = Run(server, FLIGHT_RECORDER_RUN=name, FLIGHT_RECORDER_PURPOSE=purpose)

    new_repo.stage("a")
    new_repo.git("commit", "-m", "docs: add the runbook", run=run)
    [trailers] = parse_trailers(new_repo.message)
    assert (trailers.run, trailers.purpose) == (name, purpose) and trailers.read_manifest.endswith("x" * 110)
    assert new_repo.git("log", "--format=%(trailers:key=Purpose,valueonly,unfold)") == purpose


@pytest.mark.parametrize(
    ("setting", "flags"),
    [("core.commentString=//", []), ("core.commentString=rem:", ["-v"]), ("commit.cleanup=scissors", ["-v"])],
)
def test_trailers_survive_an_editor(recent_git, repo, run, setting, flags):
    repo.stage("a", "Run: forged\n")
    repo.git(
        "-c", setting, "commit", *flags, run=run, GIT_EDITOR=shlex.join([sys.executable, "-SIc", TYPING])
    )
    assert repo.message.startswith(f"Typed\n\nRun: {run.id}\n") and repo.runs == [run.id]


def test_a_comment_character_that_git_chooses(repo, run):
    repo.stage("a")
    repo.git("-c", "core.commentChar=auto", "commit", "-em", "#12 is fixed", run=run)
    assert repo.message.startswith(f"#12 is fixed\n\nRun: {run.id}\n")


@pytest.mark.parametrize("abbreviated", ["false", "true"])
def test_a_fixup_that_replaces_the_message_names_both_commits(repo, run, abbreviated):
    first = repo.commit("a")
    repo.stage("a", "better\n")
    repo.git("commit", "--fixup=amend:HEAD")
    fixup = repo.head
    repo.git(
        "-c", f"rebase.abbreviateCommands={abbreviated}", "rebase", "-i", "--autosquash", "HEAD~2", run=run
    )
    [made] = [record.commit for record in run.records(KIND_COMMIT) if record.commit.id == repo.head]
    assert set(made.rewrites) == {first, fixup}
