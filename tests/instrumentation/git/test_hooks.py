"""The installed hooks, under real git, against a real recorder."""

import hashlib
import subprocess
import sys

import pytest

from flight_recorder_proto.git.trailers import parse_trailers
from flight_recorder_proto.record_pb2 import KIND_COMMIT, KIND_INTENT, Access
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.hooked_repositories import Repo, Run


def test_a_first_commit_gets_trailers_an_intent_and_a_record(new_repo, run):
    repo = new_repo
    repo.cli("install")
    commit = repo.commit("naïve file.md", run=run)

    (intent,), (record,) = run.records(KIND_INTENT), run.records(KIND_COMMIT)
    assert repo.git("log", "-1", "--format=%(trailers)").split("\n") == [
        f"Run: {run.id}",
        "Lease: lse_1",
        "Principal: agt_x",
        "On-Behalf-Of: usr_42",
        "Purpose: Tidy up",
        f"Read-Manifest: {record.read_manifest}",
    ]
    assert intent.seq < record.seq and record.intent == intent.fact_id
    patch = subprocess.check_output("git show | git patch-id --stable", shell=True, cwd=repo.path, text=True)
    assert (record.commit.id, record.commit.patch_id) == (commit, patch.split()[0])
    assert [(write.repo, write.path, write.sha256) for write in record.writes] == [
        ("example.com/acme/site", "naïve file.md", hashlib.sha256("naïve file.md\n".encode()).digest())
    ]
    summary = run.detail().summary
    assert (summary.complete, summary.flags, summary.commits) == (True, [], [commit])


def test_a_run_that_only_a_variable_names_is_not_called_complete(repo, server):
    run = Run(server, FLIGHT_RECORDER_INHERITED="")
    commit = repo.commit("a", run=run)
    (explained,) = cli("explain", commit, "--repo", repo.path, "--data", server.data, "--json").json["runs"]
    assert [gap["reason"] for gap in explained["manifest"]["gaps"]] == ["unobserved"]


def test_removals_renames_links_and_large_files(repo, run):
    repo.commit("old")
    repo.git("mv", "old", "new\nline")
    repo.git("rm", "base")
    (repo.path / "link").symlink_to("big")
    repo.stage("big", "x" * 3_000_000)
    repo.git("commit", "-m", "Reshuffle", run=run)
    writes = {write.path: write for write in run.records(KIND_COMMIT)[0].writes}
    assert writes["big"].sha256 == hashlib.sha256(b"x" * 3_000_000).digest()
    assert (writes["base"].change, writes["base"].sha256) == (Access.CHANGE_REMOVE, b"")
    assert (writes["link"].sha256, writes["link"].unhashed) == (b"", "a symbolic link")
    (renamed,) = [write for write in writes.values() if write.renamed_from == "old"]
    assert renamed.sha256 == hashlib.sha256(b"old\n").digest()


@pytest.mark.parametrize(
    "command", ["commit -m Change", "commit --no-verify -m Change", "merge --no-ff side"]
)
def test_no_receipt_no_commit(repo, server, tmp_path, command):
    repo.git("switch", "-c", "side")
    repo.commit("side")
    repo.git("switch", "main")
    if command.startswith("commit"):
        repo.stage("a")
    before, url = repo.head, f"http://127.0.0.1:{free_port()}"
    run = Run(
        server,
        FLIGHT_RECORDER_URL=url,
        FLIGHT_RECORDER_INTENT_TIMEOUT=0.2,
        FLIGHT_RECORDER_SPOOL=tmp_path / "spool",
    )
    done = repo.attempt(*command.split(), run=run)
    assert done.returncode and url in done.stderr and "flight-recorder serve" in done.stderr
    assert repo.head == before


def test_a_spooled_commit_reaches_the_recorder_with_the_next(repo, server, tmp_path):
    run = Run(server, FLIGHT_RECORDER_INTENT="spool", FLIGHT_RECORDER_INHERITED="")
    run.env["FLIGHT_RECORDER_SPOOL"] = str(tmp_path / "spool")
    first = repo.commit("a", run=run, FLIGHT_RECORDER_URL=f"http://127.0.0.1:{free_port()}")
    second = repo.commit("b", run=run)
    assert {record.commit.id for record in run.records(KIND_COMMIT)} == {first, second}
    assert sorted(intent.spooled for intent in run.records(KIND_INTENT)) == [False, True]


