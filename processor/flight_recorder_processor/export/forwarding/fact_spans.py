"""Facts and manifests as spans: where each hangs in its run's trace, and what it is called."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.config.destinations import TraceDestination
from flight_recorder_processor.export.formats.ocsf import operation_of, outcome_of
from flight_recorder_processor.export.formats.size_limit import fit
from flight_recorder_processor.export.forwarding.span_attributes import flatten
from flight_recorder_processor.records.json_form import Json, message_json, present
from flight_recorder_proto.record_pb2 import (
    KIND_MANIFEST,
    KIND_OUTCOME,
    KIND_READS,
    KIND_RUN_END,
    Record,
    Taint,
)
from flight_recorder_proto.vocabulary import attributes
from flight_recorder_proto.vocabulary.run_spans import stand_in_span_id

_IN_THE_SPAN_ITSELF = {"trace_id", "span_id", "parent_span_id", "start_time", "end_time", "fact_id"}
# What a span that stands for a run or a call takes from the record that told of it.
_OF_THE_RUN = ("seq", "hash", "log", "run", "parent_run", "principal", "on_behalf_of", "lease", "purpose")
_NAME_CHARACTERS = 80
# Jaeger puts a warning on a span of no length.
_SHORTEST_NANOSECONDS = 1000
_LATEST = 2**64 - 1
_ERROR = Status(code=Status.STATUS_CODE_ERROR)


class FactSpans:
    """The spans of one record. Their ids are the same on every delivery."""

    def __init__(self, record: Record, document: Json, start: Record | None, settings: TraceDestination):
        """`start` is the fact that opened its run."""
        self._record, self._document, self._settings = record, document, settings
        # A run without a trace gets one of its own, the same for all its records.
        made_up_trace = _made_up_id(f"{record.owner}\0{record.run or document['hash']}", 16)
        self._trace_id = _valid_id(record.trace_id, 16) or made_up_trace
        self._start = start if start and record.run and start.trace_id == record.trace_id else None
        self._run_span = b""
        if self._start:
            self._run_span = self._start.span_id or stand_in_span_id(record.run)

    def __iter__(self) -> Iterator[bytes]:
        for document, place in self._placed():
            limits = self._settings.max_record_bytes, self._settings.max_attribute_bytes
            yield from fit(document, partial(self._render, place), *limits)
        yield from (span.SerializeToString() for span in self._stand_ins())

    def _placed(self) -> Iterator[tuple[Json, Span]]:
        """A `reads` fact gathers the reads of many calls, and each call gets its own."""
        record, document = self._record, self._document
        own = _valid_id(bytes.fromhex(document.get("span_id", "")), 8) if any(record.trace_id) else b""
        parent = (self._run_span or own) if record.kind == KIND_MANIFEST else (own or self._run_span)
        began = record.start_time_unix_nano or record.time_unix_nano
        if record.kind == KIND_OUTCOME:
            # It is timed from its call's start, and so would be listed before its intent.
            began = record.end_time_unix_nano or began
        name, record_id = _name(document), document["hash"].removeprefix("sha256:")
        whole = self._span(name, _made_up_id(record_id), parent, began, record.end_time_unix_nano)
        if record.kind != KIND_READS or not any(read.read_by for read in record.reads):
            yield document, whole
            return
        by_call: dict[tuple[bytes, bytes], list[int]] = {}
        for index, read in enumerate(record.reads):
            calls = [(call.trace_id, call.span_id) for call in read.read_by if call.span_id]
            for call in dict.fromkeys(calls or [(b"", parent)]):
                by_call.setdefault(call, []).append(index)
        for (trace_id, span_id), indexes in by_call.items():
            reads = [record.reads[index] for index in indexes]
            taint = Taint(
                external=any(read.external for read in reads),
                sensitivity=max(read.sensitivity for read in reads),
            )
            share = document | {
                "reads": [document["reads"][i] for i in indexes],
                "taint": message_json(taint),
            }
            times = [read.time_unix_nano or began for read in reads]
            own = _made_up_id(f"{record_id}\0{trace_id.hex()}{span_id.hex()}")
            place = self._span(_name(share), own, span_id, min(times), max(times))
            place.trace_id = _valid_id(trace_id, 16) or self._trace_id
            yield share, place

    def _render(self, place: Span, document: Json) -> bytes:
        fields = {key: value for key, value in document.items() if key not in _IN_THE_SPAN_ITSELF}
        if document["kind"] == "intent" and "writes" in fields:
            fields["expected_writes"] = fields.pop("writes")
        if "entries" in fields:
            fields["reads"] = fields.pop("entries")
        span = self._described(place, fields, failed=outcome_of(document) == "failure")
        if document.get("part", 1) > 1:
            # Under the first, so that a viewer can fold them away.
            span.parent_span_id = place.span_id
            span.span_id = _made_up_id(f"{place.span_id.hex()}-{document['part']}-{document['parts']}")
        return span.SerializeToString()

    def _stand_ins(self) -> Iterator[Span]:
        """For the calls, and the run, that nothing traced."""
        record, start = self._record, self._start
        shared = {key: self._document[key] for key in _OF_THE_RUN if key in self._document}
        for call in record.spanless_calls:
            if call.span_id:
                times = call.start_time_unix_nano or record.time_unix_nano, call.end_time_unix_nano
                span = self._span(f"execute_tool {call.tool}", call.span_id, self._run_span, *times)
                fields = shared | {"call": present(tool=call.tool, error_type=call.error_type)}
                yield self._described(span, fields, failed=bool(call.error_type))
        ends_first_stream = (
            start and record.kind == KIND_RUN_END and start.fact_id.stream == record.fact_id.stream
        )
        if start and ends_first_stream and self._run_span == stand_in_span_id(record.run):
            times = start.start_time_unix_nano or start.time_unix_nano, record.start_time_unix_nano
            name = f"run {record.provenance.agent or record.provenance.principal}".strip()
            yield self._described(self._span(name, self._run_span, b"", *times), shared, failed=False)

    def _span(self, name: str, span_id: bytes, parent: bytes, start: int, end: int) -> Span:
        return Span(
            trace_id=self._trace_id,
            span_id=span_id,
            parent_span_id=parent,
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=start,
            end_time_unix_nano=min(max(start + _SHORTEST_NANOSECONDS, end), _LATEST),
        )

    def _described(self, place: Span, fields: Json, *, failed: bool) -> Span:
        values = flatten(attributes.PREFIX, fields, self._settings.max_attribute_bytes)
        span = Span(attributes=values, status=_ERROR if failed else None)
        span.MergeFrom(place)
        return span


def _name(document: Json) -> str:
    """What it is, and what it touched: `read docs/plan.md and 2 more`."""
    kind = document["kind"]
    if kind == "manifest":
        return "read_manifest"
    if kind == "commit":
        return f"commit {document.get('commit', {}).get('id', '')[:12]} {_touched(document)}".strip()
    if kind == "reads" and "reads" in document:
        return f"read {_first_of([read.get('path', '') for read in document['reads']])}"
    if kind == "reads" and "gaps" in document:
        return f"gap {_first_of([gap.get('detail') or gap.get('reason', '') for gap in document['gaps']])}"
    if kind == "reads":
        kind = "context" if "context" in document else "ran"
    effect = document.get("decision", {}).get("effect", "") if kind == "gate_decision" else ""
    words = kind, effect, _first_of([operation_of(document)]), _touched(document)
    return " ".join(dict.fromkeys(filter(None, words)))


def _touched(document: Json) -> str:
    names = [each.get("path", "") for each in document.get("writes") or document.get("reads", ())]
    others = (("subject", "path"), ("retrieval", "source"), ("lease_terms", "scope"))
    return _first_of(names or [document.get(message, {}).get(key, "") for message, key in others])


def _first_of(names: list[str]) -> str:
    first, *rest = list(dict.fromkeys(filter(None, names))) or [""]
    if len(first) > _NAME_CHARACTERS:
        first = f"{first[: _NAME_CHARACTERS // 2]}…{first[-_NAME_CHARACTERS // 2 :]}"
    return printable(first) + (f" and {len(rest)} more" if rest else "")


def _made_up_id(seed: str, length: int = 8) -> bytes:
    return sha256(seed.encode()).digest()[:length]


def _valid_id(value: bytes, length: int) -> bytes:
    # A collector refuses a whole request for one bad id.
    return value if len(value) == length and any(value) else b""
