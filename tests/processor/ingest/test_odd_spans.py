"""Input that has broken other receivers."""

import copy
import json
import math

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_processor.base.callers import LOCAL_SENDER
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import Gap
from tests.support import otlp
from tests.support.otlp import as_json, ingest, key_values, plain, request, span, tool_span


def send(log, sent):
    """A document, or protobuf bytes. Returns the outcome, and the spans as stored."""
    before, is_json = log.writer.size, not isinstance(sent, bytes)
    body = json.dumps(sent).encode() if is_json else sent
    outcome = Intake(log).accept_otlp("traces", LOCAL_SENDER, body, as_json=is_json)
    added = Snapshot(log.store).scan(log.writer.log, before)
    return outcome, [Span.FromString(stored.record.otlp.span) for stored in added]


def spans_in(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


def with_value(value, key="n"):
    document = as_json(request(span()))
    spans_in(document)[0]["attributes"] = [{"key": key, "value": value}]
    return document


def full_span():
    values = {"n": 2**63 - 1, "f": 0.1, "b": b"\xff", "model": ["a", None], "map": {"k": [1.5]}, "none": None}
    events = [{"name": "exception", "attributes": key_values({"exception.type": "OSError"})}]
    links = [{"trace_id": b"\xfe" * 16, "span_id": b"\xfe" * 8}]
    fields = {"events": events, "links": links, "parent_span_id": b"\xaf" * 8, "kind": 3, "flags": 1}
    return tool_span("read_file", {"path": "a"}, "text", values, **fields)


def test_json_in_any_spelling_is_a_duplicate_of_protobuf(log):
    sent = request(full_span())
    upper = as_json(sent)
    for key in ("traceId", "spanId", "parentSpanId"):
        spans_in(upper)[0][key] = spans_in(upper)[0][key].upper()
    lax = as_json(sent)
    item = spans_in(lax)[0]
    item.update(status={}, unknownKey=[1], traceState=None, startTimeUnixNano=int(item["startTimeUnixNano"]))
    stock = MessageToDict(sent, preserving_proto_field_name=True)
    assert send(log, sent.SerializeToString())[0].accepted == 1
    assert [send(log, document)[0].duplicates for document in (as_json(sent), upper, lax, stock)] == [1] * 4


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"intValue": "7"}, 7),
        ({"intValue": 7}, 7),
        ({"intValue": 7e3}, 7000),
        ({"intValue": "9007199254740993"}, 2**53 + 1),
        ({"intValue": 9007199254740993}, 2**53 + 1),
        ({"doubleValue": "-Infinity"}, -math.inf),
        ({"doubleValue": math.inf}, math.inf),
        ({"doubleValue": "NaN"}, math.nan),
        ({"doubleValue": math.nan}, math.nan),
        ({"boolValue": False}, False),
    ],
)
def test_numbers_are_kept_exactly(log, value, expected):
    _, [stored] = send(log, with_value(value))
    assert repr(plain(stored.attributes)["n"]) == repr(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a\0b", "a\ufffdb"), ("a\ud83d", "a\ufffd"), ("😀" * 3000, "😀" * 2047 + "…")],
    ids=range(3),
)
def test_odd_text_in_json_is_stored_as_valid_utf8(log, text, expected):
    _, [stored] = send(log, with_value({"stringValue": text}, "service.name"))
    assert plain(stored.attributes) == {"service.name": expected}


@pytest.mark.parametrize(
    ("odd", "expected"),
    [(b"a\xffb", "a\ufffdb"), ("a€".encode()[:3], "a\ufffd"), (b"\xed\xa0\xbd", "\ufffd")],
)
def test_invalid_utf8_in_protobuf_is_replaced(log, odd, expected):
    item = span(
        "ODD", {"service.name": "ODD", "ODD": "ODD"}, status={"message": "ODD"}, events=[{"name": "ODD"}]
    )
    _, [stored] = send(log, request(item).SerializeToString().replace(b"ODD", odd))
    assert stored.name.startswith(expected) and plain(stored.attributes)["service.name"] == expected


def test_a_result_cut_in_the_middle_of_a_character_is_not_hashed(log):
    body = request(tool_span("read_file", {"path": "a"}, "text ODD")).SerializeToString()
    send(log, body.replace(b"ODD", "😀".encode()[:3]))
    [stored] = Snapshot(log.store).scan(log.writer.log, log.writer.size - 1)
    assert [(read.path, read.result_sha256) for read in stored.record.reads] == [("a", b"")]