def test_a_persons_commit_starts_no_python(new_repo, run, monkeypatch):
    repo = new_repo
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    repo.cli("install")
    repo.commit("a")
    assert repo.message == "Add a"
    done = repo.attempt("commit", "--allow-empty", "-m", "By an agent", run=run)
    assert done.returncode and "git install" in done.stderr


def test_the_hook_imports_no_sdk():
    script = "import sys, flight_recorder._git.hooks; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-I", "-c", script], text=True).split()
    assert [name for name in modules if name.startswith(("opentelemetry", "grpc"))] == []


def test_amending_replaces_the_runs_own_trailers(repo, run):
    first = repo.commit("a", run=run)
    repo.stage("b")
    repo.git("commit", "--amend", "--no-edit", run=run)
    amended = run.records(KIND_COMMIT)[1]
    assert (amended.commit.id, amended.commit.rewrites) == (repo.head, [first])
    assert [trailers.read_manifest for trailers in parse_trailers(repo.message)] == [amended.read_manifest]


@pytest.mark.parametrize("command", ["rebase main side", "rebase --apply main side", "cherry-pick side"])
def test_replaying_keeps_the_earlier_runs_trailers(repo, run, server, command):
    repo.git("switch", "-c", "side")
    original = repo.commit("a", run=run)
    repo.git("switch", "main")
    repo.commit("b")
    later = Run(server)
    repo.git(*command.split(), run=later)
    assert repo.runs == [run.id, later.id]
    (before,), (after,) = run.records(KIND_COMMIT), later.records(KIND_COMMIT)
    assert (after.commit.id, after.commit.rewrites) == (repo.head, [original])
    assert after.commit.patch_id == before.commit.patch_id
    assert later.detail().summary.flags == []


def test_squashing_in_a_rebase_names_every_run_and_original(repo, run, server):
    second, squasher = Run(server), Run(server)
    originals = {repo.commit("a", run=run), repo.commit("b", run=second)}
    repo.git("rebase", "-i", "HEAD~2", run=squasher, GIT_SEQUENCE_EDITOR="sed -i.bak 2s/^pick/squash/")
    assert repo.runs == [run.id, second.id, squasher.id]
    records = squasher.records(KIND_COMMIT)
    assert records[-1].commit.id == repo.head
    assert originals <= {commit for record in records for commit in record.commit.rewrites}
    assert squasher.detail().summary.flags == []


def test_a_merge_is_recorded_and_a_fast_forward_is_not(repo, run):
    repo.git("switch", "-c", "side")
    repo.commit("a")
    repo.git("switch", "main")
    repo.git("merge", "side", run=run)
    assert run.records(KIND_COMMIT) == []
    ours = repo.commit("b")
    repo.git("switch", "side")
    theirs = repo.commit("c")
    repo.git("merge", "main", run=run)
    (record,) = run.records(KIND_COMMIT)
    assert (record.commit.id, record.commit.parents, record.writes) == (repo.head, [theirs, ours], [])
    assert repo.runs == [run.id]


def test_a_resolved_conflict_is_the_mergers_write(repo, run):
    for branch in ("left", "right"):
        repo.git("switch", "-c", branch, "main")
        repo.stage("base", branch)
        repo.commit(f"{branch}.md")
    assert repo.attempt("merge", "left", run=run).returncode
    repo.stage("base", "both")
    repo.git("commit", run=run)
    (record,) = run.records(KIND_COMMIT)
    assert [(write.path, write.sha256) for write in record.writes] == [
        ("base", hashlib.sha256(b"both").digest())
    ]
    assert repo.git("log", "-1", "--format=%(trailers:key=Run,valueonly)") == run.id


