"""`flight-recorder run`. A command that passes the checks replaces the process, so those need a real one."""

import json
import signal
import subprocess
import sys
import venv
from contextlib import closing

import pytest

from tests.support.cli import cli
from tests.support.environment import BIN, clean_environment, free_port
from tests.support.scripted_model import Loopback, QuietHandler
from tests.support.server import Server

AGENT = """
import sys, flight_recorder as fr
with fr.run(principal="wrapped"), fr.intent("deploy"):
    print(sys.argv[1:], sys.stdin.read())
sys.exit(7)
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    data = tmp_path_factory.mktemp("run") / "data"
    with Server(data, config="[access]\nrequire_ingest_token = true\n") as server:
        server.token = cli("token", "create", "agents", "--role", "ingest", "--data", data, "--json").json[
            "token"
        ]
        yield server


@pytest.fixture(autouse=True)
def never_replace_the_tests(monkeypatch, tmp_path):
    monkeypatch.setattr("os.execve", lambda *arguments: pytest.fail("the command was started"))
    monkeypatch.setenv("FLIGHT_RECORDER_SPOOL", str(tmp_path / "spool"))


def wrapper(server, *command, **variables):
    spool = server.data.parent / "spool"
    return {
        "args": [BIN / "flight-recorder", "run", "--data", server.data, "--", *command],
        "env": clean_environment(
            FLIGHT_RECORDER_TOKEN=server.token, FLIGHT_RECORDER_SPOOL=spool, **variables
        ),
        "text": True,
    }


def test_facts_and_spans_arrive_and_arguments_input_and_exit_code_pass_through(guarded):
    command = wrapper(guarded, "python", "-c", AGENT, "--json", "a b", FLIGHT_RECORDER_INTENT_TIMEOUT=30)
    finished = subprocess.run(**command, input="typed", capture_output=True)

    assert (finished.returncode, finished.stdout, finished.stderr) == (7, "['--json', 'a b'] typed\n", "")
    lines = cli("export", "--format", "jsonl", "--data", guarded.data).stdout.splitlines()
    kinds = {record["kind"] for record in map(json.loads, lines) if record.get("principal") == "wrapped"}
    assert {"intent", "outcome", "span"} <= kinds


def test_signals_reach_the_command_and_a_collector_is_not_given_the_token(guarded):
    collector = f"http://127.0.0.1:{free_port()}"
    script = "echo $$ $OTEL_EXPORTER_OTLP_TRACES_HEADERS; read never"
    command = wrapper(guarded, "sh", "-c", script, OTEL_EXPORTER_OTLP_ENDPOINT=collector)
    with subprocess.Popen(**command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == f"{process.pid}\n"
        process.send_signal(signal.SIGPIPE)
        assert process.wait() == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("variables", "code", "message"),
    [
        ({"FLIGHT_RECORDER_TOKEN": ""}, 4, "needs a token"),
        ({"FLIGHT_RECORDER_TOKEN": "wrong"}, 4, "refuses this token"),
        ({"FLIGHT_RECORDER_CONFIG": "absent.toml"}, 2, "absent.toml"),
        ({"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "flight_recorder"}, 2, "would run unrecorded"),
        ({"OTEL_TRACES_EXPORTER": "misspelt"}, 2, "misspelt"),
    ],
)
def test_a_bad_setting_stops_it(guarded, monkeypatch, variables, code, message):
    for name, value in ({"FLIGHT_RECORDER_TOKEN": guarded.token} | variables).items():
        monkeypatch.setenv(name, value)
    result = cli("run", "--data", guarded.data, "--", sys.executable, "agent.py")
    assert result.code == code and message in result.stderr


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        (["no-such-program"], 2, "not on PATH"),
        ([sys.executable, "-uI", "agent.py"], 2, "-uI option"),
        ([sys.executable, "-W", "ignore", "-E", "agent.py"], 2, "-E option"),
        ([sys.executable, "agent.py", "-I"], 4, "flight-recorder serve"),
    ],
)
def test_a_command_that_cannot_be_recorded_is_not_started(data, command, code, message):
    result = cli("run", "--data", data, "--", *command)
    assert result.code == code and message in result.stderr


def test_a_script_whose_python_lacks_the_package_is_not_started(guarded, tmp_path, monkeypatch):
    monkeypatch.setenv("FLIGHT_RECORDER_TOKEN", guarded.token)
    venv.create(tmp_path / "bare")
    script = tmp_path / "agent"
    script.write_text(f"#!{tmp_path}/bare/bin/python\n")
    script.chmod(0o700)
    result = cli("run", "--data", guarded.data, "--", script)
    assert result.code == 2 and f"{tmp_path}/bare/bin/python -m pip install PATH" in result.stderr


@pytest.mark.parametrize(
    "text", [b"", b"print()\n", b"#!/bin/sh\r\n", b"\xef\xbb\xbf#!/bin/sh\n", "#!/bin/sh\n".encode("utf-16")]
)
def test_a_script_that_the_system_cannot_start_gets_a_clear_error(data, tmp_path, text):
    script = tmp_path / "agent"
    script.write_bytes(text)
    script.chmod(0o700)
    result = cli("run", "--data", data, "--", script)
    assert result.code == 2 and "must start with a #! line" in result.stderr


def test_the_url_must_be_a_recorder_that_answers(monkeypatch):
    class AnyPage(QuietHandler):
        def do_GET(self):
            self.answer(b"welcome", "text/html")

        do_POST = do_GET

    with closing(Loopback(AnyPage)) as site:
        monkeypatch.setenv("FLIGHT_RECORDER_URL", site.url)
        result = cli("run", "--", "true")
        assert result.code == 4 and "does not take facts" in result.stderr
    result = cli("run", "--", "true")
    assert result.code == 4 and f"{site.url} does not answer" in result.stderr
