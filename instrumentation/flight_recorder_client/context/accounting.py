"""Turns a request to a model into a run's context items, and into reads of what was found in them."""

import weakref
from collections.abc import Iterable

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.context.items import Item
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import KIND_READS, ContextItem, Gap, Record

_chained: "weakref.WeakKeyDictionary[Run, set[int]]" = weakref.WeakKeyDictionary()


@harmless
def account_for(run: Run, items: Iterable[Item]) -> None:
    """Call it with the whole of each request, before that is sent. It never waits and never raises."""
    chained, record = _chained.setdefault(run, set()), Record(kind=KIND_READS)
    for item in items:
        if (key := hash(item)) not in chained:
            chained.add(key)
            if item.held:
                run.note_gap(Gap.REASON_UNOBSERVED, item.held)
            digest = unkeyed_digest("content", "".join(item.texts))
            record.context.append(ContextItem(role=item.role, digest=digest))
    if record.context:
        run.add(record)
