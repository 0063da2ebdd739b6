"""The agent, and inference from a span, give one name to an address that has no scheme."""

import pytest

import flight_recorder as fr
from flight_recorder.testing import capture
from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import FactBatch
from tests.support.otlp import accept_facts, ingest, tool_span


@pytest.mark.parametrize(
    ("tool", "key", "given", "name"),
    [
        ("fetch_page", "url", "example.com/page?x=canary", "https://example.com/page?x=REDACTED"),
        ("fetch_page", "url", "example.com", "https://example.com/"),
        ("http_get", "path", "example.com/page?x=canary", "example.com/page?x=REDACTED"),
        ("http_get", "path", "./users//7?canary#canary", "users/7?REDACTED"),
        ("http_get", "path", "/users/canary@example.com?x=1", "/users/[masked:email]?x=REDACTED"),
        ("http_get", "path", "user:canary@host/db", "[masked:url_credentials]@host/db"),
        ("http_get", "path", "user:canary@host/db?x=canary", "[masked:url_credentials]@host/db?x=REDACTED"),
        ("read_file", "path", "user:canary@host/a.md", "[masked:url_credentials]@host/a.md"),
        ("http_get", "path", "Why?.md", "Why?.md"),
        ("read_resource", "uri", "notes.md", "notes.md"),
        ("read_resource", "uri", "docs.rs/serde", "https://docs.rs/serde"),
        ("http_get", "path", "user:canary@db.test", "[masked:url_credentials]@db.test"),
    ],
)
def test_both_sides_store_one_name_and_one_identity(log, tool, key, given, name):
    with capture() as recording:
        fr.tool(lambda **arguments: "done", name=tool)(**{key: given})
    sent, before = FactBatch(facts=recording.facts).SerializeToString(), log.writer.size
    accept_facts(log, LOCAL_SENDER, sent)
    ingest(log, tool_span(tool, {key: given}, "done"))
    records = [stored.record for stored in Snapshot(log.store).scan(log.writer.log, before)]
    from_agent, from_span = (read for record in records for read in record.reads)
    assert (from_agent.path, from_agent.external) == (from_span.path, from_span.external)
    assert (from_agent.path, from_agent.identity) == (name, from_span.identity)
    assert b"canary" not in sent + from_span.SerializeToString()
