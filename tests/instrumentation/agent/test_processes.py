"""Real agent processes against the real recorder."""

import json
import signal
import socket
import subprocess
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.certificates import make_identities
from tests.support.environment import BIN, free_port, wait_for
from tests.support.server import Server

NO_EXPORTERS = {f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")}


def kinds(records):
    return Counter(record["kind"] for record in records)


def test_the_whole_api_and_5000_files_reach_the_recorder(agents, work):
    (work / "many").mkdir()
    for number in range(5000):
        (work / "many" / str(number)).write_text(str(number))
    done = agents.run("whole_api.py")
    [run] = agents.ask("explain", "deployed.md")["runs"]
    assert (done.stdout, done.stderr) == (run["run"] + "\n", "")
    assert [run[key] for key in ("principal", "on_behalf_of", "lease")] == [
        "agt_release",
        "usr_42",
        "lse_a81f",
    ]
    assert (len(run["gates"]), len(run["denials"]), run["manifest"]["complete"]) == (1, 1, True)
    assert {entry["path"] for entry in run["manifest"]["entries"]} == {
        "docs/plan.md",
        *(f"many/{number}" for number in range(5000)),
    }
    assert kinds(agents.records(run["run"])).keys() >= {"lease_grant", "lease_revoke", "derivation", "forget"}
    asked = [(line["run"], line["query"]) for line in agents.ask("audit")["history"]]
    assert (run["run"], "an unanswered question") in asked


@pytest.mark.parametrize(
    ("ending", "status", "reads"),
    [("killed", "ok", {"docs/plan.md"}), ("killed in the tool", "unknown", {"docs/plan.md", "source.md"})],
)
def test_a_killed_agent_leaves_its_intent_and_every_earlier_read(agents, ending, status, reads):
    run_id = agents.run("story.py", ending, code=-signal.SIGKILL).stdout.split()[0]
    [run] = agents.ask("explain", "notes.md")["runs"]
    [write] = [write for write in run["writes"] if write["path"] == "notes.md"]
    assert (run["run"], write["status"], bool(write["intent"])) == (run_id, status, True)
    assert {entry["path"] for entry in run["manifest"]["entries"]} == reads
    assert agents.paths(run_id) - reads == ({"later.md"} if ending == "killed" else set())


def test_with_the_recorder_down_reads_work_and_the_write_does_not_happen(agents, work):
    url = f"http://127.0.0.1:{free_port()}"
    done = agents.run(
        "story.py",
        "ends",
        wrapped=True,
        FLIGHT_RECORDER_URL=url,
        FLIGHT_RECORDER_INTENT_TIMEOUT=0.2,
        **NO_EXPORTERS,
    )
    run, refusal, later = done.stdout.splitlines()
    assert later == "read after the write" and not (work / "notes.md").exists()
    for needed in (url, "flight-recorder serve", "FLIGHT_RECORDER_URL", "INTENT=spool", "INTENT=off"):
        assert needed in refusal
    assert url in agents.run("flush", code=4, FLIGHT_RECORDER_URL=url).stderr
    agents.run("flush")
    assert agents.paths(run) == {"docs/plan.md", "later.md"}
    assert agents.ask("explain", "notes.md")["runs"] == []


def test_facts_go_over_https_only_to_a_trusted_recorder(agents, work, tmp_path):
    authority, identity, client = make_identities(tmp_path, "recorder", "agent")
    config = f'[tls]\ncert = "{identity.cert}"\nkey = "{identity.key}"\nclient_ca = "{authority}"'
    mutual = {
        "OTEL_EXPORTER_OTLP_CERTIFICATE": authority,
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": client.cert,
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": client.key,
    }
    with Server(tmp_path / "data", config=config) as agents.server:
        assert "certificate is not trusted" in agents.run("story.py", "ends").stdout
        assert not (work / "notes.md").exists()
        run = agents.run("story.py", "ends", **mutual).stdout.split()[0]
        assert [found["run"] for found in agents.ask("explain", "notes.md")["runs"]] == [run]


def test_a_bad_configuration_still_patches_and_refuses(agents, work):
    done = agents.run("story.py", "ends", wrapped=True, FLIGHT_RECORDER_INTENT="of", **NO_EXPORTERS)
    assert "FLIGHT_RECORDER_INTENT must be" in done.stderr and "misconfigured" in done.stdout
    assert not (work / "notes.md").exists()


@pytest.mark.parametrize("mode", ["spool", "off"])
def test_a_hanging_recorder_stops_nothing_and_a_later_process_replays_once(agents, work, mode):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {"FLIGHT_RECORDER_URL": url, "FLIGHT_RECORDER_INTENT_TIMEOUT": 0.3}
        settings |= {"FLIGHT_RECORDER_INTENT": mode, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        done = agents.run("story.py", "ends", wrapped=mode == "off", **settings)
    run = done.stdout.split()[0]
    assert "DEADLINE_EXCEEDED" not in done.stderr, "exit waited out the span exporter's timeout"
    assert run in (work / "notes.md").read_text()
    for path in list(agents.spool.iterdir()):
        assert b"CANARY" not in path.read_bytes()
        path.with_stem(f"{path.stem}-again").write_bytes(path.read_bytes())
    agents.run("story.py", "ends")
    facts = [record for record in agents.records(run) if record["kind"] != "manifest"]
    assert [kinds(facts)[kind] for kind in ("run_start", "intent", "outcome", "run_end")] == [1, 1, 1, 1]
    assert [fact["kind"] for fact in facts if fact.get("spooled")] == (["intent"] if mode == "spool" else [])
    assert agents.ask("manifest", run)["complete"] and not list(agents.spool.iterdir())


def test_child_processes_record_everything_once(agents):
    run, other = agents.run("children.py").stdout.split()
    names = ["fork", "process", "spawn", "executor", "subprocess", "pool"]
    assert agents.paths(run) == {"docs/plan.md", *(f"{name}.in" for name in names)}
    assert agents.paths(other) == {"other.in", "last.in"}
    records = agents.records(run)
    announced = [record for record in records if record["kind"] == "outcome" and "intent" in record]
    assert kinds(records)["intent"] == len(announced) == 6
    assert sorted(record["writes"][0]["path"] for record in announced) == sorted(
        f"{name}.out" for name in names
    )
    # The one child that the run started as a program could have read anything outside the work tree.
    assert "outside" in [gap["scope"] for gap in agents.ask("manifest", run)["gaps"]]


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn --preload --workers 2 --threads 4 --no-control-socket --bind fd://{} web:wsgi",
        "uvicorn --workers 2 --lifespan off --fd {} web:asgi",
    ],
)
def test_web_workers_record_everything(agents, work, command):
    users = [f"usr_{number}" for number in range(12)]

    def request(user):
        shared_trace = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
        with urllib.request.urlopen(
            urllib.request.Request(f"{url}/{user}", headers=shared_trace)
        ) as response:
            return response.read().decode().split()[0]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        words = [BIN / "opentelemetry-instrument", *command.format(listener.fileno()).split()]
        # On a busy machine, uvicorn would take a worker that is still starting for dead.
        environment = agents.environment(**NO_EXPORTERS, UVICORN_TIMEOUT_WORKER_HEALTHCHECK=100)
        service = subprocess.Popen(words, cwd=work, env=environment, pass_fds=[listener.fileno()])
    try:
        with ThreadPoolExecutor(6) as pool:
            runs = list(pool.map(request, users))
    finally:
        service.terminate()
        service.wait(100)
    wait_for(lambda: all(agents.ask("manifest", run)["complete"] for run in runs), "every run to end")
    owners = {run["run"]: run["on_behalf_of"] for run in agents.ask("runs", "--limit", 100)["runs"]}
    assert [(owners[run], agents.paths(run)) for run in runs] == [(user, {f"{user}.in"}) for user in users]


