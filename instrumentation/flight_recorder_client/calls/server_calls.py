"""What a call to an MCP server read and wrote there, so that a later read can be tied to the write."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from flight_recorder_client.calls.arguments import GivenArguments
from flight_recorder_client.calls.inference import EndedCall, expected_writes
from flight_recorder_client.calls.plain_data import plain_or_none
from flight_recorder_client.calls.retrievals import ReportedHit
from flight_recorder_client.resources.accesses import DEFAULT_TRUST, Trust, named_access
from flight_recorder_client.resources.mcp_servers import set_server
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED, Access, Erasable, Record
from flight_recorder_proto.tools.answers import answer_digest, answer_of
from flight_recorder_proto.tools.plans import Plan
from flight_recorder_proto.tools.server_items import ServerItem, items_read, items_written
from flight_recorder_proto.tools.values import structured


def whole_server(server: str) -> Access:
    """The subject of a call that changes something there, but does not say what."""
    return set_server(named_access(server, ORIGIN_INFERRED), server)


def expected_on_server(server: str, plan: Plan, arguments: GivenArguments) -> list[Access]:
    planned = [set_server(write, server) for write in expected_writes(plan, is_local=False)]
    return planned or _item_writes(server, plan, items_written(_as_sent(arguments), None))


class EndedServerCall(EndedCall):
    """Its source is the server's address."""

    def retrieval(self) -> tuple[Record, Erasable] | None:
        fact = super().retrieval()
        if fact and self._plan.searches and self._items_read is not None:
            del fact[0].reads[:]
            fact[0].reads.extend(self._item_reads())
        elif fact:
            for read in fact[0].reads:
                set_server(read, self._source)
        return fact

    def reads(self, retrieval: Record | None) -> list[Access]:
        reads = super().reads(retrieval)
        # An answer that only lists named items, or confirms a named write, brings in nothing else.
        is_itemised = self._items_read is not None or bool(self._plan.writes or self._items_written)
        answer = self._named(answer_of(self._profile.shared, self._source)).path
        for read in reads:
            if read.origin == ORIGIN_INFERRED and not (is_itemised and read.path == answer):
                set_server(read, self._source)
        return reads + ([] if self._plan.searches else self._item_reads())

    def writes(self, plan: Plan, observed: list[Access], began: int) -> list[Access]:
        planned = [set_server(write, self._source) for write in super().writes(plan, observed, began)]
        return planned + _item_writes(self._source, plan, self._items_written)

    def _hits(self) -> list[ReportedHit] | None:
        hits = super()._hits()
        if hits is None and self._items_read is not None:
            return [ReportedHit(read.path, is_location=True) for read in self._item_reads()]
        return hits

    @cached_property
    def _items_read(self) -> list[ServerItem] | None:
        plan = self._plan
        is_named = any(not read.is_answer for read in plan.reads)
        if self.failed or is_named or plan.action not in ("read", "open", "fetch", "search", "recall"):
            return None
        if plan.searches and any(hit.is_location for hit in super()._hits() or ()):
            return None
        return items_read(_as_sent(self._arguments), plain_or_none(self._value), searches=plan.searches)

    @cached_property
    def _items_written(self) -> list[ServerItem]:
        plan = self._plan
        if self.failed or plan.writes or self._profile.effect == "read" or plan.action == "read":
            return []
        return items_written(_as_sent(self._arguments), plain_or_none(self._value))

    def _item_reads(self) -> list[Access]:
        items, trust = self._items_read or (), self._profile.trust
        return [_item_access(self._source, item, trust, external=True) for item in items]


def _as_sent(arguments: GivenArguments) -> dict[str, Any]:
    given = structured(plain_or_none(arguments.given))
    return given if isinstance(given, dict) else {}


def _item_writes(server: str, plan: Plan, items: Iterable[ServerItem]) -> list[Access]:
    writes = []
    for item in items:
        writes.append(_item_access(server, item))
        if plan.action == "remove" and not item.is_part:
            writes[-1].change = Access.CHANGE_REMOVE
    return writes


def _item_access(
    server: str, item: ServerItem, trust: Trust = DEFAULT_TRUST, *, external: bool = False
) -> Access:
    address = item.address_on(server)
    access = set_server(named_access(address, ORIGIN_INFERRED, trust, external=external), server)
    access.naming = item.naming
    if item.value is not None:
        with suppress(ValueError, OverflowError):  # JSON cannot hold it
            access.result_digest.CopyFrom(answer_digest(item.value))
    return access
