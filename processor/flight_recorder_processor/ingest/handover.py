"""How a filter in a worker process reaches the server's sink."""

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.worker import AskServer
from flight_recorder_processor.ingest.bulk import BulkFilter, BulkPart, FilterSettings, Sink
from flight_recorder_processor.ingest.outcome import Counts
from flight_recorder_processor.records.entries import Ids, NewRecord
from flight_recorder_proto.record_pb2 import Erasable

# Plain tuples pickle several times as fast as named ones.
_Packed = tuple[bytes, str, bytes | None, Ids | None]


class _ServersSink:
    def __init__(self, ask_server: AskServer) -> None:
        self._ask_server = ask_server

    def append(self, entries: list[NewRecord], part: BulkPart) -> list[bool]:
        packed: list[_Packed] = [
            (body, owner, None if erasable is None else erasable.SerializeToString(), ids)
            for body, owner, erasable, _, _, ids in entries
        ]
        duplicates: list[bool] = self._ask_server(part, packed)
        return duplicates

    def count(self, counts: Counts) -> None:
        self._ask_server(counts, [])


def set_up_filter(settings: FilterSettings, ask_server: AskServer) -> BulkFilter:
    """In the worker."""
    return BulkFilter(settings, _ServersSink(ask_server))


def pass_to_sink(sink: Sink, about: BulkPart | Counts, packed: list[_Packed]) -> list[bool]:
    """In the server."""
    if isinstance(about, Counts):
        sink.count(about)
        return []
    entries = [
        NewRecord(body, owner, None if erasable is None else Erasable.FromString(erasable), False, None, ids)
        for body, owner, erasable, ids in packed
    ]
    return in_turn(sink.append)(entries, about)
