import asyncio
import json
import re
import shlex
import signal
import socket
from unittest import mock

import httpx
import pytest
from starlette.applications import Starlette

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.config.loading import load_config, log_options
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.server import uvicorn_server
from tests.support.cli import cli
from tests.support.environment import free_port
from tests.support.server import Server


def test_a_taken_port_gives_flags_that_run_beside_it(data):
    with socket.create_server(("127.0.0.1", 0)) as collector:
        taken = f"127.0.0.1:{collector.getsockname()[1]}"
        result = cli("serve", "--data", data, "--grpc", taken, "--http", f"127.0.0.1:{free_port()}")

    assert (result.code, data.exists()) == (2, False)
    assert f"{taken} is already in use" in result.stderr
    words = shlex.split(re.search(r"flight-recorder serve (.*)", result.stderr)[1])
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert (flags["--forward"], flags["--data"]) == (f"grpc://{taken}", str(data))
    assert f"FLIGHT_RECORDER_URL=http://{flags['--http']}" in result.stderr
    assert f"OTEL_EXPORTER_OTLP_ENDPOINT=http://{flags['--grpc']}" in result.stderr


@pytest.mark.parametrize(
    ("store", "printed"),
    [
        ("postgresql://ann:p@ss@db/log?sslmode=require", "postgresql://ann@db/log?sslmode=require"),
        ("postgresql://db:5433/log?password=p@ss&user=ann", "postgresql://db:5433/log?user=ann"),
    ],
)
def test_a_suggested_command_has_the_settings_of_serve_but_no_password(data, store, printed):
    (config := data.parent / "my settings.toml").touch()
    words = shlex.split(log_options(load_config(config, data, store=store)))
    assert words == ["--data", str(data), "--config", str(config), "--store", printed]


def test_a_running_server_is_the_one_writer(server, data):
    second = cli("serve", "--data", data, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0")
    assert second.code == 2 and f"already running on {data}" in second.stderr

    with writer_for(load_config(data=data)) as operate:
        assert operate("rotate-key")["key"] == cli("key", "--data", data).stdout.strip()

    port = json.loads((data / "server.json").read_text())["control_port"]
    assert httpx.post(f"http://127.0.0.1:{port}/rotate-key", content=b"{}").status_code == 401


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_structured_logs(data, sign):
    server = Server(data).start()

    assert server.stop(sign) == 0

    last = json.loads(server.output.splitlines()[-1])
    assert (last["level"], last["message"].split()[0]) == ("info", "Stopped")
    assert not (data / "server.json").exists()


def test_the_probe_passes_only_while_the_http_loop_turns(data):
    web = uvicorn_server.WebServer(Starlette(), load_config(data=data), mock.Mock())
    with pytest.raises(Unavailable, match="starting"):
        web.check_serving()
    with mock.patch.object(uvicorn_server, "time") as clock:
        clock.monotonic.return_value = 100
        asyncio.run(web.on_tick(1))
        web.check_serving()
        clock.monotonic.return_value = 130
        with pytest.raises(Unavailable, match="stuck for 30 s"):
            web.check_serving()
    web.should_exit = True
    with pytest.raises(Unavailable, match="stopping"):
        web.check_serving()
