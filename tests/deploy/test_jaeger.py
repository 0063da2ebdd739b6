"""How real agents' runs look in Jaeger v2, through the Collector and the recorder as deploy/ sets them up."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import cli
from tests.support.collector import collector, paths, search
from tests.support.destinations import SEAL_AT_ONCE
from tests.support.environment import BIN, ROOT, clean_environment, wait_for
from tests.support.hooked_sessions import HookedSession
from tests.support.scripted_providers import ScriptedProviders
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

DEPLOY = ROOT / "deploy"
AGENTS = Path(__file__).parent / "agents"
INSTRUMENTED = [BIN / "opentelemetry-instrument", "python"]
RELEASE = {
    "execute_tool read_file > read docs/plan.md",
    "execute_tool read_file > read later.md",
    "execute_tool search_wiki > retrieval search_wiki https://wiki.example.com/rollback",
    "policy_denial push_to_main",
    "execute_tool write_file > intent write_file notes.md",
    "execute_tool write_file > gate_request publish notes",
    "execute_tool write_file > gate_decision allow",
    "execute_tool write_file > outcome write_file notes.md",
    "read_manifest",
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, jaeger):
    """The Compose stack's recorder, and the variables that its agents are given."""
    folder, (urls, _) = tmp_path_factory.mktemp("stack"), jaeger
    config = (DEPLOY / "compose/recorder.toml").read_text().replace("grpc://jaeger:4317", urls["grpc"])
    make_tokens = ["sh", DEPLOY / "compose/make-tokens.sh", folder, "--data", folder / "data"]
    subprocess.run(make_tokens, env=clean_environment(), check=True)
    with Server(folder / "data", config=f"{config}{SEAL_AT_ONCE}idle_seconds = 1") as server:
        overrides = {
            "extensions": {
                "file_storage": {"directory": str(folder)},
                "bearertokenauth": {"filename": str(folder / "ingest")},
            },
            "exporters": {"otlp_http/flight_recorder": {"endpoint": server.url}},
        }
        with collector(DEPLOY / "compose/collector.yaml", overrides) as front:
            variables = {
                "FLIGHT_RECORDER_TOKEN": (folder / "ingest").read_text(),
                "OTEL_EXPORTER_OTLP_ENDPOINT": front.urls["grpc"].replace("grpc", "http"),
            }
            yield server, variables
            assert "deprecated" not in front.log.read_text().lower()


@pytest.fixture
def work(tmp_path):
    return make_work_tree(tmp_path / "work")


def run(stack, work, command, **variables):
    server, shared = stack
    subprocess.run(command, env=server.agent_environment(**shared | variables), cwd=work, check=True)


def shown(jaeger, service, root, expected):
    """Waits for one trace of one service, in which everything is under `root`. Returns its id and spans."""
    wanted, traces, seen = {f"{root} > {path}" for path in expected}, {}, []

    def is_whole():
        traces.update(search(jaeger[1], service=service))
        seen[:] = [path for spans in traces.values() for path in paths(spans)]
        return wanted <= set(seen) and all(path.split(" > ")[0] == root for path in seen)

    try:
        wait_for(is_whole)
    except AssertionError:
        pytest.fail("\n".join(["Jaeger shows:", *seen]))
    [(trace_id, spans)] = traces.items()
    assert {span.service for span in spans} == {service} and seen.count(root) == 1
    return trace_id, spans


def test_a_run_is_one_tree_of_one_service_and_the_dashboards_find_it(stack, jaeger, work):
    run(stack, work, [*INSTRUMENTED, AGENTS / "release-agent.py"])
    trace_id, spans = shown(jaeger, "release-agent", "invoke_workflow", RELEASE)
    steps = [span.name.split()[0] for span in spans if span.name.startswith(("intent", "gate", "outcome"))]
    assert steps == ["intent", "gate_request", "gate_decision", "outcome"]
    assert "private words" not in json.dumps(spans)

    dashboard = json.loads((DEPLOY / "grafana/dashboards/agents.json").read_text())
    [service] = [each["query"] for each in dashboard["templating"]["list"] if each["name"] == "service"]
    targets = [t for p in dashboard["panels"] if p["datasource"]["type"] == "jaeger" for t in p["targets"]]
    assert len(targets) == 4
    for target in targets:
        # Grafana turns its `key=value` into this JSON.
        tags = json.dumps(dict(pair.split("=") for pair in target.get("tags", "").split()))
        asked = {"service": target["service"].replace("$service", service), "tags": tags}
        assert list(search(jaeger[1], operation=target.get("operation", ""), **asked)) == [trace_id], target


