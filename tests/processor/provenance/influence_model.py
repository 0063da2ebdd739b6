"""Random histories, and a plain, slow model of influence in them that shares no code with the queries."""

import itertools
from dataclasses import dataclass, field

from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import Call, Digest, FactId, Provenance, Record
from tests.support.histories import START, access, sha

NEVER = 1 << 63
FILES = ["memory.md", "rules.md", "app.py"]
PAGES = ["https://evil.example/post", "https://docs.example/a", "https://docs.example/b"]


@dataclass(eq=False)
class Run:
    name: str
    owner: str
    started: int
    conversation: str
    parent: str
    reads: list = field(default_factory=list)
    writes: list = field(default_factory=list)
    records: list = field(default_factory=list)
    calling: "Write | None" = None

    def fact(self, kind, time, **fields):
        conversation = Digest(hmac=sha(self.conversation)[:16]) if self.conversation else None
        claims = Provenance(conversation=conversation, parent_run=self.parent, on_behalf_of=self.owner)
        fact_id = FactId(stream=sha(self.name)[:16], counter=len(self.records))
        self.records.append(
            Record(
                kind=kind,
                run=self.name,
                provenance=claims,
                fact_id=fact_id,
                start_time_unix_nano=time,
                **fields,
            )
        )
        return fact_id


@dataclass
class Read:
    time: int
    path: str
    content: str | None
    private: bool = False


@dataclass(eq=False)
class Write:
    run: Run
    path: str
    began: int
    cutoff: int
    content: str | None = None
    kept: str | None = None
    is_commit: bool = False
    intent: FactId | None = None


def random_history(chance, steps):
    """A few runs at a time work on a few files, and some are killed in the middle of a write."""
    runs, working, files = [], [], {path: f"first text of {path}" for path in FILES}
    for time in itertools.islice(itertools.count(START, 1000), steps):
        if len(working) < 2 or chance.random() < 0.08:
            owner = chance.choice(["ann", "ann", "bob"])
            parent = chance.choice(runs[-3:]).name if runs and chance.random() < 0.12 else ""
            run = Run(f"run_{len(runs)}", owner, time, chance.choice(["", "", "", "x", "y"]), parent)
            run.fact(record_pb2.KIND_RUN_START, time)
            runs.append(run)
            working.append(run)
            continue
        run, draw, path = chance.choice(working), chance.random(), chance.choice(FILES)
        if draw < 0.02 or (draw < 0.25 and not run.calling):
            working.remove(run)
            if not run.calling:
                run.fact(record_pb2.KIND_RUN_END, time, ends_run=True)
        elif run.calling:
            _conclude(chance, run, time, files)
        elif draw < 0.3:
            _read(run, Read(time, chance.choice(PAGES), None))
        elif draw < 0.33:
            _read(run, Read(time, "payroll.csv", "salaries", private=True))
        elif draw < 0.6:
            _read(run, Read(time, path, files[path] if chance.random() < 0.9 else None))
        elif draw < 0.65:
            run.writes.append(Write(run, path, time, time + 1, files[path], is_commit=True))
            commit = {"id": sha(str(time)).hex()[:40]}
            run.fact(record_pb2.KIND_COMMIT, time, commit=commit, writes=[access(path, files[path])])
        else:
            run.calling = Write(run, path, time, time + 1)
            run.writes.append(run.calling)
            call = Call(tool="edit", effect=Call.EFFECT_CONSEQUENTIAL)
            run.calling.intent = run.fact(record_pb2.KIND_INTENT, time, call=call, writes=[access(path)])
    return runs


def _read(run, read):
    run.reads.append(read)
    level = record_pb2.SENSITIVITY_PRIVATE if read.private else None
    run.fact(record_pb2.KIND_READS, read.time, reads=[access(read.path, read.content, sensitivity=level)])


