"""Shallow and partial clones, renamed remotes, forks, submodules and git's newer formats, with real git."""

import os
import re
import shlex

import pytest

from flight_recorder_processor import Investigator
from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.provenance.queries.repositories import recorded_repositories
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from tests.support.cli import cli
from tests.support.environment import require_tool
from tests.support.repositories import Agent, Repository
from tests.support.server import ADMIN_TOKEN, Server

LOCAL = "-c", "protocol.file.allow=always"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("clones") / "data") as started:
        yield started


@pytest.fixture(scope="module")
def agent(server):
    started = Agent(server)
    with started.process:
        yield started


@pytest.fixture
def repo(tmp_path, server, agent):
    made = Repository(tmp_path / "site", server.data, agent)
    made.git("remote", "add", "origin", f"https://example.com/{tmp_path.name}/site.git")
    return made


def summarise(repo, name="notes.md"):
    """A run reads the README and writes a file, which a person commits."""
    run = repo.agent(("read", "README.md"), ("write", name, repo.text(name)))
    return run, repo.commit()


def clone(repo, *options):
    repo.git("clone", "-q", *options, f"file://{repo.path}", "../clone")
    return repo.at(repo.path.parent / "clone")


def missing(answer):
    return [each["detail"] for each in answer["unknown"] if each["reason"] == "missing_history"]


def follow_advice(repo, detail):
    repo.git(*LOCAL, *shlex.split(re.search("`git (.*?)`", detail)[1]))


def affected(repo, target):
    return {run["run"]: run["commits"] for run in repo.ask("impact", target, "--json").json["runs"]}


def test_the_edge_of_a_shallow_clone_is_a_gap_and_nobodys_commit(repo):
    run, by_agent = summarise(repo)
    repo.commit("mine.md", repo.text("by a person"))
    shallow = clone(repo, "--depth=1")

    for target in ("HEAD", "HEAD~1", "HEAD~1..HEAD"):
        result = shallow.ask("explain", target, "--json")
        assert (result.code, result.json["runs"], result.json["complete"]) == (5, [], False), target
        [detail] = missing(result.json)
    assert "git fetch --unshallow" in shallow.ask("explain", "HEAD").stdout
    assert missing(shallow.explain("mine.md:1"))
    assert missing(shallow.ask("blame", "mine.md", "--json").json)
    under_another_name = shallow.ask("impact", "README.md", "--json")
    assert under_another_name.code == 5 and "may be a clone of" in missing(under_another_name.json)[0]
    shallow.git("remote", "add", "upstream", repo.git("remote", "get-url", "origin"))
    impact = shallow.ask("impact", "README.md", "--json").json
    assert [each["commits"] for each in impact["runs"]] == [[]] and missing(impact)

    shallow.git("fetch", "-q", "--deepen=1")
    assert shallow.ask("explain", "HEAD").code == 3
    follow_advice(shallow, detail)
    assert shallow.evidence("HEAD~1") == {run: "content"}
    assert affected(shallow, "README.md") == {run: [by_agent]}


def test_a_first_commit_is_whole_in_a_shallow_clone(repo):
    answer = clone(repo, "--depth=1").explain("HEAD")
    assert (answer["complete"], answer["commits"][0]["unmatched"]) == (True, ["README.md"])


def test_a_range_whose_start_a_shallow_clone_lacks_is_a_gap(repo):
    repo.git("branch", "topic")
    repo.commit("later.md", repo.text("later"))
    repo.commit("latest.md", repo.text("latest"))
    shallow = clone(repo, "--depth=1")
    shallow.git("fetch", "-q", "origin", "topic:topic")
    [detail] = missing(shallow.explain("main..topic"))
    assert "where the branch began" in detail


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_that_cannot_fetch_says_so(repo, kind, monkeypatch):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    run, by_agent = summarise(repo)
    repo.commit("notes.md", repo.text("rewritten"))
    repo.git("config", "uploadpack.allowFilter", "true")
    partial = clone(repo, f"--filter={kind}")
    away = repo.path.rename(repo.path.with_name("away"))

    result = partial.ask("explain", by_agent, "--json")
    [detail] = missing(result.json)
    assert (result.code, result.json["runs"]) == (5, [])
    assert missing(partial.explain("notes.md:1")) == [detail]
    assert missing(partial.ask("impact", "README.md", "--json").json) == [detail]

    away.rename(repo.path)
    follow_advice(partial, detail)
    repo.path.rename(away)
    assert partial.evidence(by_agent) == {run: "content"} and not missing(partial.explain(by_agent))