def test_a_run_with_no_tracer_looks_the_same(stack, jaeger, work):
    run(stack, work, ["python", AGENTS / "release-agent.py"], OTEL_SERVICE_NAME="untraced")
    shown(jaeger, "untraced", "run agt_release", RELEASE)


def test_an_agent_with_no_framework_has_its_tools_under_its_run(stack, jaeger, work):
    calls = ("read_file", {"path": "docs/plan.md"}), ("write_file", {"path": "notes.md", "content": "x"})
    with ScriptedProviders() as providers:
        script = providers.script([calls[0]], [calls[1]], "done")
        run(stack, work, [*INSTRUMENTED, AGENTS / "loop.py", script.url])
    expected = {
        "execute_tool read_file > read docs/plan.md",
        "execute_tool write_file > outcome write_file notes.md",
        "read_manifest",
    }
    shown(jaeger, "loop", "run loop", expected)


def test_a_coding_agents_session_is_a_tree_over_its_turns(stack, jaeger, work, tmp_path):
    server, variables = stack
    (home := tmp_path / "home").mkdir()
    environment = {
        "HOME": str(home),
        "PATH": clean_environment()["PATH"],
        "FLIGHT_RECORDER_INTENT_TIMEOUT": "20",
    }
    install = [BIN / "flight-recorder", "hooks", "install", "claude-code", "--url", server.url]
    subprocess.run(install, env=environment, cwd=work, check=True)
    session = HookedSession(
        "claude-code", home, work, FLIGHT_RECORDER_TOKEN=variables["FLIGHT_RECORDER_TOKEN"]
    )
    notes = work / "notes.md"
    try:
        session.send("SessionStart", source="startup")
        session.call("Read", {"file_path": str(work / "docs/plan.md")})
        session.send("Stop")
        session.call("Write", {"file_path": str(notes), "content": "x"}, act=lambda: notes.write_text("x"))
        session.send("SessionEnd")
    finally:
        # The hooks' host leaves once its socket is gone.
        for socket in home.rglob("*.socket"):
            socket.unlink()
    expected = {
        "execute_tool Read > read docs/plan.md",
        "execute_tool Write > intent Write notes.md",
        "execute_tool Write > outcome Write notes.md",
        "read_manifest",
    }
    shown(jaeger, "claude-code", "run claude-code", expected)


def test_beside_a_collector_facts_join_the_spans_that_it_sent_itself(jaeger, work, tmp_path):
    urls, _ = jaeger
    config = (DEPLOY / "collector/recorder.toml").read_text().replace("grpc://tempo:4317", urls["grpc"])
    with Server(tmp_path / "data", config=config + SEAL_AT_ONCE) as server:
        token = cli("token", "create", "collector", "--role", "ingest", "--data", server.data).stdout.strip()
        theirs = {
            "exporters": {"otlp_http": {"endpoint": urls["http"]}},
            "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["otlp_http"]}}},
        }
        overrides = {
            "extensions": {"file_storage/flight_recorder": {"directory": str(tmp_path / "queue")}},
            "exporters": {"otlp_http/flight_recorder": {"endpoint": server.url}},
        }
        shipped = DEPLOY / "collector/flight-recorder.yaml"
        with collector(theirs, shipped, overrides, FLIGHT_RECORDER_TOKEN=token) as front:
            variables = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": front.urls["http"],
                "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
                "OTEL_SERVICE_NAME": "beside",
            }
            run((server, variables), work, [*INSTRUMENTED, AGENTS / "release-agent.py"])
            _, spans = shown(jaeger, "beside", "invoke_workflow", RELEASE)
    assert [span.name for span in spans].count("execute_tool write_file") == 1
