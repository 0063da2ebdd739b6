"""The package as users get it: installed outside the checkout, and used as the README says."""

import os
import re
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.environment import ROOT, wait_for
from tests.support.manual import Terminal, code_of

AGENT = """
from pathlib import Path

import flight_recorder as fr


@fr.tool
def write_notes() -> None:
    Path("notes.md").write_text(f"In short: {Path('plan.md').read_text()}")


with fr.run(principal="agt_notes", on_behalf_of="usr_42", purpose="Sum up the plan"):
    write_notes()
"""
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished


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
    return folder / "bin"


def follow_readme(programs, home):
    work, data = home / "work", home / "data"
    work.mkdir()
    data.mkdir()
    (work / "agent.py").write_text(AGENT)
    (work / "plan.md").write_text("Ship on Friday.\n")
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.com\n")
    # The default ports may be the developer's own collector's.
    (data / "config.toml").write_text('grpc = "127.0.0.1:0"\nhttp = "127.0.0.1:0"')
    environment = {
        "HOME": home,
        "PATH": f"{programs}{os.pathsep}{os.defpath}",
        "FLIGHT_RECORDER_DATA": data,
        "FLIGHT_RECORDER_INTENT_TIMEOUT": "30",
    }
    start, questions = code_of("README.md", "sh")
    _, serve = start.splitlines()
    run_agent, install_hooks = re.findall(r"\| `(flight-recorder .*)` \|", (ROOT / "README.md").read_text())

    with Terminal(work, environment) as terminal:

        def output_of(commands):
            printed, succeeded = terminal.type(commands)
            assert succeeded, printed
            return printed

        where = "import flight_recorder as a, flight_recorder_processor as b; print(a.__file__, b.__file__)"
        assert output_of(f"python -c '{where}'").count(str(programs.parent)) == 2
        output_of(f"git init -q -b main; git add .; git commit -qm Plan; {serve} >../serve.log 2>&1 &")
        wait_for((data / "server.json").exists, "the recorder")
        assert output_of(run_agent) == ""
        output_of(install_hooks)
        output_of("git switch -qc notes; git add .; git commit -qm Notes")
        answers = output_of(questions)

    assert "flight_recorder_client.hooks" in (home / ".claude/settings.json").read_text()
    for expected in ('agt_notes for usr_42  "Sum up the plan"', "reached 1 run", "PASSED: ", "OK: "):
        assert expected in answers


def test_the_readme_works_as_written(programs, tmp_path):
    follow_readme(programs, tmp_path)
