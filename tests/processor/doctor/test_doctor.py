import os

import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.cli import cli
from tests.support.environment import free_port


@pytest.fixture
def python(tmp_path):
    """Stands in for the agents' Python, whose frameworks take seconds to import."""
    program = tmp_path / "python"
    program.write_text('#!/bin/sh\necho \'{"frameworks": [], "problems": []}\'\n')
    program.chmod(0o700)
    return program


def doctor(data, *flags):
    result = cli("doctor", "--data", data, "--json", *flags)
    checks = result.json["checks"]
    problems = {check["name"]: check["detail"] for check in checks if check["level"] == "problem"}
    assert (result.code, result.json["ok"]) == ((2, False) if problems else (0, True))
    return problems, {check["name"]: check["level"] for check in checks}


def test_a_running_recorder_has_no_problem_but_lacks_an_anchor(server, data):
    problems, levels = doctor(data)

    assert problems == {}
    assert [levels[name] for name in ("recorder", "health", "log", "anchors")] == [
        "ok",
        "ok",
        "ok",
        "warning",
    ]


@pytest.mark.parametrize(
    ("harm", "name", "words"),
    [
        (lambda data: (data / "signing.key").unlink(), "log", "signing.key is missing"),
        (lambda data: (data / "signing.key").chmod(0o644), "data folder", "Other users can open"),
        (lambda data: (data / "digest.key").write_text("00" * 32), "digest key", "was written with"),
        (lambda data: (data / "records.db").unlink(), "store", "There is no log"),
    ],
)
def test_a_fault_in_the_data_folder_is_named(data, python, harm, name, words):
    with open_recorder(load_config(data=data, grpc="127.0.0.1:0", http="127.0.0.1:0")):
        (data / "config.toml").write_text('grpc = "127.0.0.1:0"\nhttp = "127.0.0.1:0"')
    harm(data)

    problems, _ = doctor(data, "--python", python)

    assert list(problems) == [name] and words in problems[name]


def test_on_an_agents_machine_it_checks_the_url_the_settings_and_the_hook_points(data, tmp_path, monkeypatch):
    (tmp_path / "smolagents").mkdir()
    (tmp_path / "smolagents" / "__init__.py").touch()
    (tmp_path / "smolagents-0.1.dist-info").mkdir()
    (tmp_path / "smolagents-0.1.dist-info" / "METADATA").write_text("Name: smolagents\nVersion: 0.1\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FLIGHT_RECORDER_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("FLIGHT_RECORDER_INTENT", "sometimes")

    problems, _ = doctor(data)

    assert "does not answer" in problems["health"]
    assert "FLIGHT_RECORDER_INTENT" in problems["agent settings"]
    assert any("0.1" in name and "not recorded" in detail for name, detail in problems.items())
    assert not data.exists()


def test_its_own_time_out_is_reported_as_such(data, python, monkeypatch):
    python.write_text("#!/bin/sh\nexec sleep 600\n")
    monkeypatch.setattr("flight_recorder_processor.doctor.diagnosis._PROBE_SECONDS", 0.1)

    problems, _ = doctor(data, "--python", python)

    assert "was stopped after 0.1 seconds" in problems["agent side"]
