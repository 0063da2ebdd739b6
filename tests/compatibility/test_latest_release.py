"""Beside the latest release: what was public still is, and each agent works with each recorder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.compatibility.saved_hooks import install_saved_hooks
from tests.compatibility.surface import REQUIRES
from tests.support.cli import cli
from tests.support.environment import clean_environment, free_port
from tests.support.release import RELEASE, Release
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer
from tests.support.work_tree import PLAN, git, make_work_tree, sha256_of

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


def python(*arguments, env, cwd=None):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def paths(manifest):
    return {entry["path"]: entry["sha256"] for entry in manifest["entries"]}


def test_all_that_was_public_still_is(release):
    then, now = (
        set(python(HERE / "surface.py", env=clean_environment(**variables)).stdout.splitlines())
        for variables in (release.environment, {})
    )

    assert "flight-recorder blame" in now - then, "the release was not imported"
    assert sorted(line for line in then - now if REQUIRES not in line) == []
    assert sorted(line for line in now - then if REQUIRES in line and line.split(REQUIRES)[0] in then) == []


def test_its_agent_and_git_hooks_get_right_answers_from_this_recorder(release, server, tmp_path):
    work = make_work_tree(tmp_path / "work")
    (work / "plan.md").write_text(PLAN)
    # The hooks' -I would hide the release.
    old_python = tmp_path / "python"
    old_python.write_text(
        f'#!/bin/sh\nshift\nPYTHONPATH="{release.environment["PYTHONPATH"]}" exec "{sys.executable}" "$@"\n'
    )
    old_python.chmod(0o755)
    install_saved_hooks(HERE / f"hooks-{RELEASE}", work, old_python)
    online = server.agent_environment(FLIGHT_RECORDER_TOKEN=ADMIN_TOKEN, **release.environment)
    offline = online | {
        "FLIGHT_RECORDER_URL": f"http://127.0.0.1:{free_port()}",
        "FLIGHT_RECORDER_INTENT": "spool",
    }

    imported = python(HERE / "committing_story.py", "old", env=online, cwd=work).stdout
    python(HERE / "story.py", "spooled", env=offline, cwd=work)
    python("-m", "flight_recorder", "flush", env=online)

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=work).json

    assert imported.startswith(tuple(release.environment["PYTHONPATH"].split(os.pathsep)))
    commit, spooled = ask("explain", "HEAD"), ask("explain", "spooled.md")
    [run] = commit["runs"]
    assert (run["run"], run["evidence"], run["verified"]) == ("run_old", "commit", True)
    assert paths(run["manifest"])["docs/plan.md"] == sha256_of(PLAN) and "later.md" not in paths(
        run["manifest"]
    )
    assert [(write["path"], bool(write["intent"])) for write in run["writes"]] == [("notes.md", True)]
    [reader] = ask("impact", "docs/plan.md")["runs"]
    assert (reader["run"], reader["commits"]) == ("run_old", [git(work, "rev-parse", "HEAD")])
    [run] = spooled["runs"]
    assert run["run"] == "run_spooled" and run["taint"]["external"] and "spooled" in run["flags"]
    assert paths(run["manifest"])["plan.md"] == sha256_of(PLAN) and run["manifest"]["complete"]
    events = httpx.get(f"{server.url}/events", headers=bearer(ADMIN_TOKEN)).json()["events"]
    assert [event["summary"] for event in events] == ["spooled is done"]
    assert ask("verify")["problems"] == []


def test_this_agent_gets_receipts_from_its_recorder_and_keeps_its_gaps(release, data, tmp_path):
    work = make_work_tree(tmp_path / "work")
    (work / "plan.md").write_text(PLAN)
    assert cli("git", "install", "--repo", work).code == 0

    def ask_release(*arguments):
        command = ["-m", "flight_recorder_processor", *arguments, "--data", data, "--json"]
        return json.loads(python(*command, env=clean_environment(**release.environment), cwd=work).stdout)

    with Server(data, release=release) as server:
        environment = server.agent_environment(FLIGHT_RECORDER_TOKEN=ADMIN_TOKEN)
        for story in ("committing_story.py", "story.py", "incident_story.py"):
            assert python(HERE / story, story.removesuffix(".py"), env=environment, cwd=work).stderr == ""
        metrics = httpx.get(f"{server.url}/metrics", headers=bearer(ADMIN_TOKEN)).text

    assert "flight_recorder_ingest_refused_total{" not in metrics
    assert not list(tmp_path.glob("spool/*.facts"))
    [run] = ask_release("explain", "HEAD")["runs"]
    assert (run["run"], run["verified"]) == ("run_committing_story", True)
    assert paths(run["manifest"])["docs/plan.md"] == sha256_of(PLAN)
    # It drops a gap's scope, which leaves a gap that could hide anything.
    assert not ask_release("manifest", "run_incident_story")["complete"]
    assert cli("verify", "--data", data, "--json").json["problems"] == []
