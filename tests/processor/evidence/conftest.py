import pytest

from tests.support.evidence import copy_of, write_history


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Shared: never change it."""
    return write_history(tmp_path_factory.mktemp("history") / "data")


@pytest.fixture
def history(original, data):
    return copy_of(original, data)
