"""Small entries for tests of the writer and the store."""

from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import KIND_READS, KIND_SPAN, Access, FactId, Record


def span_entry(number, trace=1, path="", **fields):
    record = Record(
        kind=KIND_SPAN,
        trace_id=trace.to_bytes(16),
        span_id=(number + 1).to_bytes(8),
        reads=[Access(path=path)] if path else [],
    )
    return NewRecord(record.SerializeToString(), **fields)


def fact_entry(counter, run="run_a", stream=1, **fields):
    record = Record(kind=KIND_READS, run=run, fact_id=FactId(stream=stream.to_bytes(16), counter=counter))
    return NewRecord(record.SerializeToString(), **fields)
