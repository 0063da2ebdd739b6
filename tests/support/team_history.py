"""A team's runs in one repository, which share a rules file, a memory file and a shell.

Each run reads three common files and 3 of 200 sources, and searches. One in twenty reads a page of
documentation, seven in ten start a program, half rewrite a source, and three in ten add a note to the memory.
Every other run is a turn of a conversation of 300. Run 100 reads POISON, and adds a note.
Each write adds one line, and has its hash.
"""

import hashlib
import random
import time

from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto import record_pb2
from flight_recorder_proto.lines.hashing import WITHHELD, hash_text, squash
from flight_recorder_proto.record_pb2 import Access, Call, Erasable, FactId, Gap, Provenance, Record
from tests.support.histories import REPO, sha

POISON, POISONED_RUN = "https://evil.example/post", 100
MEMORY = "memory.md"

_COMMON = ("AGENTS.md", "README.md", MEMORY)
_SOURCES = [f"src/module_{number}.py" for number in range(200)]
_RUNS_PER_APPEND = 100


class TeamHistory:
    def __init__(self, most_runs):
        self.runs = 0
        self.notes = [f"first text of {MEMORY}\n"]
        """The lines of the memory."""
        self.poisoned_line = None
        self._start = time.time_ns() - (most_runs + 60) * 10**9
        # Running hashes, so that a note costs the same however long the memory is.
        self._files = {
            path: hashlib.sha256(f"first text of {path}\n".encode()) for path in (*_COMMON, *_SOURCES)
        }

    @property
    def seconds(self):
        """When the last run had ended."""
        return self._start // 10**9 + self.runs + 1

    def record(self, recorder, until):
        """Appends runs, until there are so many."""
        while self.runs < until:
            runs = [
                self._next_run(recorder.digest_key) for _ in range(min(_RUNS_PER_APPEND, until - self.runs))
            ]
            recorder.writer.append(
                [NewRecord(each.SerializeToString(), erasable=value) for run in runs for each, value in run]
            )

    def _next_run(self, key):
        number, self.runs = self.runs, self.runs + 1
        chance, records, stream = random.Random(number), [], sha(f"stream {number}")[:16]
        conversation = number // 600 if number % 2 else None
        claims = Provenance(
            principal="agt_dev",
            purpose=f"task {number}",
            on_behalf_of=f"usr_{(number if conversation is None else conversation) % 20}",
            conversation=None if conversation is None else {"hmac": sha(f"talk {conversation}")[:16]},
        )

        def fact(kind, erasable=None, **fields):
            began, fact_id = (
                self._start + number * 10**9 + len(records) * 10**6,
                FactId(stream=stream, counter=len(records)),
            )
            record = Record(
                kind=kind, run=f"run_{number}", trace_id=stream, provenance=claims, fact_id=fact_id, **fields
            )
            record.start_time_unix_nano, record.end_time_unix_nano = began, began + 1000
            records.append((record, erasable))
            return fact_id

        def act(tool, **fields):
            intent = fact(record_pb2.KIND_INTENT, call=Call(tool=tool, effect=Call.EFFECT_CONSEQUENTIAL))
            fact(
                record_pb2.KIND_OUTCOME, call=Call(tool=tool, result=Call.RESULT_OK), intent=intent, **fields
            )

        def added(line, before=""):
            hashes = (
                hash_text(squash(text.strip().encode())) if text else WITHHELD for text in (before, line, "")
            )
            return Erasable(lines=[{"hunks": [key.line_hashes(b"".join(hashes))]}])

        sources = chance.sample(_SOURCES, 3)
        fact(record_pb2.KIND_RUN_START)
        fact(record_pb2.KIND_READS, reads=[self._file(path) for path in (*_COMMON, *sources)])
        query = Erasable(query=f"how to {chance.randrange(300)}")
        fact(record_pb2.KIND_RETRIEVAL, query, call=Call(tool="wiki"), retrieval={"result_count": 0})
        if chance.random() < 0.05 or number == POISONED_RUN:
            page = POISON if number == POISONED_RUN else f"https://docs.example/guide/{number}"
            read = Access(path=page, sha256=sha(page), origin=record_pb2.ORIGIN_DECLARED, external=True)
            fact(record_pb2.KIND_READS, reads=[read])
        if chance.random() < 0.7:
            act("bash", gaps=[Gap(reason=Gap.REASON_SUBPROCESS, detail="sh")])
        if chance.random() < 0.5:
            line = f"# this was written by run {number}\n"
            self._files[sources[0]] = hashlib.sha256(line.encode())
            act("write_file", erasable=added(line), writes=[self._file(sources[0])])
        if chance.random() < 0.3 or number == POISONED_RUN:
            kept, line = self._files[MEMORY].digest(), f"- a note worth keeping, from run {number}\n"
            self._files[MEMORY].update(line.encode())
            act(
                "append_file",
                erasable=added(line, self.notes[-1]),
                writes=[self._file(MEMORY, kept_sha256=kept)],
            )
            self.notes.append(line)
            if number == POISONED_RUN:
                self.poisoned_line = len(self.notes)
        fact(record_pb2.KIND_RUN_END, ends_run=True)
        return records

    def _file(self, path, **fields):
        return Access(
            path=path,
            repo=REPO,
            sha256=self._files[path].digest(),
            origin=record_pb2.ORIGIN_OBSERVED,
            sensitivity=record_pb2.SENSITIVITY_PRIVATE,
            **fields,
        )
