"""Real emitters' spans for one scenario, through the commands that a user would run."""

import json
import random
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.cli import cli
from tests.support.environment import shared_data, wait_for
from tests.support.otlp import records_in
from tests.support.server import Server

TRACES = [
    "google-adk",
    "mcp-native",
    "openinference-langchain",
    "openinference-llama-index",
    "openinference-openai-agents",
    "openinference-smolagents",
    "openllmetry-langchain",
    "otel-genai-langchain",
    "otel-genai-langchain-events",
    "otel-genai-llama-index",
    "otel-genai-openai-agents",
    "otel-genai-smolagents",
    "pydantic-ai",
    "strands",
    "vercel-ai-6",
]


def one_span_each(name):
    whole = ExportTraceServiceRequest.FromString(shared_data(f"corpus/{name}.pb").read_bytes())
    return [
        ExportTraceServiceRequest(
            resource_spans=[
                {"resource": resource.resource, "scope_spans": [{"scope": scope.scope, "spans": [span]}]}
            ]
        )
        for resource in whole.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def arranged(name, arrangement):
    """The content of each file to import, in turn."""
    if arrangement == "as it is":
        return [shared_data(f"corpus/{name}.pb").read_bytes()]
    requests = one_span_each(name)
    random.Random(name).shuffle(requests)
    if arrangement == "no root":
        requests = [one for one in requests if one.resource_spans[0].scope_spans[0].spans[0].parent_span_id]
    bodies = [one.SerializeToString() for one in requests]
    return bodies * 2 if arrangement == "one at a time, twice" else [b"".join(bodies)]


@pytest.mark.parametrize("arrangement", ["as it is", "one at a time, twice", "no root"])
@pytest.mark.parametrize("name", TRACES)
def test_the_scenario_is_recovered(data, tmp_path, name, arrangement):
    facts = json.loads(shared_data("corpus/index.json").read_text())[f"{name}.pb"]
    if arrangement == "no root" and facts["count"] == 1:
        pytest.skip("the root is the only span")
    files = []
    for number, body in enumerate(arranged(name, arrangement)):
        files.append(tmp_path / f"{number}.pb")
        files[-1].write_bytes(body)
    report = cli("import", *files, "--data", data, "--json").json
    assert report["rejected"] == 0 and (report["accepted"] == facts["count"] or arrangement == "no root")

    # One emitter puts the making of the agent in a trace of its own.
    [(trace_id, _)] = Counter(record.trace_id for record in records_in(data)).most_common(1)
    run = f"run_{trace_id.hex()}"
    manifest = cli("manifest", run, "--data", data, "--json").json
    assert manifest["complete"] == facts["has_arguments"]
    if not facts["has_arguments"]:
        return
    paths = {entry["path"] for entry in manifest["entries"]}
    assert paths >= {"docs/plan.md", "https://example.com/post?token=REDACTED"} and "notes.md" not in paths
    [writer] = cli("explain", "notes.md", "--data", data, "--json").json["runs"]
    assert writer["run"] == run and [write["path"] for write in writer["writes"]] == ["notes.md"]
    audit = cli("audit", "--data", data, "--json").json
    assert [(spot["query"], spot["count"]) for spot in audit["blind_spots"]] == [("rollback procedure", 2)]
    assert len(audit["history"]) == 2 + facts["tool_spans"].count("retrieve_docs")


def test_no_canary_is_stored_exported_forwarded_or_logged(tmp_path):
    corpus = sorted(shared_data("corpus").glob("*.pb"))
    with (
        Server(tmp_path / "backend") as backend,
        Server(tmp_path / "data", "--forward", backend.url) as server,
    ):
        count = cli("import", *corpus, "--data", server.data, "--json").json["accepted"]
        assert count == sum(
            facts["count"] for facts in json.loads(shared_data("corpus/index.json").read_text()).values()
        )
        wait_for(lambda: len(records_in(backend.data)) >= count, "spans and logs to be forwarded")
    exported = cli("export", "--format", "jsonl", "--data", server.data).stdout
    stored = b"".join(record.SerializeToString() for record in records_in(server.data))
    on_disk = b"".join(file.read_bytes() for file in server.data.rglob("*") if file.is_file())
    assert exported and b"CANARY" not in stored + on_disk + (exported + server.output).encode()
