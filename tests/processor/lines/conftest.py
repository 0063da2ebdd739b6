import pytest

from tests.support.work_tree import make_work_tree
from tests.support.workshop import open_workshop


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(root := make_work_tree(tmp_path / "work"))
    return root


@pytest.fixture
def shop(data, work):
    with open_workshop(data) as shop:
        yield shop
