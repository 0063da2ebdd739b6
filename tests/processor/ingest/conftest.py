from contextlib import ExitStack

import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.server import Server


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """One open log for a module's tests, each of which looks only at what it added."""
    with open_recorder(load_config(data=tmp_path_factory.mktemp("log") / "data")) as recorder:
        yield recorder


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("live") / "data") as server:
        yield server


@pytest.fixture
def configured(tmp_path):
    """Opens a log under the given TOML."""
    with ExitStack() as stack:

        def open_with(toml):
            (tmp_path / "config.toml").write_text(toml)
            return stack.enter_context(
                open_recorder(load_config(tmp_path / "config.toml", tmp_path / "data"))
            )

        yield open_with
