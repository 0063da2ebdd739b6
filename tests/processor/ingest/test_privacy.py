import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_proto.privacy.digests import format_unkeyed, unkeyed_digest
from tests.support import otlp
from tests.support.cli import cli
from tests.support.otlp import erasable_of, ingest, key_values, plain, request, span, tool_span
from tests.support.secrets import CORE, EMAIL, SECRETS


def kept(log, attributes):
    [stored] = ingest(log, span(attributes=attributes))
    return plain(Span.FromString(stored.record.otlp.span).attributes)


def test_what_makes_a_trace_useful_is_kept_as_it_came(log):
    attributes = {
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": 2**60 + 1,
        "gen_ai.response.finish_reasons": ["stop"],
        "http.request.method": "GET",
        "http.route": "/users/{id}",
        "url.template": "^users/(?P<id>[0-9]+)/{page?}/",
        "code.filepath": "/src/C#/a.cs",
        "db.query.summary": "SELECT users",
        "db.system.name": "postgresql",
        "rpc.method": "Export",
        "code.file.path": "assets/icon@2x.png",
        "user.id": "usr_42",
        "app.ratio": 0.5,
        "app.cached": False,
    }
    link = {"trace_id": b"t" * 16, "span_id": b"s" * 8}
    sent = span("GET /users/{id}", attributes, kind=2, status={"code": 2}, flags=257, links=[link])
    sent.events.add(name="cache miss", time_unix_nano=5)
    [stored] = ingest(log, sent, resource={"service.name": "shop"})
    assert Span.FromString(stored.record.otlp.span) == sent
    assert plain(Resource.FromString(stored.record.otlp.resource).attributes) == {"service.name": "shop"}


def test_content_becomes_its_length_and_a_keyed_digest(log):
    digest = log.digest_key.digest("content", "héllo")
    marker = f"[withheld:6:{digest.key_id}:{digest.hmac.hex()}]"
    for sent in ("héllo", format_unkeyed(unkeyed_digest("content", "héllo")), marker):
        assert kept(log, {"app.note": sent, "db.query.text": sent}) == {
            "app.note": marker,
            "db.query.text": marker,
        }


@pytest.mark.parametrize(
    "attributes",
    [{"output.value": 1234}, {"user.pin": 1234}, {"embedding": [0.5]}, {"error.type": "no such customer"}],
)
def test_some_values_are_content_whatever_their_type(log, attributes):
    assert all(value.startswith("[withheld:") for value in kept(log, attributes).values())


def test_urls_lose_their_query_values(log):
    assert kept(
        log, {"url.full": "https://u:p@a.example/x?q=1#f", "url.query": "q=1", "http.target": "/x?q=1"}
    ) == {
        "url.full": "https://a.example/x?q=REDACTED",
        "url.query": "q=REDACTED",
        "http.target": "/x?q=REDACTED",
    }


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("SELECT * FROM users WHERE ssn = 7351", "SELECT [withheld:"),
        ("Write a letter to patient 7351 about the result of the test", "[withheld:"),
        ("Research patient 7351.task", "[withheld:"),
        (f"ask '7351 {'x' * 3000}'", "ask '?'"),
        ("GET /done#code=7351", "GET /done"),
        ("DELETE /users?id=7351", "DELETE /users?id=REDACTED"),
    ],
    ids=lambda value: value[:20],
)
def test_content_in_a_name_is_not_kept(log, name, start):
    [stored] = ingest(log, span(name, {"db.operation": name, "traceloop.entity.name": name}))
    sent = Span.FromString(stored.record.otlp.span)
    for text in (sent.name, *plain(sent.attributes).values()):
        assert text.startswith(start) and "7351" not in text.partition("[withheld:")[0]


def test_a_persons_details_are_not_kept(log):
    found = kept(log, {"user.full_name": "A B", "user.phone": 5550100, "url.path": f"/users/{EMAIL}/mail"})
    assert found.pop("url.path") == "/users/[masked:email]/mail"
    assert all(value.startswith("[withheld:") for value in found.values())


def test_a_sender_cannot_forge_a_place_in_the_log(log):
    assert kept(log, {"flight_recorder.seq": 1, "flight_recorder.hash": "x", "n": 1}) == {"n": 1}


def test_unknown_protobuf_fields_are_discarded_at_every_level(log):
    unknown = b"\xfa\x7f\x06hidden"
    for identifier in ("call_1", "call_2"):
        sent = request(
            span(attributes={"gen_ai.tool.call.id": identifier, "model": ["a"]}, status={"code": 1})
        )
        resource = sent.resource_spans[0]
        item = resource.scope_spans[0].spans[0]
        link = item.links.add(trace_id=b"t" * 16, span_id=b"s" * 8)
        values = [*item.attributes, item.attributes[0].value, item.attributes[1].value.array_value.values[0]]
        for message in (
            resource.resource,
            resource.scope_spans[0].scope,
            item,
            item.status,
            item.events.add(),
            link,
            *values,
        ):
            message.MergeFromString(unknown)
        [stored] = ingest(log, sent)
        assert b"hidden" not in stored.raw


def test_a_value_is_filtered_alike_whether_or_not_its_shape_was_seen_before(log):
    secret = SECRETS["github"]
    for key in ("gen_ai.response.id", "app.text"):
        values = ["a" * len(secret), "b" * len(secret), secret, "\0" * len(secret)]
        _, second, masked, nul = (kept(log, {key: value})[key] for value in values)
        assert second == (
            values[1] if key.endswith("id") else kept(log, {"app.other": values[1]})["app.other"]
        )
        assert CORE not in masked and "\0" not in nul


