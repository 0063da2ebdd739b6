import os
from glob import glob

import pytest
from hypothesis import HealthCheck, settings

from flight_recorder_client.watching import servers
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.postgres import Postgres
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The developer's own settings must not reach a test.
for name in [name for name in os.environ if name.startswith(("OTEL_", "FLIGHT_RECORDER_"))]:
    del os.environ[name]
os.environ.update(dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), "/nonexistent"))


@pytest.fixture(autouse=True)
def _no_earlier_children(monkeypatch):
    """A browser or a worker that earlier tests keep running is no server of this test's agent."""
    earlier = {pid for thread in glob("/proc/self/task/*") for pid in servers.children_of(thread)}
    adopt = servers.adopt
    servers._pids -= earlier
    monkeypatch.setattr(servers, "adopt", lambda pid: pid not in earlier and adopt(pid))


@pytest.fixture
def data(tmp_path):
    """A data folder that does not exist yet."""
    return tmp_path / "data"


@pytest.fixture
def recorder(data):
    """An open log in this process, with no server."""
    with open_recorder(load_config(data=data)) as opened:
        yield opened


@pytest.fixture
def server(data):
    with Server(data) as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def any_config(request, data):
    """Runs a test once on each store."""
    shared = request.param == "postgresql"
    return load_config(
        data=data, store=request.getfixturevalue("postgres").new_database() if shared else None
    )
