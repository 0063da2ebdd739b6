import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.export.forwarding.span_attributes import flatten
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import Record
from tests.support import otlp
from tests.support.cli import cli
from tests.support.destinations import ROOT_SPAN, RUN, TRACE, HttpStub, forward, recorded_run

PATHS = [f"docs/Übersicht/módulo_{number}.md" for number in range(300)]
LONG_PATH = "deep/" * 600 + "é.md"


def forwarded(recorder, settings=""):
    with HttpStub() as stub:
        assert not forward(recorder, f'type = "otlp"\nurl = "{stub.url}"\n{settings}').set_aside()
        return stub


def whole(values, key):
    numbers = range(2, len(values))
    return values[key] + "".join(values.get(f"{key}.{number}", "") for number in numbers)


def append(recorder, owner="local", **fields):
    common = {"run": RUN, "trace_id": TRACE, "start_time_unix_nano": otlp.START}
    recorder.writer.append([NewRecord(Record(**common | fields).SerializeToString(), owner)])


@pytest.mark.parametrize(("setting", "limit"), [("", 2048), ("max_attribute_bytes = 600", 600)])
def test_no_attribute_is_longer_than_tempo_keeps_and_every_entry_arrives(data, setting, limit):
    with recorded_run(data, paths=[*PATHS, LONG_PATH]) as run:
        spans = forwarded(run, setting).spans
    assert max(len(pair.value.string_value.encode()) for span in spans for pair in span.attributes) <= limit
    assert len({span.span_id for span in spans}) == len(spans)
    for kind in ("reads", "manifest"):
        of_kind = [span for span in spans if otlp.plain(span.attributes).get("flight_recorder.kind") == kind]
        parts = [otlp.plain(span.attributes) for span in of_kind]
        entries = [entry for part in parts for entry in json.loads(whole(part, "flight_recorder.reads"))]
        assert sorted(entry["path"] for entry in entries) == sorted(
            ["https://example.com/page", LONG_PATH, *PATHS]
        )
        numbers = [(part["flight_recorder.part"], part["flight_recorder.parts"]) for part in parts]
        assert numbers == [(number + 1, len(parts)) for number in range(len(parts))]
        assert sum("flight_recorder.reads.2" in part for part in parts) == 1
        assert [span.parent_span_id for span in of_kind] == [ROOT_SPAN] + [of_kind[0].span_id] * (
            len(parts) - 1
        )


def test_a_higher_limit_keeps_a_manifest_in_one_span(data):
    with recorded_run(data, paths=PATHS[:50]) as run:
        spans = forwarded(run, "max_attribute_bytes = 60000").spans
    assert [span.name for span in spans].count("read_manifest") == 1


@given(st.text(), st.integers(4, 20))
def test_text_is_continued_whole(text, limit):
    pieces = [pair.value.string_value for pair in flatten("", {"key": text}, limit)]
    assert "".join(pieces) == text and all(len(piece.encode()) <= limit for piece in pieces)


def test_a_read_is_under_each_call_that_made_it_with_its_own_taint_on_every_delivery(run):
    first, second, other_trace = b"1" * 8, b"2" * 8, b"t" * 16
    reads = [
        {"path": "both.md", "read_by": [{"span_id": first}, {"span_id": second, "trace_id": other_trace}]},
        {"path": "https://example.com/", "external": True, "read_by": [{"span_id": first}]},
        {"path": "neither.md"},
    ]
    append(run, kind="KIND_READS", reads=reads, taint={"external": True})
    spans = forwarded(run).spans
    external = "flight_recorder.taint.external"
    assert [
        (s.name, s.trace_id, s.parent_span_id, otlp.plain(s.attributes)[external]) for s in spans[-3:]
    ] == [
        ("read both.md and 1 more", TRACE, first, True),
        ("read both.md", other_trace, second, False),
        ("read neither.md", TRACE, ROOT_SPAN, False),
    ]
    assert cli("destinations", "replay", "otlp", "--from", 0, "--data", run.config.data).code == 0
    assert forwarded(run).spans == spans


def test_only_an_unnamed_service_takes_its_runs_name_and_never_another_owners(recorder):
    append(recorder, "other", kind="KIND_RUN_START", provenance={"service": "theirs"})
    append(recorder, kind="KIND_RUN_START", provenance={"service": "ours"})
    for service, trace_id in (
        ("unknown_service:python", TRACE),
        ("gateway", TRACE),
        ("unknown_service:node", b"t" * 16),
    ):
        otlp.ingest(recorder, otlp.span(trace_id=trace_id), resource={"service.name": service})
    [request] = forwarded(recorder, 'kinds = ["span"]').taken
    groups = otlp.ExportTraceServiceRequest.FromString(request.body).resource_spans
    names = [otlp.plain(group.resource.attributes)["service.name"] for group in groups]
    assert names == ["ours", "gateway", "unknown_service:node"]