def test_the_configuration_extends_and_narrows_the_allow_list(configured):
    log = configured("""
        [privacy]
        keep_attributes = ["app.*"]
        withhold_attributes = ["host.name", "app.salary"]
        keep_query_keys = ["page"]
        pseudonymise = "everyone"
    """)
    nested = {"plan": "pro", "password": "hunter2", "owners": [EMAIL]}
    sent = {
        "app.account": nested,
        "app.salary": 5,
        "host.name": "h",
        "url.query": "page=2&q=x",
        "user.id": 42,
    }
    found = kept(log, sent)
    assert found["app.account"]["plan"] == "pro" and found["app.account"]["owners"] == ["[masked:email]"]
    withheld = (found["app.account"]["password"], found["app.salary"], found["host.name"])
    assert all(value.startswith("[withheld:") for value in withheld)
    assert (found["url.query"], found["user.id"]) == ("page=2&q=REDACTED", log.digest_key.pseudonym("42"))


def test_captured_content_is_erasable_masked_and_never_chained(configured):
    log = configured("[privacy]\ncapture_content = true")
    for prompt in ("first prompt", "other prompt"):
        [stored] = ingest(log, span(attributes={"gen_ai.prompt": f"{prompt} {SECRETS['openai']}"}))
        [content] = erasable_of(log, stored).content
        assert (content.key, content.value) == ("gen_ai.prompt", f"{prompt} [masked:api_key]")
        assert prompt.encode() not in stored.raw


KEYS = st.sampled_from(
    """app.unknown service.name url.full url.query http.target error.type user.id session.id code.file.path
    gen_ai.tool.name gen_ai.tool.call.id gen_ai.agent.name gen_ai.tool.call.arguments gen_ai.tool.call.result
    gen_ai.response.id gen_ai.data_source.id mcp.resource.uri tool_name tool_use_id source flight_recorder.run
    flight_recorder.purpose flight_recorder.principal flight_recorder.lease flight_recorder.reads""".split()  # noqa: SIM905
)
WRAPPINGS = st.sampled_from([str, str.encode, lambda s: [s], lambda s: {"k": [s]}, lambda s: {s: 1}])
OPERATIONS = st.sampled_from(
    [
        {},
        {"gen_ai.operation.name": "execute_tool"},
        {"gen_ai.operation.name": "retrieval"},
        {"mcp.method.name": "resources/read"},
    ]
)


def everywhere(text, attributes):
    """Two requests with `text` in each field that holds text, and `attributes` wherever attributes go."""
    pairs = key_values(attributes)
    link = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "trace_state": text, "attributes": pairs}
    event = {"name": text, "attributes": pairs}
    traces = request(
        span(text, attributes, trace_state=text, status={"message": text}, events=[event], links=[link]),
        resource=attributes,
    )
    resource = traces.resource_spans[0]
    resource.schema_url = resource.scope_spans[0].schema_url = text
    resource.scope_spans[0].scope.MergeFrom(
        type(resource.scope_spans[0].scope)(name=text, version=text, attributes=pairs)
    )
    events = [otlp.log(f"claude_code.tool_{event}", attributes) for event in ("result", "decision")]
    return traces, request(otlp.log(text, attributes, severity_text=text, event_name=text), *events)


def test_a_planted_secret_is_in_no_output(recorder, data, caplog):
    @settings(max_examples=150)
    @given(
        st.sampled_from(list(SECRETS.values())),
        st.sampled_from(["", "a ", "é\n", "x/"]),
        KEYS,
        WRAPPINGS,
        OPERATIONS,
    )
    def plant(secret, before, key, wrap, operation):
        text = before + secret
        call = {
            "path": text,
            "url": f"https://example.com/?a={text}",
            "query": text,
            "command": f"cat '{text}'",
        }
        hits = [{"id": text, "title": text, "url": text}]
        calls = [tool_span(tool, call, hits) for tool in ("read_file", "write_file", "search", "bash", text)]
        calls += [
            tool_span("search", "x", [{"id": text}]),
            tool_span("bash", {"command": f"cat a {text.replace(chr(10), ' ')}"}),
        ]
        calls += [tool_span("fetch", {"url": f"https://example.com/{text}"})]
        declared = span(attributes={"flight_recorder.writes": json.dumps([{"path": text, "repo": text}])})
        for sent in (*everywhere(text, {key: wrap(text), text: 1} | operation), request(*calls, declared)):
            for stored in ingest(recorder, sent):
                erasable = erasable_of(recorder, stored)
                assert CORE.encode() not in stored.raw + (erasable.SerializeToString() if erasable else b"")

    plant()
    exported = cli("export", "--format", "jsonl", "--data", data)
    assert exported.code == 0 and "[masked:" in exported.stdout and CORE not in exported.stdout + caplog.text


@pytest.mark.parametrize(
    "key", ["user.email", "flight_recorder.principal", "flight_recorder.purpose", "service.name", "app.x"]
)
def test_an_address_is_never_chained(log, key):
    for sent in everywhere(f"to {EMAIL}", {key: EMAIL}):
        if hasattr(sent, "resource_spans"):
            sent.resource_spans[0].schema_url = sent.resource_spans[0].scope_spans[0].schema_url = ""
        assert all(CORE.encode() not in stored.raw for stored in ingest(log, sent))
