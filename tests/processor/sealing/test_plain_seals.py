"""The quick way to a seal either declines, or gives just what the general way does."""

import random

import pytest

from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.records.index_terms import is_activity, trace_term
from flight_recorder_processor.sealing.seals import plain_seal, seal_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_SPAN, Access, Call, Record
from tests.support.histories import START, sha

TRACES = 600
VALUES = {
    "string": ["", "a", "b"],
    "bytes": [b"", b"\1" * 8, b"\2" * 8],
    "number": [0, 1, 2, 3, START, START + 50, (1 << 64) - 1],
    "small": [0, 1, 2, 3],
}
OF_THE_RECORDER = {*range(1, Record.KIND_FIELD_NUMBER), *range(Record.LOG_START_FIELD_NUMBER, 100)}


def plain_span(chance, trace_id, number):
    start = START + chance.randrange(4)
    span = Record(kind=KIND_SPAN, trace_id=trace_id, span_id=bytes([number]) * 8, ends_run=number == 1)
    span.start_time_unix_nano, span.end_time_unix_nano = start, start + chance.randrange(4)
    span.parent_span_id, span.otlp.scope = bytes([chance.randrange(number)]) * 8, chance.choice([b"a", b"b"])
    span.provenance.service, span.provenance.agent = chance.choice("ab"), chance.choice(["", "a", "b"])
    if chance.random() < 0.8:
        span.call.CopyFrom(
            Call(tool="read", id="ab"[number - 1 : number] or str(number), result=Call.RESULT_OK)
        )
        span.call.arguments.hmac = b"same"
    for _ in range(chance.randrange(3)):
        span.reads.append(Access(path=chance.choice("ab"), result_sha256=sha(chance.choice("abc"))))
    return span


def disturb(message, chance):
    """Sets or clears one field, at any depth. Those in use are likelier, and none is left out."""
    in_use = [field for field, _ in message.ListFields()]
    fields = in_use if in_use and chance.random() < 0.6 else message.DESCRIPTOR.fields
    field = chance.choice(fields)
    value = getattr(message, field.name)
    if isinstance(message, Record) and (field.number in OF_THE_RECORDER or field.name == "trace_id"):
        return
    if chance.random() < 0.15:
        message.ClearField(field.name)
    elif field.message_type:
        disturb((value[0] if value else value.add()) if hasattr(value, "add") else value, chance)
    elif not hasattr(value, "append"):
        kinds = {field.TYPE_STRING: "string", field.TYPE_BYTES: "bytes", field.TYPE_FIXED64: "number"}
        chosen = chance.choice(VALUES[kinds.get(field.type, "small")])
        setattr(message, field.name, not value if field.type == field.TYPE_BOOL else chosen)


def confuse(spans, chance):
    """What takes several records, or rare values, to matter."""
    span = chance.choice(spans)
    match chance.randrange(8):
        case 0:
            span.call.has_facts = True
        case 1:
            span.reads.add(path="a", time_unix_nano=START + 50)
        case 2:
            span.span_id = spans[0].span_id
        case 3:
            span.call.id = ""


@pytest.mark.parametrize("seed", range(3))
def test_a_plain_seal_is_the_general_one(history, seed):
    chance, entries = random.Random(seed), []
    trace_ids = [chance.randbytes(16) for _ in range(TRACES)]
    for trace_id in trace_ids:
        spans = [plain_span(chance, trace_id, number + 1) for number in range(chance.randint(1, 4))]
        confuse(spans, chance)
        for _ in range(chance.choice([0, 0, 1, 1, 2])):
            disturb(chance.choice(spans), chance)
        if chance.random() < 0.05:
            spans.append(Record(kind=KIND_SPAN, run=f"run_{trace_id.hex()}", reads=[Access(path="c")]))
        entries += [
            NewRecord(span.SerializeToString(), "usr_1" if chance.random() < 0.98 else "usr_2")
            for span in spans
        ]
    chance.shuffle(entries)
    for part in (entries[:200], entries[200:]):
        history.recorder.writer.append(part)

    snapshot, plain = Snapshot(history.recorder.store), 0
    catalog = RunCatalog(snapshot)
    for trace_id in trace_ids:
        pruned_until = chance.choice([0, 0, START - 2 * DAY, START + 2])
        for last in (each for each in catalog.find(trace_term(trace_id)) if is_activity(each.record)):
            if seal := plain_seal(snapshot, last, pruned_until):
                plain += 1
                [found] = catalog.runs_near(last)
                run = RecordedRun(found.key, found.records, pruned_until)
                assert run.key == RunKey(last.record.owner, seal.run)
                assert seal.SerializeToString() == seal_of(run).SerializeToString()
                assert run.ended
                assert run.records[-1].record.time_unix_nano == last.record.time_unix_nano
    assert plain > TRACES // 4
