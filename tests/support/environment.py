"""What the tests need from the machine, and what they do without it."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
# Where .ci/install puts services and framework environments, a folder each.
TOOLS = Path(os.environ.get("TEST_TOOLS", ROOT / ".tools"))


def missing(reason):
    """Skips the test, but fails it in CI, where everything is installed."""
    message = f"{reason}; .ci/install installs it"
    pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)


def require_program(name):
    folders = [*map(str, sorted(TOOLS.glob("*/bin"))), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"{name} is not installed")


def require_tool(relative_path):
    """A file or folder under TOOLS."""
    path = TOOLS / relative_path
    return path if path.exists() else missing(f"{relative_path} is not installed")


def shared_data(relative_path):
    """Third-party test data, which is kept outside the repository."""
    path = Path(os.environ.get("TEST_DATA", ROOT.parent / "shared")) / relative_path
    return path if path.exists() else pytest.skip(f"the test data {relative_path} is absent")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clean_environment(**variables):
    """For a child process: the tests' own programs first, and none of the developer's settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "FLIGHT_RECORDER_"))
    }
    inherited["PATH"] = f"{BIN}{os.pathsep}{inherited['PATH']}"
    return inherited | {name: str(value) for name, value in variables.items()}


def wait_for(condition, what="the condition", seconds=60):
    """Returns the first true value. The limit only stops a hang; it is not a measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
