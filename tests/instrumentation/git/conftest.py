import pytest

from tests.support.hooked_repositories import Repo, Run
from tests.support.repositories import GIT
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hooks") / "data") as started:
        yield started


@pytest.fixture
def new_repo(tmp_path, monkeypatch):
    for name, value in GIT.items():
        monkeypatch.setenv(name, value)
    repo = Repo(tmp_path / "it's a répo")
    repo.path.mkdir()
    repo.git("init", "-b", "main")
    repo.git("remote", "add", "origin", "git@example.com:acme/site.git")
    return repo


@pytest.fixture
def repo(new_repo):
    new_repo.cli("install")
    new_repo.commit("base")
    return new_repo


@pytest.fixture
def run(server):
    return Run(server)
