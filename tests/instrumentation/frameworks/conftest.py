from contextlib import closing

import pytest

from tests.support.frameworks import Rig
from tests.support.server import Server


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    home = tmp_path_factory.mktemp("frameworks")
    with Server(home / "data") as server, closing(Rig(server, home)) as started:
        yield started
