from flight_recorder_proto.git.repositories import find_repository, head_commit
from tests.support.work_tree import git, make_work_tree


def test_identity_is_configured_else_the_remote_else_the_git_directory(tmp_path):
    root = make_work_tree(tmp_path / "site")
    assert find_repository(str(root / "docs/new.md"))[:2] == (str(root / ".git"), str(root))
    git(root, "remote", "add", "origin", "https://me:pw@github.com/acme/site.git")
    assert find_repository(str(root)).identity == "github.com/acme/site"
    git(root, "config", "flight-recorder.repository", "our site; #1")
    assert find_repository(str(root)).identity == "our site; #1"
    assert find_repository(str(tmp_path / "elsewhere")) is None


def test_work_trees_and_local_clones_share_an_identity(tmp_path):
    root = make_work_tree(tmp_path / "site")
    git(root, "worktree", "add", "-q", "../linked")
    git(tmp_path, "clone", "-q", "site", "clone")
    paths = ["site/docs/plan.md", "linked/docs/plan.md", "clone/docs/plan.md"]
    assert {find_repository(str(root.parent / path)).identity for path in paths} == {str(root / ".git")}


def test_head_agrees_with_git(tmp_path):
    root = make_work_tree(tmp_path / "site")
    for change in (
        ["status"],
        ["pack-refs", "--all"],
        ["commit", "--allow-empty", "-m", "2"],
        ["switch", "-d", "@~"],
    ):
        git(root, *change)
        assert head_commit(find_repository(str(root)))[0] == git(root, "rev-parse", "HEAD")
    git(root, "switch", "--orphan", "unborn")
    assert head_commit(find_repository(str(root)))[0] == ""