def test_messages_from_an_editor_and_empty_ones(repo, run):
    repo.stage("a")
    assert repo.attempt("commit", "-m", "", run=run).returncode
    assert repo.attempt("commit", run=run).returncode
    repo.git("commit", "--verbose", run=run, GIT_EDITOR="echo Typed >")
    assert repo.message.startswith(f"Typed\n\nRun: {run.id}\n")
    repo.git("commit", "--allow-empty", "-m", "#12 Fix", run=run)
    assert repo.message.startswith(f"#12 Fix\n\nRun: {run.id}\n")


def test_provenance_forges_no_trailer_and_shows_no_address(repo, server):
    run = Run(
        server, FLIGHT_RECORDER_PURPOSE="x\nRun: forged", FLIGHT_RECORDER_ON_BEHALF_OF="ada@example.com"
    )
    repo.commit("a", run=run)
    assert repo.runs == [run.id] and "example.com" not in repo.message


def test_existing_hooks_keep_their_name_neighbours_and_veto(new_repo, run):
    repo, hooks = new_repo, new_repo.path / ".git/hooks"
    # As hook managers do, these find their work through their own path.
    repo.hook(".git/hooks/shared", 'echo "$(basename "$0") $2" >> .git/ran; test ! -e veto')
    repo.hook(".git/hooks/prepare-commit-msg", '. "$(dirname "$0")/shared"')
    (hooks / "post-commit").symlink_to("shared")
    before = {file.name: file.read_bytes() for file in hooks.iterdir()}
    repo.cli("install")
    assert "prepare-commit-msg, post-commit will still run" in repo.cli("install")

    repo.commit("a")
    repo.commit("b", run=run)
    assert (repo.path / ".git/ran").read_text() == "prepare-commit-msg message\npost-commit \n" * 2
    repo.stage("veto")
    assert repo.attempt("commit", "-m", "Vetoed", run=run).returncode
    assert len(run.records(KIND_INTENT)) == 1

    repo.cli("uninstall")
    assert {file.name: file.read_bytes() for file in hooks.iterdir()} == before
    assert (hooks / "post-commit").is_symlink() and list(hooks.parent.glob("hooks*")) == [hooks]
    assert "not installed" in repo.cli("uninstall")


def test_a_tracked_hooks_path_stays_out_of_commits_in_every_worktree(new_repo, run, tmp_path):
    repo, linked = new_repo, Repo(tmp_path / "linked")
    repo.git("config", "core.hooksPath", ".githooks")
    repo.hook(".githooks/commit-msg", 'echo "Checked: yes" >> "$1"')
    repo.commit("base")
    repo.git("worktree", "add", linked.path)
    assert "Git tracks commit-msg" in repo.cli("install")
    for checkout in (repo, linked):
        checkout.commit("a", run=run)
        assert checkout.runs == [run.id] and "Checked: yes" in checkout.message
        assert checkout.git("show", "--name-only", "--format=") == "a"
    linked.cli("uninstall")
    for checkout in (repo, linked):
        assert checkout.git("status", "--porcelain", "--ignored") == ""
        assert checkout.git("ls-files", "-v", ".githooks") == "H .githooks/commit-msg"


def test_a_later_worktree_shares_the_hooks(repo, run, tmp_path):
    linked = Repo(tmp_path / "linked")
    repo.git("worktree", "add", linked.path)
    commit = linked.commit("a", run=run)
    (record,) = run.records(KIND_COMMIT)
    assert (record.commit.id, record.commit.repo) == (commit, "example.com/acme/site")


def test_a_hooks_path_elsewhere_is_used_and_named_as_shared(new_repo, run, tmp_path):
    repo = new_repo
    repo.git("config", "core.hooksPath", tmp_path / "team hooks")
    assert "outside this repository" in repo.cli("install")
    repo.commit("a", run=run)
    assert repo.runs == [run.id]


def test_where_hooks_cannot_go(new_repo, tmp_path):
    result = cli("git", "install", "--repo", tmp_path)
    assert result.code == 2 and "not a git repository" in result.stderr
    new_repo.git("config", "core.hooksPath", "/dev/null")
    result = cli("git", "install", "--repo", new_repo.path)
    assert result.code == 2 and "core.hooksPath" in result.stderr
