"""A full disk and a failing fsync, made by failing the real system calls under the real server."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from flight_recorder_processor.config.loading import load_config
from tests.support.cli import cli
from tests.support.environment import require_program, wait_for
from tests.support.load import SOAK, WORKERS, Load, agent_acts, intent_batch, post
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.workload import Workload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fault is injected with LD_PRELOAD")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    source = Path(__file__).with_name("failing_disk.c")
    subprocess.run([require_program("cc"), "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built


@pytest.mark.parametrize("fault", ["full", "fsync"])
def test_senders_are_told_to_retry_and_the_recorder_recovers_unaided(library, data, tmp_path, fault):
    switch = tmp_path / "switch"
    environment = {"LD_PRELOAD": library, "DISK_FAULT_SWITCH": switch, "DISK_FAULT_FOLDER": f"{data}/"}
    with Server(data, *WORKERS, env=environment) as server, Load([server]) as load:
        for attempt in range(10 if SOAK else 1):
            load.wait_for_progress()
            switch.write_text(fault)

            spans = post(f"{server.url}/v1/traces", Workload(100 + attempt).batch(1).SerializeToString())
            intent = post(f"{server.url}/api/v1/facts", intent_batch(b"s" * 16, attempt))
            assert (spans.status_code, intent.status_code) == (503, 503)
            assert "Retry-After" in spans.headers
            assert httpx.get(f"{server.url}/health").status_code == 503
            assert not agent_acts(server, tmp_path / "refused.txt", timeout=0.5)
            assert cli("runs", "--url", server.url, "--token", ADMIN_TOKEN, "--json").json["runs"]

            switch.unlink()
        load.wait_for_progress()
        wait_for(lambda: httpx.get(f"{server.url}/health").status_code == 200, "a healthy recorder")
        assert agent_acts(server, tmp_path / "allowed.txt")

    load.check_against(load_config(data=data))
    assert cli("verify", "--data", data, "--json").json["problems"] == []
    assert "Traceback" not in server.output and '"stack"' not in server.output
