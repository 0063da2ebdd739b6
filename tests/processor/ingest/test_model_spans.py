"""Where only a model's spans are sent, its tool calls are taken from its messages."""

import json
import random

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import trace_run_name
from flight_recorder_processor.provenance.runs.mentions import counted_mentions, is_mention
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_OUTCOME, KIND_READS, Record
from flight_recorder_proto.vocabulary.gap_scopes import CALLS_IN_MESSAGES
from tests.support.cli import cli
from tests.support.environment import shared_data
from tests.support.otlp import LOCAL_SENDER, ingest, key_values, log, request, span, stored_in, tool_span

MODEL_SPANS = {
    "google-adk": "generate_content",
    "openinference-langchain": "ChatOpenAI",
    "openinference-llama-index": "MockFunctionCallingLLM.chat",
    "openinference-openai-agents": "generation",
    "openinference-smolagents": "OpenAIModel.generate",
    "openllmetry-langchain": "ChatOpenAI",
    "otel-genai-langchain": "chat",
    "otel-genai-langchain-events": "chat",
    "otel-genai-openai-agents": "chat",
    "pydantic-ai": "chat",
    "strands": "chat",
    "vercel-ai-6": "ai.generateText.doGenerate",
}
TRACE = b"\x07" * 16
URL = "https://example.com/poison"
FETCH, WRITE = {"url": URL}, {"path": "notes.md", "content": "CANARY notes"}


def run_in(recorder, trace=TRACE):
    return RunCatalog(Snapshot(recorder.store)).only_run(trace_run_name(trace), None)


def summary(run):
    reads = [read.access.path for read in run.reads]
    return (
        reads,
        [(each.access.path, each.change.status) for each in run.writes],
        [gap.detail for gap in run.gaps],
    )


def model_spans_of(name):
    whole = ExportTraceServiceRequest.FromString(shared_data(f"corpus/{name}.pb").read_bytes())
    spans = (
        each for resource in whole.resource_spans for scope in resource.scope_spans for each in scope.spans
    )
    return [each for each in spans if each.name.startswith(MODEL_SPANS[name])]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", MODEL_SPANS)
def test_real_emitters_messages_give_each_call_once(recorder, name, shuffled):
    spans = model_spans_of(name)
    if shuffled:  # and with a restart after each
        for each in random.Random(name).sample(spans, len(spans)):
            Intake(recorder).accept_otlp("traces", LOCAL_SENDER, request(each).SerializeToString())
    else:
        ingest(recorder, *spans)
    if name.endswith("-events"):
        ingest(
            recorder, ExportLogsServiceRequest.FromString(shared_data(f"corpus/{name}.logs.pb").read_bytes())
        )

    run = run_in(recorder, spans[0].trace_id)
    reads, writes, gaps = summary(run)
    assert (
        reads.count("docs/plan.md") == sum(read.startswith("https://example.com/post") for read in reads) == 1
    )
    assert writes == [("notes.md", "ok")]
    assert [report.stored.record.call.tool for report in run.reports].count("search") == 2
    # smolagents shows the model an error without the call that raised it.
    assert (CALLS_IN_MESSAGES in gaps) == ("smolagents" in name)
    assert set(gaps) <= {"search", "retrieve_docs", CALLS_IN_MESSAGES}
    assert not any(b"CANARY" in stored.raw for stored in stored_in(recorder.store))


def genai(sent, reply=(), **fields):
    messages = {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps(reply)}
    return span("chat", {"gen_ai.operation.name": "chat"} | messages, **{"trace_id": TRACE} | fields)


def asks(tool, arguments, call_id="a"):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def answers(result, call_id="a"):
    return {"role": "tool", "tool_call_id": call_id, "content": result}


def langchain(kind, **fields):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain"],
        "kwargs": {"type": kind, "content": ""} | fields,
    }