def test_a_repository_is_known_by_its_history(repo, tmp_path, server):
    run, commit = summarise(repo)
    fork = clone(repo)
    fork.git("remote", "set-url", "origin", "https://example.com/someone/fork.git")
    repo.git("remote", "set-url", "origin", "https://example.com/team/new-name.git")
    for each in (repo, fork):
        assert each.evidence("HEAD") == each.evidence("notes.md") == {run: "content"}
        assert affected(each, "README.md") == {run: [commit]}
    assert (
        f"example.com/{tmp_path.name}/site counts as the same repository" in repo.explain("HEAD")["notes"][0]
    )

    stranger = Repository(tmp_path / "stranger", server.data)
    stranger.commit("notes.md", repo.text("notes.md"))
    assert stranger.evidence("HEAD") == affected(stranger, "README.md") == {}

    with open_store(load_config(data=server.data)) as store:
        assert recorded_repositories(Snapshot(store, Caller("read", "usr_other"))).commits == {}
    with Investigator(url=server.url, token=ADMIN_TOKEN) as investigator:
        assert [each.run for each in investigator.explain("HEAD", repo=fork.path).runs] == [run]


def test_a_project_whose_commits_were_fetched_or_merged_in_is_another(repo, tmp_path, server):
    summarise(repo)
    other = Repository(tmp_path / "other", server.data)
    other.git("commit", "-q", "--amend", "-m", "Begin another project")
    other.git("fetch", "-q", str(repo.path), "HEAD")
    assert affected(other, "README.md") == {}
    other.git("merge", "-q", "-s", "ours", "--allow-unrelated-histories", "-m", "Vendor it", "FETCH_HEAD")
    assert affected(other, "README.md") == {}


def test_a_folder_with_no_remote_can_move(tmp_path, server, agent):
    repo = Repository(tmp_path / "before", server.data, agent)
    run, _ = summarise(repo)
    assert repo.at(repo.path.rename(tmp_path / "after")).evidence() == {run: "content"}


def test_a_bump_is_followed_into_submodules_and_back(repo, tmp_path, server):
    library, deep = (Repository(tmp_path / name, server.data) for name in ("library", "deep"))
    library.git(*LOCAL, "submodule", "add", str(deep.path), "deep")
    library.commit()
    repo.git(*LOCAL, "submodule", "add", str(library.path), "vendor lib")
    repo.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    repo.commit()
    outer, inner = repo.at(repo.path / "vendor lib"), repo.at(repo.path / "vendor lib/deep")
    run, made = summarise(inner)
    inner.commit("mine.md", repo.text("by a person"))
    bumps = [outer.commit(), repo.commit()]

    answer = repo.explain("HEAD")
    assert [(each["run"], each["commits"]) for each in answer["runs"]] == [(run, [made])]
    assert answer["complete"]
    assert affected(repo, "vendor lib/deep/README.md") == {run: [made, *bumps]}

    other = clone(repo)
    result = other.ask("explain", "HEAD", "--json")
    assert result.code == 5 and "git submodule update --init" in missing(result.json)[0]
    other.git("switch", "-qd", "HEAD~")
    other.git(*LOCAL, "submodule", "update", "--init")
    [detail] = missing(other.explain("main"))
    assert f"lacks commit {bumps[0][:10]}" in detail


def test_reftable_and_sha256(tmp_path, server, monkeypatch):
    monkeypatch.setenv("PATH", f"{require_tool('git/env/bin')}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    agent = Agent(server)
    with agent.process:
        repo = Repository(tmp_path / "site", server.data, agent)
        assert repo.git("rev-parse", "--show-ref-format") == "reftable"
        assert cli("git", "install", "--repo", repo.path).code == 0
        first = repo.head
        (repo.path / "draft.md").write_text(repo.text("draft"))
        run = repo.agent(
            ("read", "README.md"),
            ("write", "README.md", repo.text("edited")),
            ("read", "README.md"),
            ("commit",),
            ("read", "draft.md"),
        )
        second = repo.head
        repo.git("worktree", "add", "-q", "../linked", first)
        linked = repo.at(tmp_path / "linked")
        picker = linked.agent(
            ("read", "README.md"),
            ("write", "a.md", repo.text("a")),
            ("commit",),
            ("git", "cherry-pick", second),
        )

    def states(run):
        entries = cli("manifest", run, "--json", "--data", server.data).json["entries"]
        return [(each["path"], each["commit"], each["modified"]) for each in entries]

    assert len(first) == 64
    expected = [
        ("README.md", first, False),
        ("README.md", first, True),
        ("draft.md", second, False),
    ]
    assert set(expected) <= set(states(run))
    assert ("README.md", first, False) in states(picker)
    assert (repo.evidence(second), repo.evidence("README.md:1")) == ({run: "commit"}, {run: "lines"})
    assert linked.evidence() == {picker: "commit", run: "patch"}
    assert second in affected(repo, "README.md")[run]
