import pytest

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.chain import body_of
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_MANIFEST, Erasable
from tests.support.histories import PAGE, History, names, run_records


def test_a_run_that_was_resent_to_another_node_counts_once_and_is_sealed_once(postgres, tmp_path, clock):
    store = postgres.new_database()
    configs = [load_config(data=tmp_path / name, store=store, origin=f"nodes/{name}") for name in ("a", "b")]
    with open_recorder(configs[0], clock=clock) as first, open_recorder(configs[1], clock=clock) as second:
        history = History(first)
        with history.run("run_a") as run:
            run.read(PAGE)
            run.search("rollback", 0)
            run.write("notes.md", "the notes")
        records = run_records(Snapshot(first.store), "run_a")
        second.writer.append(
            [NewRecord(body_of(each.raw), erasable=Erasable(query="rollback")) for each in records]
        )
        clock.now += 3 * SECOND
        for node in (first, second):
            node.writer.indexer.catch_up()
            Sealer(node).step()

        assert names(history.runs().runs) == names(history.explain("seq:5@nodes/b").runs) == ["run_a"]
        assert [entry.count for entry in history.manifest("run_a").entries] == [1]
        assert len(history.impact(PAGE).runs[0].writes) == history.audit().lookups == 1
        [seal] = [
            each.record
            for each in run_records(Snapshot(first.store), "run_a")
            if each.record.kind == KIND_MANIFEST
        ]
        assert [ranges.log for ranges in sorted(seal.manifest.fed_by, key=lambda ranges: ranges.log)] == [
            "nodes/a",
            "nodes/b",
        ]
        with pytest.raises(BadInput, match="seq:5@nodes/a, seq:5@nodes/b"):
            history.explain("seq:5")
