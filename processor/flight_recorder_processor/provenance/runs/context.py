"""What a run's models were sent."""

from collections import Counter
from collections.abc import Sequence

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.provenance.answers import SentItem
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, start_of

_NOUNS = {"system": "system prompt", "tool": "tool result", "tool_definition": "tool definition"}


def context_before(run: RecordedRun, cutoff: int) -> list[SentItem]:
    """In the order sent. An item that several of the run's processes sent is listed once."""
    records = sorted((stored.record for stored in run.feeding if stored.record.context), key=start_of)
    items: dict[tuple[str, bytes], SentItem] = {}
    for record in records:
        if run.order.placed(record, start_of(record)) >= cutoff and cutoff < LAST_ORDINAL:
            continue
        for item in record.context:
            digest = item.digest
            sent = SentItem(item.role, digest.length, f"hmac:{digest.hmac.hex()}", [])
            sent = items.setdefault((item.role, digest.hmac), sent)
            sent.sources = list(dict.fromkeys([*sent.sources, *(source.path for source in item.sources)]))
    return list(items.values())


def unknown_origins(items: Sequence[SentItem]) -> str:
    """Such as "1 system prompt, 2 user messages". The model's own words are not counted."""
    roles = Counter(item.role for item in items if not item.sources and item.role != "assistant")
    return ", ".join(counted(count, _NOUNS.get(role, f"{role} message")) for role, count in roles.items())
