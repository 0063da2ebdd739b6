"""Serve, run an unmodified LangGraph agent, then ask what it read. Real processes throughout."""

import socket
import subprocess
from contextlib import closing

import pytest

from tests.support.cli import cli
from tests.support.frameworks import AGENTS, NO_PHONING_HOME, PLAN, python_command, sha256
from tests.support.scripted_model import ScriptedModel, script


@pytest.fixture
def model():
    with closing(ScriptedModel()) as started:
        yield started


def test_record_explain_verify_and_then_refuse_without_the_recorder(server, model, tmp_path):
    (tmp_path / "plan.md").write_text(PLAN)
    page, notes = f"{model.url}/page", tmp_path / "notes.md"
    prompt = script(
        ("read_file", {"path": "plan.md"}),
        ("fetch_page", {"url": page}),
        ("write_file", {"path": "notes.md", "content": "CANARY-content"}),
    )

    def run_agent(**variables):
        environment = server.agent_environment(MODEL_URL=model.url, **NO_PHONING_HOME, **variables)
        command = python_command("dev", AGENTS / "langgraph_agent.py", prompt)
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    def ask(*arguments):
        return cli(*arguments, "--data", server.data, "--json", cwd=tmp_path).json

    assert "flight_recorder" not in (AGENTS / "langgraph_agent.py").read_text()
    agent = run_agent()
    assert (agent.stdout, agent.stderr) == (f"{PLAN} | CANARY-page | written\n", "")

    [run] = ask("runs")["runs"]
    assert (run["principal"], run["on_behalf_of"], run["taint"]["external"]) == ("scribe", "usr_42", True)
    manifest = ask("manifest", run["run"])
    assert manifest["complete"]
    assert {entry["path"] for entry in manifest["entries"]} == {str(tmp_path / "plan.md"), page}
    [explained] = ask("explain", "notes.md")["runs"]
    assert explained["run"] == run["run"] and explained["manifest"]["entries"] == manifest["entries"]
    assert explained["writes"][0]["sha256"] == sha256(notes.read_bytes())
    assert ask("verify")["ok"]

    notes.unlink()
    # A stopped recorder's port could go to another test's recorder. This one stays ours, and refuses.
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        agent = run_agent(
            FLIGHT_RECORDER_URL=down, FLIGHT_RECORDER_INTENT_TIMEOUT=0.2, OTEL_TRACES_EXPORTER="none"
        )
    assert agent.returncode == 1 and not notes.exists()
    assert "IntentNotRecorded: write_file did not run" in agent.stderr and down in agent.stderr
