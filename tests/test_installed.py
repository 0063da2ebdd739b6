"""The package as users get it: installed outside the checkout, and used as the README says."""

import os
import re
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.environment import ROOT, clean_environment, free_port, wait_for

README = (ROOT / "README.md").read_text()
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


@pytest.fixture(params=["wheel", "git"])
def programs(request, tmp_path):
    """The `bin` of an environment with the installed package, which borrows only its dependencies."""
    if request.param == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    source = ROOT if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
    folder = tmp_path / "environment"
    venv.create(folder, symlinks=True)
    run(
        *PIP,
        "--python",
        folder / "bin" / "python",
        "install",
        *OFFLINE,
        "--no-compile",
        *tmp_path.glob("*.whl"),
    )
    # A plain path: the .pth files in it, and so the editable checkout, are not loaded.
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    wrapper = folder / "bin" / "opentelemetry-instrument"
    wrapper.write_text(
        f"#!{folder}/bin/python\nfrom opentelemetry.instrumentation.auto_instrumentation import run\nrun()\n"
    )
    wrapper.chmod(0o700)
    return folder / "bin"


def test_the_readme_works_as_written(programs, data, tmp_path):
    work, grpc, http = tmp_path / "work", f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    work.mkdir()
    data.mkdir()
    # The default ports may be the developer's own collector's.
    (data / "config.toml").write_text(f'grpc = "{grpc}"\nhttp = "{http}"')
    environment = clean_environment(
        PATH=f"{programs}{os.pathsep}{os.defpath}",
        FLIGHT_RECORDER_DATA=data,
        FLIGHT_RECORDER_URL=f"http://{http}",
        FLIGHT_RECORDER_SPOOL=tmp_path / "spool",
        FLIGHT_RECORDER_INTENT_TIMEOUT=30,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{grpc}",
    )
    options = {"cwd": work, "env": environment}
    _, serve, commands = blocks("sh")
    (work / "agent.py").write_text(*blocks("python"))
    where = "import flight_recorder as a, flight_recorder_processor as b; print(a.__file__, b.__file__)"
    assert str(ROOT) not in run("python", "-c", where, **options).stdout

    with subprocess.Popen(serve.split(), stdout=subprocess.DEVNULL, **options) as server:
        try:
            wait_for(lambda: (data / "server.json").exists() or server.poll(), "the recorder")
            finished = run("sh", "-e", "-c", commands, **options)
        finally:
            server.terminate()

    assert finished.stderr == ""
    assert (work / "notes.md").read_text() == "In short: Ship on Friday.\n"
    for expected in ('agt_notes for usr_42  "Sum up the plan"', "1 read before it", "reached 1 run", "OK: "):
        assert expected in finished.stdout