def nested(depth):
    return {"arrayValue": {"values": [nested(depth - 1)]}} if depth else {"intValue": 1}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"traceId": "ab" * 12}, "trace id must be 16 bytes"),
        ({"traceId": "00" * 16}, "not all zeros"),
        ({"spanId": "00" * 8}, "span id must be 8 bytes"),
        ({"spanId": "not hex"}, "`spanId` is not hexadecimal"),
        ({"parentSpanId": "abcd"}, "parent span id"),
        ({"startTimeUnixNano": "-1"}, "`startTimeUnixNano` is not a time"),
        ({"attributes": {"key": "value"}}, "`attributes` is not an array"),
        (
            {"attributes": [{"key": "n", "value": {"intValue": str(2**63)}}]},
            "`intValue` is not a valid int64",
        ),
        ({"attributes": [{"key": "n", "value": nested(33)}]}, "limits.nesting"),
    ],
)
def test_a_bad_span_never_costs_its_neighbours(log, change, reason):
    document = as_json(request(span(), span(), span()))
    spans_in(document)[1].update(change)
    outcome, stored = send(log, document)
    assert (len(stored), outcome.rejected) == (2, 1) and reason in outcome.explanation()


def test_a_span_that_is_not_protobuf_never_costs_its_neighbours(log):
    body = request(span(), span("BROKEN"), span()).SerializeToString().replace(b"\x06BROKEN", b"\x7fBROKEN")
    outcome, stored = send(log, body)
    assert len(stored) == 2 and outcome.explanation() == "1 rejected: it is not valid protobuf"


def test_a_span_that_filtering_makes_huge_is_rejected(log):
    event = {"attributes": key_values({str(number): "x" for number in range(5000)})}
    outcome, stored = send(log, request(span(events=[event] * 60), span()).SerializeToString())
    assert len(stored) == 1 and "over 16,777,216 bytes" in outcome.explanation()


def test_ids_that_a_collector_would_refuse_are_not_passed_on(log):
    [stored] = ingest(log, span(parent_span_id=bytes(8), links=[{"trace_id": b"short", "span_id": b"s" * 8}]))
    kept = Span.FromString(stored.record.otlp.span)
    assert stored.record.ends_run and (kept.parent_span_id, len(kept.links), kept.dropped_links_count) == (
        b"",
        0,
        1,
    )
    [event] = ingest(log, otlp.log(trace_id=b"short", span_id=b"s" * 8))
    assert event.record.trace_id == LogRecord.FromString(event.record.otlp.log).trace_id == b""


def test_an_end_before_the_start_counts_as_an_instant(log):
    [stored] = ingest(log, span(start_time_unix_nano=9, end_time_unix_nano=5))
    assert (
        stored.record.end_time_unix_nano,
        Span.FromString(stored.record.otlp.span).end_time_unix_nano,
    ) == (9, 5)


@pytest.mark.parametrize(
    "dropped",
    [
        {"dropped_attributes_count": 1},
        {"dropped_events_count": 1},
        {"events": [{"dropped_attributes_count": 1}]},
    ],
)
def test_what_the_sender_dropped_is_a_gap(log, dropped):
    [stored] = ingest(log, tool_span("read_file", {"path": "a"}, **dropped))
    assert [gap.reason for gap in stored.record.gaps] == [Gap.REASON_DROPPED_ATTRIBUTES]


def test_the_same_ids_with_other_content_are_kept_and_flagged(log):
    first = tool_span("read_file", {"path": "a"}, "one")
    second = copy.deepcopy(first)
    second.attributes[-1].value.string_value = "two"
    assert [stored.record.conflict for stored in ingest(log, first, second)] == [False, True]


SAMPLE = request(full_span())
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["1e999999", "sNaN", "\ud800", "="]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["values", "key", "value"]), inner)
    ),
    max_leaves=4,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def survives(log, sent):
    try:
        outcome, _ = send(log, sent)
    except BadInput:
        return True
    return "bug" not in outcome.explanation()


@settings(max_examples=400)
@given(st.integers(0, len(list(places(as_json(SAMPLE)))) - 1), ANY_JSON)
def test_any_json_anywhere_is_stored_or_refused_with_a_reason(log, place, value):
    document = as_json(SAMPLE)
    parent, key = list(places(document))[place]
    parent[key] = value
    assert survives(log, document)


@settings(max_examples=400)
@given(st.integers(0, SAMPLE.ByteSize() - 1), st.integers(0, 255))
def test_any_changed_byte_is_stored_or_refused_with_a_reason(log, place, byte):
    body = bytearray(SAMPLE.SerializeToString())
    body[place] = byte
    assert survives(log, bytes(body))