@pytest.mark.parametrize("provider", ["off", "foreign"])
def test_facts_are_whole_without_spans(agents, provider):
    done = agents.run("spans.py", provider)
    printed = json.loads(done.stdout)
    [run] = agents.ask("explain", "notes.md")["runs"]
    assert (printed["spans"], done.stderr, run["run"]) == ([], "", printed["run"])
    assert [entry["path"] for entry in run["manifest"]["entries"]] == ["docs/plan.md"]


def test_spans_end_once_carry_the_run_and_leave_others_data_alone(agents):
    done = agents.run("spans.py", "on")
    printed = json.loads(done.stdout)
    spans = {span["name"]: span["attributes"] for span in printed["spans"]}
    tools = {"read_file": 1, "write_file": 1, "read_stream": 2, "publish_slowly": 1, "get_failure": 1}
    expected = {"chat": 1, "invoke_workflow": 1} | {f"execute_tool {name}": n for name, n in tools.items()}
    assert Counter(span["name"] for span in printed["spans"]) == expected
    assert {values["flight_recorder.run"] for values in spans.values()} == {printed["run"]}
    assert spans["chat"]["gen_ai.input.messages"] == "their prompt"
    assert spans["execute_tool read_file"]["flight_recorder.effect"] == "read"
    assert spans["execute_tool publish_slowly"]["error.type"] == "CancelledError"
    manifest = agents.ask("manifest", spans["execute_tool write_file"]["flight_recorder.read_manifest"])
    assert [entry["path"] for entry in manifest["entries"]] == ["docs/plan.md"]
    assert "CANARY" not in done.stdout and done.stderr == ""