TASK = {"role": "user", "content": "CANARY task"}
FETCHED = [TASK, asks("fetch_url", FETCH), answers("CANARY page")]
# Each is a request that follows a fetch, and a reply that asks for a write.
FORMATS = {
    "openai chat": ({"messages": FETCHED}, {"choices": [{"message": asks("write_file", WRITE, "b")}]}),
    "openai responses": (
        {
            "input": [
                {
                    "type": "function_call",
                    "call_id": "a",
                    "name": "fetch_url",
                    "arguments": json.dumps(FETCH),
                },
                {"type": "function_call_output", "call_id": "a", "output": "page"},
            ]
        },
        {
            "output": [
                {
                    "type": "function_call",
                    "call_id": "b",
                    "name": "write_file",
                    "arguments": json.dumps(WRITE),
                }
            ]
        },
    ),
    "anthropic": (
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "fetch_url", "input": FETCH}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "page"}]},
        ],
        {
            "type": "message",
            "content": [{"type": "tool_use", "id": "b", "name": "write_file", "input": WRITE}],
        },
    ),
    "gemini": (
        {
            "contents": [
                {"role": "model", "parts": [{"function_call": {"name": "fetch_url", "args": FETCH}}]},
                {
                    "role": "user",
                    "parts": [{"function_response": {"name": "fetch_url", "response": {"result": "p"}}}],
                },
            ]
        },
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "write_file", "args": WRITE}}]}}]},
    ),
    "langchain": (
        {
            "messages": [
                [
                    langchain("ai", tool_calls=[{"id": "a", "name": "fetch_url", "args": FETCH}]),
                    langchain("tool", tool_call_id="a", content="page"),
                ]
            ]
        },
        {
            "generations": [
                [{"message": langchain("ai", tool_calls=[{"id": "b", "name": "write_file", "args": WRITE}])}]
            ]
        },
    ),
}
DIALECTS = {
    "langsmith": ({"langsmith.span.kind": "llm"}, "gen_ai.prompt", "gen_ai.completion"),
    "langfuse": (
        {"langfuse.observation.type": "generation"},
        "langfuse.observation.input",
        "langfuse.observation.output",
    ),
    "mlflow": ({"mlflow.spanType": '"CHAT_MODEL"'}, "mlflow.spanInputs", "mlflow.spanOutputs"),
    "logfire": ({}, "request_data", "response_data"),
    "adk": ({"gen_ai.request.model": "m"}, "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
}
FETCHED_THEN_ASKED = [URL], [("notes.md", "unknown")], []


def test_a_providers_format_is_read_in_every_dialect(recorder):
    for kind, request_key, reply_key in DIALECTS.values():
        for name, (sent, reply) in FORMATS.items():
            model = span("model", kind | {request_key: json.dumps(sent), reply_key: json.dumps(reply)})
            ingest(recorder, model)
            assert summary(run_in(recorder, model.trace_id)) == FETCHED_THEN_ASKED, (request_key, name)


def test_openllmetrys_numbered_attributes(recorder):
    flat = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "assistant",
        "gen_ai.prompt.0.tool_calls.0.name": "fetch_url",
        "gen_ai.prompt.0.tool_calls.0.arguments": json.dumps(FETCH),
        "gen_ai.prompt.1.role": "tool",
        "gen_ai.prompt.1.content": "page",
        "gen_ai.completion.0.tool_calls.0.name": "write_file",
        "gen_ai.completion.0.tool_calls.0.arguments": json.dumps(WRITE),
    }
    ingest(recorder, span("openai.chat", flat, trace_id=TRACE))
    assert summary(run_in(recorder)) == FETCHED_THEN_ASKED


@pytest.mark.parametrize("as_logs", [True, False])
def test_one_event_for_each_message(recorder, as_logs):
    events = {
        "gen_ai.user.message": {"content": "task"},
        "gen_ai.assistant.message": {"tool_calls": asks("fetch_url", FETCH)["tool_calls"]},
        "gen_ai.tool.message": {"id": "a", "content": "page"},
        "gen_ai.choice": {"message": asks("write_file", WRITE, "b")},
    }
    model = span("chat", {"gen_ai.operation.name": "chat"}, trace_id=TRACE)
    if as_logs:
        ids = {"trace_id": TRACE, "span_id": model.span_id}
        ingest(recorder, *(log(body, event_name=name, **ids) for name, body in events.items()))
    else:
        for name, body in events.items():
            model.events.add(name=name, attributes=key_values({"gen_ai.event.content": json.dumps(body)}))
    ingest(recorder, model)
    assert summary(run_in(recorder)) == FETCHED_THEN_ASKED


def test_a_result_settles_a_call_that_was_asked_for(recorder):
    write = asks("write_file", WRITE)
    ingest(recorder, genai([TASK], [write]))
    assert summary(run_in(recorder))[1] == [("notes.md", "unknown")]
    ingest(recorder, genai([TASK, write, answers("Error: the disk is full")]))
    run = run_in(recorder)
    assert not run.writes and [change.status for change in run.changes] == ["failed"]


def test_a_result_finds_its_call_where_the_provider_keeps_the_conversation(recorder):
    ingest(recorder, genai([TASK], [asks("fetch_url", FETCH)]), genai([answers("page")]))
    assert summary(run_in(recorder)) == ([URL], [], [])


