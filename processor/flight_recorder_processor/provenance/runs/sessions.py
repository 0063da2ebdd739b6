"""A coding agent's session, of which its hooks, its telemetry and an MCP proxy may each tell."""

from collections.abc import Iterable

from flight_recorder_processor.records.index_terms import LAST_ORDINAL, start_of
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_RUN_END, Call, Record

_CODING_AGENTS = ("claude-code", "codex", "gemini")
ONLY_TELEMETRY = "what the agent loaded by itself, which only its hooks report"


def is_from_hooks(record: Record) -> bool:
    provenance = record.provenance
    return (
        record.kind > KIND_LOG and provenance.service in _CODING_AGENTS and bool(provenance.conversation.hmac)
    )


def is_from_telemetry(record: Record) -> bool:
    return record.kind == KIND_LOG and record.after_the_fact


class HookedTurns:
    """When a session's hooks were heard. Each turn is a stream, and the session may go on without them."""

    def __init__(self, records: Iterable[Record]) -> None:
        starts: dict[bytes, int] = {}
        ends: dict[bytes, int] = {}
        self._call_ids: set[str] = set()
        for record in records:
            if record.kind > KIND_LOG and record.call.id:
                self._call_ids.add(record.call.id)
            if is_from_hooks(record):
                stream, time = record.fact_id.stream, start_of(record)
                starts[stream] = min(time, starts.get(stream, time))
                if record.kind == KIND_RUN_END:
                    ends[stream] = time
        self._turns = [(start, ends.get(stream, LAST_ORDINAL)) for stream, start in starts.items()]

    def __bool__(self) -> bool:
        return bool(self._turns)

    def include(self, time: int) -> bool:
        return any(start <= time <= end for start, end in self._turns)

    def cover(self, event: Record) -> bool:
        """Whether facts record the call that an event reports. Those of a read do not name its call."""
        call = event.call
        if call.id in self._call_ids:
            return True
        acts = call.effect == Call.EFFECT_CONSEQUENTIAL and (event.writes or event.HasField("commit"))
        return not (call.id and acts) and self.include(start_of(event))