def _conclude(chance, run, time, files):
    write, run.calling, draw = run.calling, None, chance.random()
    write.cutoff, result = time, Call.RESULT_OK
    if draw < 0.15:
        run.writes.remove(write)
        result = Call.RESULT_REFUSED
    elif draw < 0.55:
        write.kept = files[write.path]
        write.content = files[write.path] = f"{write.kept}, and a note at {time}"
    elif draw < 0.92:
        write.content = files[write.path] = chance.choice([f"text at {time}"] * 3 + ["a common text"])
    written = access(write.path, write.content, kept_sha256=sha(write.kept) if write.kept else None)
    run.fact(
        record_pb2.KIND_OUTCOME,
        write.began,
        end_time_unix_nano=time,
        intent=write.intent,
        call=Call(tool="edit", result=result),
        writes=[written] if result == Call.RESULT_OK else [],
    )


class Model:
    """Influence is held by runs, and by appends, which keep text that their run has not read."""

    def __init__(self, runs, owner=None):
        self.runs = [run for run in runs if owner in (None, run.owner)]
        self._writes = [write for run in self.runs for write in run.writes]
        self._edges = [edge for run in self.runs for edge in self._edges_into(run)]

    def _edges_into(self, run):
        """Each is who gives and who takes, both as (holder, from when, until when)."""
        for read in run.reads:
            for write in self._writes:
                if self._may_have_seen(run, read, write):
                    yield from self._giving(write, (run, read.time, read.time))
        own = {write.content for write in run.writes if not write.is_commit}
        for later, write in itertools.product(run.writes, self._writes):
            if later.is_commit and later.content not in own and write.content == later.content:
                yield (write.run, write.began, write.cutoff), (run, later.began, later.began)
            overlaps = write.kept and write.path == later.path and write.cutoff > later.began
            if later.kept and not write.is_commit and (write.content == later.kept or overlaps):
                yield from self._giving(write, (later, later.began, later.cutoff - 1))
        relatives = [other for other in self.runs if other.owner == run.owner]
        for other in relatives:
            if other.name == run.parent:
                yield (other, 0, NEVER), (run, run.started, run.started)
            if other.parent == run.name:
                yield (other, other.started, NEVER), (run, 0, NEVER)
        turns = [other for other in relatives if other.conversation == run.conversation != ""]
        for earlier in [other for other in turns if other.started < run.started][-1:]:
            yield (earlier, 0, NEVER), (run, run.started, NEVER)

    def _giving(self, write, taker):
        yield (write.run, write.began, write.cutoff), taker
        if write.kept:
            yield (write, write.began, write.cutoff), taker

    def _may_have_seen(self, run, read, write):
        if read.content and write.content:
            return read.content == write.content
        replacing = [
            other.began
            for other in self._writes
            if (other.path, other.content, other.run.owner) == (read.path, read.content, run.owner)
            and read.content
            and not other.kept
            and other.began <= read.time
        ]
        return write.path == read.path and write.began >= max(replacing, default=0)

    def spread(self, is_source):
        """For each number of steps, from none on: since when each run is reached in so many or fewer."""
        reached = {}
        for run in self.runs:
            for read in reversed(run.reads):
                if is_source(read):
                    reached[run] = read.time
        levels = []
        while not levels or reached != levels[-1]:
            while (more := self._step(reached, Write)) != reached:
                reached = more
            levels.append(reached)
            reached = self._step(reached, Run)
        return [{run: time for run, time in level.items() if isinstance(run, Run)} for level in levels]

    def _step(self, reached, kind):
        more = dict(reached)
        for (giver, began, cutoff), (taker, time, until) in self._edges:
            since = reached.get(giver, NEVER)
            if isinstance(taker, kind) and since < cutoff and max(since, began) <= until:
                more[taker] = min(more.get(taker, NEVER), max(since, began, time))
        return more


def depth_of(run, levels, cutoff=NEVER):
    return next((depth for depth, level in enumerate(levels) if level.get(run, NEVER) < cutoff), None)