def test_an_earlier_traces_results_are_read_again_but_its_writes_are_not_repeated(recorder):
    earlier = [*FETCHED, asks("write_file", WRITE, "b"), answers("done", "b"), {"role": "assistant"}, TASK]
    ingest(recorder, genai(earlier), tool_span("read_file", {"path": "a.md"}, "text", trace_id=TRACE))
    ingest(recorder, genai(earlier))
    assert summary(run_in(recorder)) == ([URL, "a.md"], [], [])


@pytest.mark.parametrize("ids", [{}, {"gen_ai.tool.call.id": "a"}, {"gen_ai.tool.call.id": "its own"}])
def test_a_tool_span_covers_its_call_and_no_other(recorder, ids):
    write = asks("write_file", WRITE)
    ingest(recorder, genai([TASK], [write]))
    ingest(recorder, genai([TASK, write, answers("done")], [asks("fetch_url", FETCH, "b")]))
    ingest(recorder, tool_span("write_file", WRITE, "done", ids, trace_id=TRACE))
    assert summary(run_in(recorder)) == ([URL], [("notes.md", "ok")], [])


def test_a_long_conversation_takes_two_records_for_each_call_at_most(recorder):
    intake, sent = Intake(recorder), [TASK]
    for number in range(20):
        read = asks("read_file", {"path": f"{number}.md"}, f"call_{number}")
        intake.accept_otlp("traces", LOCAL_SENDER, request(genai(sent, [read])).SerializeToString())
        sent += [read, answers("text", f"call_{number}")]
    assert summary(run_in(recorder))[0] == [f"{number}.md" for number in range(20)]
    assert len(stored_in(recorder.store)) == 20 + 20 + 19


HIDING = {
    "no content": {},
    "redacted": {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "__REDACTED__",
    },
    "cut": {"gen_ai.input.messages": json.dumps(FETCHED)[:90]},
    "no reply": {
        "gen_ai.input.messages": json.dumps([TASK]),
        "gen_ai.response.finish_reasons": ["tool_calls"],
    },
    "a result alone": {"gen_ai.input.messages": json.dumps([answers("page")])},
    "a hosted tool": {"gen_ai.input.messages": json.dumps([TASK, {"type": "web_search_call"}])},
}


def test_a_trace_that_could_hide_a_read_is_listed_as_unknown(data, tmp_path):
    hiding = [span("chat", {"gen_ai.operation.name": "chat"} | each) for each in HIDING.values()]
    embedding = span("embeddings", {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "m"})
    (tmp_path / "spans.pb").write_bytes(request(*hiding, embedding, genai([TASK])).SerializeToString())
    cli("import", tmp_path / "spans.pb", "--data", data)

    answer = cli("impact", URL, "--data", data, "--json")
    assert answer.code == 5
    assert {each["run"] for each in answer.json["unknown"]} == {
        trace_run_name(each.trace_id) for each in hiding
    }


def test_a_tool_span_closes_the_gap_of_a_model_span_without_content(recorder):
    model = span("chat", {"gen_ai.operation.name": "chat"}, trace_id=TRACE)
    ingest(recorder, model, tool_span("fetch_url", FETCH, "page", trace_id=TRACE))
    assert summary(run_in(recorder)) == ([URL], [], [])


def test_facts_cover_the_calls_that_they_record(recorder):
    write = asks("write_file", WRITE)
    stored = ingest(recorder, genai([TASK], [write]), genai([TASK, write, answers("done")]))
    mentions = [each for each in stored if is_mention(each.record)]
    assert len(counted_mentions(mentions, [])) == 1
    assert not counted_mentions(mentions, [Record(kind=KIND_OUTCOME, call={"tool": "write_file"})])
    assert not counted_mentions(mentions, [Record(kind=KIND_READS, context=[{"role": "user"}])])


def test_messages_of_any_shape_are_read_without_a_fault(recorder, caplog):
    keys = (
        "role type content parts tool_calls function name id arguments response toolUse toolResult messages"
    )
    words = [
        *keys.split(),
        "tool",
        "assistant",
        "tool_call",
        "tool-call",
        "tool_result",
        "function_call",
        "read_file",
    ]
    chance = random.Random(15)

    def value(depth):
        shape = chance.random() if depth else 1
        if shape < 0.5:
            return {chance.choice(words): value(depth - 1) for _ in range(5)}
        return (
            [value(depth - 1), value(depth - 1)] if shape < 0.65 else chance.choice([*words, None, 1, True])
        )

    assert len(ingest(recorder, *(genai([value(3), value(3)], [value(3)]) for _ in range(500)))) > 500
    assert not [each for each in caplog.records if each.levelname == "ERROR"]
