"""`runs`, `explain` and `impact` give a plain model's answers, in whatever order the records came."""

import random
from contextlib import ExitStack

import msgspec
import pytest

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.evidence.verify.summary_check import check_summaries
from flight_recorder_processor.ledger.findings import Findings
from flight_recorder_processor.provenance.influence import graph
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import KIND_OUTCOME
from tests.processor.provenance.influence_model import PAGES, Model, depth_of, random_history
from tests.support.histories import History, names


@pytest.mark.parametrize("seed", [0, 1, 11])
def test_every_answer_is_the_models(any_config, tmp_path, monkeypatch, seed):
    # As in a long history, where little that was read is still at hand.
    for limit in ("_DECODED_RUNS", "_STORED_BYTES", "_CHANNELS_KEPT") if seed % 2 else ():
        monkeypatch.setattr(graph, limit, 2)
    chance = random.Random(f"{seed} {bool(any_config.store)}")
    runs = random_history(chance, 160)
    configs = [any_config]
    if any_config.store:
        configs.append(msgspec.structs.replace(any_config, data=tmp_path / "second"))
    with ExitStack() as stack:
        nodes = [stack.enter_context(open_recorder(config)) for config in configs]
        targets = deliver(chance, runs, nodes, lateness=(5, 40, 1000)[seed % 3])
        history = History(nodes[0])
        # First with the last records only in the log, and then with all of them in the stored index.
        compare(history, Model(runs), "", chance.sample(targets, 2))
        Summariser(history.recorder.store).catch_up()
        check_summaries(history.recorder.store, findings := Findings())
        assert findings == Findings()
        for caller in ("", "ann"):
            compare(history, Model(runs, caller or None), caller, chance.sample(targets, 8))


def deliver(chance, runs, nodes, lateness):
    """Returns each outcome as a target of `explain`, with its run and its cut-off."""
    records = [(run, record) for run in runs for record in run.records]
    records.sort(key=lambda item: item[1].start_time_unix_nano + 1000 * chance.uniform(0, lateness))
    targets = []
    while records:
        node, size = chance.choice(nodes), chance.randint(1, 12)
        if chance.random() < 0.7:
            node.writer.indexer.catch_up()
        Summariser(node.store).catch_up()
        batch, records = records[:size], records[size:]
        receipts = node.writer.append(
            [NewRecord(record.SerializeToString(), run.owner) for run, record in batch]
        )
        targets += [
            (f"seq:{receipt.seq}@{receipt.log}", run, record.end_time_unix_nano)
            for (run, record), receipt in zip(batch, receipts, strict=True)
            if record.kind == KIND_OUTCOME
        ]
    return targets


def compare(history, model, caller, targets):
    by_page = {page: model.spread(lambda read, page=page: read.path == page) for page in PAGES}
    external = model.spread(lambda read: read.path in PAGES)
    private = model.spread(lambda read: read.private)[-1]

    listed = history.runs(caller=caller, limit=1000).runs
    assert [(run.run, run.taint.origin, run.taint.sensitivity) for run in listed] == [
        (
            run.name,
            "direct" if run in external[0] else "inherited" if run in external[-1] else None,
            "private" if run in private else None,
        )
        for run in reversed(model.runs)
    ]
    for taint, expected in (("external", external[-1]), ("private", private)):
        found = history.runs(caller=caller, taint=taint, limit=1000).runs
        assert set(names(found)) == {run.name for run in expected}

    for page, levels in by_page.items():
        expected = {run.name: (depth_of(run, levels), format_time(time)) for run, time in levels[-1].items()}
        first = history.impact(page, caller=caller, limit=12)
        rest = history.impact(page, caller=caller, cursor=first.next).runs if first.next else []
        assert {run.run: (run.depth, run.since) for run in first.runs + rest} == expected
        assert first.totals.runs == len(first.runs + rest) == len(expected)
        for run in first.runs + rest:
            nearest = min((expected[link.run][0] for link in run.fed_by), default=run.depth)
            assert nearest < run.depth or run.depth == 0
        assert first.users == sorted({run.owner for run in levels[-1]})

    for target, run, cutoff in targets:
        if run in model.runs:
            answer = history.explain(target, caller=caller, limit=1)
            depths = {page: depth_of(run, levels, cutoff) for page, levels in by_page.items()}
            expected = {page: depth for page, depth in depths.items() if depth is not None}
            assert {source.path: source.depth for source in answer.sources} == expected
            assert answer.runs[0].taint.external == bool(expected)
            for source in answer.sources:
                assert (len(source.via), source.via[-1]) == (source.depth + 1, run.name)
                assert source.via[0] in {reader.name for reader in by_page[source.path][0]}
