"""A trace of a model's spans alone shows that tools ran, and none of what they read."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.cli import cli
from tests.support.environment import shared_data

MODEL_SPANS = {
    "google-adk": "generate_content",
    "openinference-langchain": "ChatOpenAI",
    "openllmetry-langchain": "ChatOpenAI",
    "otel-genai-langchain-events": "chat",
    "pydantic-ai": "chat",
    "strands": "chat",
    "vercel-ai-6": "ai.generateText.doGenerate",
}


@pytest.mark.parametrize("name", MODEL_SPANS)
def test_such_a_trace_is_listed_as_unknown(data, tmp_path, name):
    request = ExportTraceServiceRequest.FromString(shared_data(f"corpus/{name}.pb").read_bytes())
    for scope in (scope for resource in request.resource_spans for scope in resource.scope_spans):
        kept = [span for span in scope.spans if span.name.startswith(MODEL_SPANS[name])]
        del scope.spans[:]
        scope.spans.extend(kept)
    (tmp_path / "spans.pb").write_bytes(request.SerializeToString())
    cli("import", tmp_path / "spans.pb", "--data", data)

    answer = cli("impact", "https://example.com/post", "--data", data, "--json")
    assert answer.code == 5 and len({unknown["run"] for unknown in answer.json["unknown"]}) == 1
