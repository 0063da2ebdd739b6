"""Writes the facts of made-up runs straight into a log, for tests of the queries."""

import hashlib
import itertools

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.questions import make_question
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import Access, Call, Erasable, FactId, Provenance, Record, Retrieval

START = 1_780_000_000 * SECOND
REPO = "example.com/acme/site"
PAGE = "https://evil.example/post"


def sha(content):
    return hashlib.sha256(content.encode()).digest()


def access(path, content=None, **fields):
    is_url = "://" in path
    defaults = {"repo": "" if is_url else REPO, "origin": record_pb2.ORIGIN_OBSERVED}
    defaults["external"] = path.startswith("http")
    if content is not None:
        defaults |= {"sha256": sha(content), "size": len(content)}
    return Access(path=path, **defaults | fields)


class History:
    """Everything in it happens a second after the last thing."""

    def __init__(self, recorder):
        self.recorder = recorder
        self.now = START
        self._streams = itertools.count(1)

    def tick(self):
        self.now += SECOND
        return self.now

    def run(self, name, owner="local", **claims):
        return Acting(self, name, owner, next(self._streams).to_bytes(16), Provenance(**claims))

    def summarise(self):
        """Stores what queries otherwise work out for themselves."""
        self.recorder.writer.indexer.catch_up()
        Summariser(self.recorder.store).catch_up()

    def ask(self, query, caller="", **fields):
        """As the operator, or with a read token of the owner `caller`."""
        snapshot = Snapshot(self.recorder.store, Caller("read", caller) if caller else Caller("admin"))
        return query.answer(snapshot, make_question(query.question_type, **fields), self.recorder.digest_key)

    def runs(self, **fields):
        return self.ask(registry.RUNS, **fields)

    def manifest(self, run, **fields):
        return self.ask(registry.MANIFEST, run=run, **fields)

    def explain(self, target, **fields):
        return self.ask(registry.EXPLAIN, target=target, **fields)

    def impact(self, target="", **fields):
        return self.ask(registry.IMPACT, target=target, **fields)

    def audit(self, **fields):
        return self.ask(registry.AUDIT, **fields)


class Acting:
    """One fact stream. As a context manager it ends the stream."""

    def __init__(self, history, name, owner, stream, provenance):
        self.history, self.name, self.owner, self.stream = history, name, owner, stream
        self.provenance = provenance
        self.counter = 0
        self.fact(record_pb2.KIND_RUN_START)

    def fact(self, kind, erasable=None, **fields):
        fields.setdefault("start_time_unix_nano", self.history.tick())
        fields.setdefault("fact_id", FactId(stream=self.stream, counter=self.counter))
        record = Record(kind=kind, run=self.name, trace_id=self.stream, provenance=self.provenance, **fields)
        self.counter += 1
        [receipt] = self.history.recorder.writer.append(
            [NewRecord(record.SerializeToString(), self.owner, erasable)]
        )
        self.seq = receipt.seq
        return record

    def read(self, path, content=None, **fields):
        return self.fact(record_pb2.KIND_READS, reads=[access(path, content, **fields)])

    def intend(self, path=None, tool="write_file"):
        call = Call(tool=tool, effect=Call.EFFECT_CONSEQUENTIAL)
        return self.fact(record_pb2.KIND_INTENT, call=call, writes=[access(path)] if path else [])

    def conclude(self, intent, *writes, result=Call.RESULT_OK):
        return self.fact(
            record_pb2.KIND_OUTCOME,
            call=Call(tool=intent.call.tool, result=result),
            intent=intent.fact_id,
            writes=writes,
            start_time_unix_nano=intent.start_time_unix_nano,
            end_time_unix_nano=self.history.tick(),
        )

    def write(self, path, content=None, **fields):
        return self.conclude(self.intend(path), access(path, content, **fields))

    def act(self, tool):
        return self.conclude(self.intend(tool=tool))

    def gap(self):
        self.fact(record_pb2.KIND_READS, gaps=[record_pb2.Gap(reason="REASON_SUBPROCESS", detail="make")])

    def search(self, query, count, tool="search", result=Call.RESULT_OK, **fields):
        retrieval = Retrieval(result_count=count, **fields)
        titles = [f"Title of {hit.id}" for hit in retrieval.hits]
        erasable = Erasable(query=query, hit_titles=titles)
        self.fact(
            record_pb2.KIND_RETRIEVAL, erasable, retrieval=retrieval, call=Call(tool=tool, result=result)
        )

    def end(self):
        self.fact(record_pb2.KIND_RUN_END, ends_run=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.end()


def run_records(snapshot, run):
    return sorted(RunCatalog(snapshot).only_run(run).records, key=lambda stored: stored.ref)


def names(listed):
    return [each.run for each in listed]


def paths(listed):
    return [each.path for each in listed]
