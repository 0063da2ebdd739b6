from contextlib import closing

import pytest

from tests.support.frameworks import Rig
from tests.support.scripted_providers import ScriptedProviders
from tests.support.server import Server

pytest.register_assert_rewrite("tests.support.framework_checks")


def pytest_generate_tests(metafunc):
    """For the subclasses of `Scenario`."""
    if agent := getattr(metafunc.cls, "agent", None):
        metafunc.parametrize("agent", [agent])
        if "style" in metafunc.fixturenames:
            metafunc.parametrize("style", metafunc.cls.styles)


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    home = tmp_path_factory.mktemp("frameworks")
    with Server(home / "data") as server, closing(Rig(server, home)) as started:
        yield started


@pytest.fixture(scope="session")
def providers():
    with closing(ScriptedProviders()) as started:
        yield started
