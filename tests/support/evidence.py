"""A small log with a past, and the ways in which someone with root could change it."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from hashlib import sha256

from flight_recorder_processor.base.times import DAY, SECOND, parse_time
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.merkle import Frontier, leaf_hash
from flight_recorder_processor.ledger.notes import sign_note
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.tables.blocks import pack_block
from flight_recorder_processor.store.tables.records import TAIL_MARKS
from flight_recorder_processor.store.tables.tree import LOWEST_STORED_LEVEL
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_proto.record_pb2 import (
    KIND_DAY_SEAL,
    KIND_READS,
    Access,
    Erasable,
    FactId,
    Provenance,
    Record,
)
from tests.support.cli import cli

DAYS = ("2024-03-01", "2024-03-02", "2024-03-03")
READS_PER_RUN = 40


class Clock:
    def __init__(self, day=DAYS[0]):
        self.now = parse_time(f"{day}T12:00:00Z", 0)

    def __call__(self):
        return self.now


def read_entry(run, counter, owner="local", person="usr_1"):
    record = Record(
        kind=KIND_READS,
        run=run,
        fact_id=FactId(stream=sha256(run.encode()).digest()[:16], counter=counter),
        provenance=Provenance(principal="agt_test", on_behalf_of=person),
        reads=[Access(path=f"docs/{run}/page-{counter}.md")],
    )
    erasable = Erasable(query=f"query-of-{run}-{counter}.") if counter % 2 else None
    return NewRecord(record.SerializeToString(), owner, erasable)


def write_history(data, store=None):
    """Three days of two interleaved runs each, run_a0 and run_b0 to run_a2 and run_b2, with manifests."""
    clock = Clock()
    with open_recorder(load_config(data=data, store=store), clock=clock) as recorder:
        sealer = Sealer(recorder)
        for day in range(len(DAYS)):
            recorder.writer.append(
                [
                    read_entry(f"run_{letter}{day}", counter, person=f"usr_{letter}")
                    for counter in range(READS_PER_RUN)
                    for letter in "ab"
                ]
            )
            recorder.writer.checkpoint()
            clock.now += 3 * 3600 * SECOND
            sealer.step()
            clock.now += DAY - 3 * 3600 * SECOND if day < len(DAYS) - 1 else 0
    return data


def append(data, run, count=5, **config):
    with open_recorder(load_config(data=data, **config)) as recorder:
        recorder.writer.append([read_entry(run, counter) for counter in range(count)])


def copy_of(data, target):
    return shutil.copytree(data, target)


def key_of(data, *flags):
    return cli("key", "--data", data, *flags).stdout.strip()


def save_checkpoint(data, file):
    file.write_text(cli("checkpoint", "--data", data).stdout)
    return file


def verify(*arguments):
    result = cli("verify", *arguments, "--json")
    assert "ok" in result.json, result.stderr
    assert (result.code == 0) == result.json["ok"]
    return result.json


def assert_intact(data, *flags):
    report = verify("--data", data, *flags)
    assert report["problems"] == [] and report["ok"]
    return report


def faults(report):
    return [(problem["fault"], problem["seq"]) for problem in report["problems"]]


@contextmanager
def opened(data):
    with open_store(load_config(data=data)) as store:
        yield store, store.records.logs()[0]


def raws_of(data):
    with opened(data) as (store, log):
        return [raw for _, raw in store.records.raw_records(log)]


def seqs_of_kind(data, kind):
    return [record.seq for record in map(Record.FromString, raws_of(data)) if record.kind == kind]


def sql(data, file, statement, parameters=()):
    with closing(sqlite3.connect(data / file)) as database, database:
        return database.execute(statement, parameters).fetchall()


def replace_records(data, raws):
    """Stores these as the log's records, one to a block, and changes nothing else."""
    [(log_id,)] = sql(data, "records.db", "SELECT id FROM logs")
    with closing(sqlite3.connect(data / "records.db")) as database, database:
        database.execute("DELETE FROM blocks")
        rows = [(log_id, *pack_block(seq, [raw])) for seq, raw in enumerate(raws)]
        database.executemany("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", rows)


def edited(raw):
    return raw.replace(b"docs/", b"safe/")


def cut_tail(data, size):
    """Thoroughly: nothing that is left in the data folder remembers more."""
    rewrite(data, lambda records: records[:size])


def rewrite(data, change, *, sign=True):
    """Chains the changed records anew; and, as whoever holds the key could, mends all else and signs."""
    records = change([Record.FromString(raw) for raw in raws_of(data)])
    tree, raws, nodes = Frontier(), [], []
    for seq, record in enumerate(records):
        record.seq = seq
        if raws:
            record.prev_hash = leaf_hash(raws[-1])
        if record.kind == KIND_DAY_SEAL:
            record.day_seal.root_hash = tree.root()
        if bounds := [bound for ranges in record.manifest.fed_by for bound in ranges.bounds]:
            fed = [
                raw for start, end in zip(bounds[::2], bounds[1::2], strict=True) for raw in raws[start:end]
            ]
            record.manifest.records_sha256 = sha256(b"".join(sorted(map(leaf_hash, fed)))).digest()
        raws.append(record.SerializeToString())
        nodes += tree.extend([leaf_hash(raws[-1])], LOWEST_STORED_LEVEL)
    replace_records(data, raws)
    if sign:
        _sign_again(data, tree, nodes)


def edit_record(seq):
    def change(records):
        records[seq].reads[0].path = "docs/harmless.md"
        return records

    return change


def _sign_again(data, tree, nodes):
    keyring = Keyring(data)
    signer = keyring.current()
    note = sign_note(Checkpoint(signer.verifier.name, tree.size, tree.root()).text(), signer)
    [(log_id,)] = sql(data, "records.db", "SELECT id FROM logs")
    for table in ("nodes", "checkpoints"):
        sql(data, "records.db", f"DELETE FROM {table}")
    for node in nodes:
        sql(data, "records.db", "INSERT INTO nodes VALUES (?, ?, ?, ?)", (log_id, *node))
    sql(data, "records.db", "INSERT INTO checkpoints VALUES (?, ?, ?)", (log_id, tree.size, note.encode()))
    sql(data, "records.db", "DELETE FROM state WHERE namespace = ?", (TAIL_MARKS,))
    sql(data, "erasable.db", "DELETE FROM erasable WHERE seq >= ?", (tree.size,))
    keyring.save_checkpoint(note)
    for file in data.glob("index.db*"):
        file.unlink()


def bytes_on_disk(data):
    return b"".join(path.read_bytes() for path in data.rglob("*") if path.is_file())
