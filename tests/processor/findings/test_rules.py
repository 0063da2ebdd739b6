"""Which runs the rules pick out."""

import subprocess
import sys
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.findings import RUN_RULES
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_proto import record_pb2 as pb
from tests.support.histories import PAGE, access
from tests.support.responses import Incident
from tests.support.work_tree import git
from tests.support.workshop import open_workshop

SECRET = {"sensitivity": pb.SENSITIVITY_SECRET}


@fr.tool
def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60).stdout


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def deploy(service):
    return f"Deployed {service} with a key of {len(Path('.env').read_text())} characters."


def test_only_a_secret_that_the_model_asked_for_or_saw_raises_a_finding(data, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    git(".", "init", "-q")
    git(".", "init", "-q", "--bare", tmp_path / "remote")
    Path(".env").write_text("API_KEY=not-a-real-key-0123456789\n")
    Path(".gitignore").write_text(".env\n")
    Path("test_app.py").write_text("def test_retry():\n    assert open('.env').read()\n")
    git(".", "add", "-A")
    git(".", "commit", "-qm", "Start")
    pytest_command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q -p no:cacheprovider"
    work_of = {
        "ordinary": [(shell, "grep -rn retry ."), (shell, pytest_command), (deploy, "site")],
        "asked": [(read_file, ".env")],
        "saw": [(shell, "grep -rh API_KEY .")],
        "passed_on": [(shell, "base64 < ./.env > ../encoded")],
    }
    with open_workshop(data) as shop:
        for run, calls in work_of.items():
            with fr.run(id=run):
                fr.read("https://docs.example/retries")
                for tool, argument in [*calls, (shell, f"git push -q {tmp_path / 'remote'} HEAD")]:
                    tool(argument)
        shop.deliver()
        incident = Incident(shop.recorder)
        assert ".env" in [entry.path for entry in incident.manifest("ordinary").entries]
        found = {each.run: (each.rule, each.sources, each.secret) for each in incident.findings()}
    exposure = "secret_exposure", ["https://docs.example/retries"], ".env"
    assert found == dict.fromkeys(["asked", "saw", "passed_on"], exposure)


@pytest.mark.parametrize(
    ("outside", "secret", "is_found"),
    [
        (access(PAGE), "keys/server.pem", True),
        (access(PAGE), "certs/privkey.pem", True),
        (access(PAGE), "tls/fullchain.pem", False),
        (access(PAGE), "/etc/ssl/certs/ISRG_Root_X1.pem", False),
        (access("mcp://tracker", external=True, describes_tools=True), ".env", False),
        (access("tcp://example.com:443", external=True), ".env", False),
        (access("context://assistant", external=True), ".env", False),
        (access("context://user", external=True), ".env", True),
    ],
)
def test_secret_exposure_needs_real_content_a_real_secret_and_then_an_act(
    incident, outside, secret, is_found
):
    with incident.run("agent") as run:
        run.act("before")
        run.fact(pb.KIND_READS, reads=[outside, access(secret, shown=True, **SECRET)])
        assert incident.findings() == []
        run.act("send_email")
    assert [finding.action for finding in incident.findings()] == ["send_email"] * is_found


def test_a_file_event_alone_flags_a_run_and_raises_nothing(incident):
    incident.suspect("notes.md")
    run = incident.run("builder")
    run.read("notes.md", "some poisoned notes", origin=pb.ORIGIN_INFERRED)
    run.act("shell")
    assert (incident.flagged(), incident.findings()) == ({"builder"}, [])
    run.read("notes.md", "some poisoned notes", origin=pb.ORIGIN_INFERRED, shown=True)
    assert incident.states() == {"builder": "open"}


def test_each_other_rule_raises_once_and_a_review_closes_it(data):
    with open_recorder(load_config(data=data, findings={"rules": RUN_RULES})) as recorder:
        incident = Incident(recorder)
        good = incident.run("good")
        good.fact(pb.KIND_GATE_DECISION, decision=pb.Decision(gate="g", effect="allow"))
        good.write("good.py", "written with an approval")
        good.read(PAGE)
        with incident.run("bad") as run:
            run.read(PAGE)
            run.read("plan.md", sensitivity=pb.SENSITIVITY_PRIVATE)
            run.gap()
            for path in ("a.py", "b.py"):
                run.fact(pb.KIND_OUTCOME, no_intent=True, writes=[access(path, path * 20)])
                incident.summarise()
        found = sorted((each.run, each.rule) for each in incident.findings())
        assert found == [("bad", rule) for rule in sorted(set(RUN_RULES) - {"suspect", "secret_exposure"})]
        incident.review("bad")
        assert incident.findings() == []
    with pytest.raises(BadInput, match="'unverified_trailer' is not a rule for runs"):
        load_config(data=data, findings={"rules": ["unverified_trailer"]})
