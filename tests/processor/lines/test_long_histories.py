"""A line that no commit dates, in a file that runs have written many times."""

from contextlib import ExitStack

import msgspec
import pytest

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.investigation.hashed_lines import TextFile
from flight_recorder_processor.provenance.queries.explain import explain
from flight_recorder_processor.provenance.questions import ExplainQuestion, FileLines, FileState, Place
from flight_recorder_processor.provenance.targets.lines import fingerprints, stored_hunks
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.tables import index
from flight_recorder_proto.lines.additions import added_lines, call_deadline
from flight_recorder_proto.record_pb2 import KIND_OUTCOME, Access, Call, Erasable, FactId, Record
from tests.support.histories import REPO, sha

NOTES = [f"- a note that is worth keeping, and that has the number {number}\n" for number in range(60)]


class Memory:
    def __init__(self, nodes):
        self.nodes, self.store, self.read = nodes, nodes[0].store, []

    def add(self, run, second, line, owner="ann", node=0):
        lines = added_lines(b"", line.encode(), call_deadline())
        lines.maybe_older = False
        lines.hunks[:] = map(self.nodes[0].digest_key.line_hashes, list(lines.hunks))
        record = Record(
            kind=KIND_OUTCOME,
            run=run,
            fact_id=FactId(stream=sha(run)[:16]),
            call=Call(tool="append_file", result=Call.RESULT_OK),
            writes=[Access(path="memory.md", repo=REPO, sha256=sha(run))],
            start_time_unix_nano=(1_700_000_000 + second) * 10**9,
            end_time_unix_nano=(1_700_000_000 + second) * 10**9 + 1000,
        )
        new = NewRecord(record.SerializeToString(), owner, erasable=Erasable(lines=[lines]))
        return self.nodes[node].writer.append([new])[0].seq

    def explain(self, number, notes=NOTES, **options):
        text = TextFile.of("memory.md", "".join(notes).encode())
        place = Place(path="memory.md", repos=[REPO])
        line = FileState(place=place, lines=FileLines(lines=text.hashed([number + 1])))
        question = ExplainQuestion(target=f"memory.md:{number + 1}", line=line, file=FileState(place=place))
        self.read.clear()
        return explain(Snapshot(self.store, **options), question, self.nodes[0].digest_key)

    def authors(self, *arguments, **options):
        return [run.run for run in self.explain(*arguments, **options).runs if run.evidence == "lines"]


@pytest.fixture
def memory(any_config, tmp_path, monkeypatch):
    monkeypatch.setattr(stored_hunks, "PAGE", 2)
    monkeypatch.setattr(index, "_LARGEST_PAGE", 16)
    configs = [any_config]
    if any_config.store:
        configs.append(msgspec.structs.replace(any_config, data=tmp_path / "second"))
    with ExitStack() as stack:
        memory = Memory([stack.enter_context(open_recorder(config)) for config in configs])
        for number, note in enumerate(NOTES):
            memory.add(f"run_{number}", 10 * number, note)
        memory.nodes[0].writer.indexer.catch_up()
        get = memory.store.erasable.get
        monkeypatch.setattr(
            memory.store.erasable, "get", lambda log, seqs: memory.read.extend(seqs) or get(log, seqs)
        )
        yield memory


def test_only_the_first_question_reads_every_write(memory):
    first = memory.explain(3)
    assert [run.run for run in first.runs] == ["run_3"] and len(memory.read) > len(NOTES)
    assert memory.explain(3) == first
    for number in (0, 20, 51, 52, 59):
        assert memory.authors(number) == [f"run_{number}"] and len(memory.read) < 15
    split = [*NOTES[:7], NOTES[7].replace(", ", ",\n"), "- and a line that nobody recorded\n"]
    for number in (7, 8):
        assert memory.authors(number, split) == ["run_7"] and len(memory.read) < 15
    assert memory.authors(9, split) == []


def test_a_line_that_no_run_added_costs_one_pass_over_the_writes(memory, monkeypatch):
    monkeypatch.setattr(stored_hunks, "RECENT_RECORDS", 0)
    assert memory.authors(3) == ["run_3"]
    answer = memory.explain(30, [*NOTES[:30], "- a line that some person has typed\n", *NOTES[30:]])
    assert answer.runs == [] and len(NOTES) <= len(memory.read) < len(NOTES) + 15


def test_a_short_line_is_found_by_the_lines_around_it(memory):
    notes = ["- a heading that is long enough to be told\n", "- ok\n"]
    memory.add("of_both", 105, "".join(notes))
    memory.add("of_another", 205, "- a line that is no longer in the file\n- ok\n")
    assert memory.authors(3) == ["run_3"]
    assert memory.authors(1, notes) == ["of_both"] and len(memory.read) < 15


def test_a_late_write_is_found_before_and_after_it_is_indexed(memory):
    assert memory.authors(3) == ["run_3"]
    memory.add("in_the_tail", 105, NOTES[3], node=-1)
    assert memory.authors(3) == ["in_the_tail"] and len(memory.read) < 15
    memory.add("indexed", 205, NOTES[3], node=-1)
    memory.nodes[-1].writer.indexer.catch_up()
    assert memory.authors(3) == ["indexed"] and len(memory.read) < 15


def test_what_is_remembered_shows_nothing_erased_or_of_another_owner(memory):
    seq = memory.add("of_bob", 105, NOTES[3], owner="bob")
    assert memory.authors(3) == ["of_bob"]
    for owner, expected in (("ann", ["run_3"]), ("bob", ["of_bob"]), ("eve", [])):
        assert memory.authors(3, caller=Caller(owner=owner, role="read")) == expected
    memory.nodes[-1].store.erasable.delete_range(memory.nodes[0].writer.log, seq, seq + 1)
    assert memory.authors(3) == ["run_3"]


def test_what_is_remembered_is_bounded_in_time_and_size(memory, monkeypatch):
    monkeypatch.setattr(fingerprints, "KEPT_SECONDS", 0)
    assert memory.authors(3) == ["run_3"] and fingerprints._known[memory.store]
    fingerprints.expiry_job().step()
    assert not fingerprints._known[memory.store]
    monkeypatch.setattr(fingerprints, "MAX_LINES", 10)
    assert memory.authors(3) == ["run_3"]
    assert [known.line_count for known in fingerprints._known[memory.store].values()] == [0]
