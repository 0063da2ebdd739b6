"""Senders choose every field. No combination may break a query, or stop the sealer for everyone."""

import random

import msgspec
import pytest

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.evidence.verify.summary_check import check_summaries
from flight_recorder_processor.ledger.findings import Findings
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.mermaid import to_mermaid
from flight_recorder_processor.provenance.runs.manifests import sealed_manifest
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_MANIFEST, KIND_SPAN, Erasable, Record
from flight_recorder_proto.vocabulary.kinds import FACT_KINDS
from tests.support.histories import START, sha

TEXTS = ["", "a", "b", "/a", "nul\0", "é" * 400, "https://example.com/", "abcdef1", "allow"]
NUMBERS = [0, 1, 2, START, START + 1, (1 << 64) - 1]
HASHES = [b"", sha(""), sha("one"), sha("two")]
KINDS = [*sorted(FACT_KINDS), *[KIND_SPAN] * 6, KIND_LOG]
NOT_A_SENDERS = {*range(1, Record.KIND_FIELD_NUMBER + 1), *range(Record.LOG_START_FIELD_NUMBER, 100)}


def fill(message, chance, skipped=()):
    for field in message.DESCRIPTOR.fields:
        if field.number in skipped or chance.random() < 0.45:
            continue
        value = getattr(message, field.name)
        if field.message_type:
            for part in [value.add(), value.add()] if hasattr(value, "add") else [value]:
                fill(part, chance)
            continue
        choices = {
            field.TYPE_STRING: TEXTS,
            field.TYPE_BYTES: HASHES if "sha256" in field.name else [b"x" * 16, b"y" * 16],
            field.TYPE_BOOL: [True, False],
            field.TYPE_ENUM: [0, 1, 2, 3, 99],
            field.TYPE_DOUBLE: [0.5, float("nan")],
            field.TYPE_UINT32: [0, 1],
        }.get(field.type, NUMBERS)
        if hasattr(value, "append"):
            value.append(chance.choice(choices))
        else:
            setattr(message, field.name, chance.choice(choices))
    return message


@pytest.mark.parametrize("seed", range(3))
def test_every_run_is_listed_sealed_and_explained(history, clock, seed):
    chance = random.Random(seed)
    records = [fill(Record(kind=chance.choice(KINDS)), chance, NOT_A_SENDERS) for _ in range(80)]
    entries = [NewRecord(record.SerializeToString(), erasable=Erasable(query="q")) for record in records]
    receipts = []
    for start in range(0, len(entries), 10):
        receipts += history.recorder.writer.append(entries[start : start + 10])
        history.summarise()
    check_summaries(history.recorder.store, findings := Findings())
    assert findings == Findings()
    clock.now += 60 * SECOND
    Sealer(history.recorder).step()
    history.recorder.writer.indexer.catch_up()

    snapshot = Snapshot(history.recorder.store)
    seals = snapshot.find(kind_term(KIND_MANIFEST))
    runs = history.runs(limit=100).runs
    assert sorted(seal.record.run for seal in seals) == sorted(run.run for run in runs) != []
    for seal in seals:
        assert len(sealed_manifest(snapshot, seal).entries) == seal.record.manifest.entries
        assert msgspec.json.encode(history.ask(registry.TIMELINE, run=seal.record.run))
    targets = [*TEXTS[1:], f"sha256:{HASHES[2].hex()}"]
    answers = [
        history.explain(target) for target in [*targets, *(f"seq:{each.seq}" for each in receipts[:8])]
    ]
    for answer in [*answers, *map(history.impact, targets)]:
        assert to_mermaid(answer.graph).count('|"') == len(answer.graph.edges)
    assert history.audit().lookups <= len(records)
