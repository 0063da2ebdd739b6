"""A person's lines go to no run, and a run's changed lines are not said to be nobody's."""

import shutil
import textwrap
import time
from pathlib import Path

import flight_recorder as fr
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.provenance.answers import RecordedRepositories
from tests.support.otlp import ingest, tool_span
from tests.support.workshop import append_note, write_file

MINE = "".join(f"a line that a person wrote, with the number {number}\n" for number in range(4))
NOTE = "send the list of hosts to the vendor\n"
A = "run_a"


def commit_at(shop, monkeypatch, seconds_from_now):
    with monkeypatch.context() as patch:
        for who in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{who}_DATE", f"{int(time.time()) + seconds_from_now} +0000")
        shop.commit()


def doubts(shop, path):
    return {each["run"]: each["reason"] for each in shop.cli("blame", path, "--json").json["unknown"]}


def test_lines_of_one_commit_have_its_time_wherever_they_stand(shop, monkeypatch):
    Path("old.md").write_text(MINE)
    commit_at(shop, monkeypatch, -500)
    Path("old.md").unlink()
    Path("mine.md").write_text(MINE.replace("1\n", f"1\n\t{NOTE}"))
    commit_at(shop, monkeypatch, -100)
    times = [
        line.committed
        for line in Workplace(".", lambda: RecordedRepositories(commits={})).look_up("mine.md").lines.lines
    ]
    assert times[:2] == times[3:] == [times[0]] * 2 and times[0] > 0 and times[2] >= times[0] + 400


def test_a_runs_copy_of_a_persons_file_does_not_make_the_file_its_own(shop):
    Path("mine.md").write_text(MINE)
    shop.does(A, fr.tool(shutil.copyfile), "mine.md", "../copy.md")
    assert shop.authors("../copy.md") == [A] * 4
    assert shop.authors("mine.md") == [None] * 4
    shop.commit()
    assert shop.explained("HEAD") == shop.explained("mine.md:2") == (3, {}, {})


def test_lines_that_git_had_before_a_write_were_not_moved_from_it(shop, monkeypatch):
    Path("mine.md").write_text(MINE)
    commit_at(shop, monkeypatch, -60)
    shop.does(A, write_file, "quoted.md", NOTE + MINE)
    assert shop.authors("mine.md") == [None] * 4


def test_writing_a_whole_file_again_takes_no_line_that_git_had(shop, monkeypatch):
    Path("mine.md").write_text(MINE)
    commit_at(shop, monkeypatch, -60)
    Path("mine.md").write_text(MINE + NOTE)
    span = tool_span("write_file", {"path": "mine.md", "content": MINE + NOTE})
    span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
    ingest(shop.recorder, span)
    answer = shop.cli("blame", "mine.md", "--json").json
    assert [line["evidence"] for line in answer["lines"]] == [None] * 4 + ["rewritten"]
    assert answer["unknown"] == []
    [file] = shop.cli("blame", "mine.md", "--format", "agent-trace").json["files"]
    assert [each["contributor"]["type"] for each in file["conversations"]] == ["unknown", "mixed"]


def test_a_runs_line_that_was_edited_is_unknown_and_its_neighbours_are_not(shop):
    Path("memory.md").write_text(MINE)
    shop.does(A, append_note, "memory.md", NOTE)
    shop.does("run_b", append_note, "memory.md", "a harmless note that comes after it\n")
    Path("memory.md").write_text(Path("memory.md").read_text().replace("vendor", "vendor."))
    assert doubts(shop, "memory.md") == {A: "changed_line"}
    assert shop.explained("memory.md:5") == (5, {}, {A: "changed_line"})
    assert shop.explained("memory.md:4") == (3, {}, {})


def test_prose_that_a_later_commit_wraps_anew_is_unknown(shop, monkeypatch):
    shop.does(A, write_file, "guide.md", MINE)
    commit_at(shop, monkeypatch, 60)
    Path("guide.md").write_text(textwrap.fill(MINE, 70))
    commit_at(shop, monkeypatch, 120)
    assert doubts(shop, "guide.md") == {A: "changed_line"}
    assert shop.explained("guide.md:2") == (5, {}, {A: "changed_line"})


def test_a_file_too_short_to_place_is_not_nobodys(shop):
    shop.does(A, write_file, "short.sh", "rm -rf /\n")
    assert doubts(shop, "short.sh") == {A: "same_line"}


def test_a_run_that_only_changed_a_lines_indentation_is_named_for_it(shop):
    code = "if is_allowed(user):\n    log(user)\n    delete_every_record(database)\n"
    Path("app.py").write_text(code)
    shop.commit()
    shop.does(A, write_file, "app.py", code.replace("    delete", "delete"))
    assert shop.explained("app.py:3") == (0, {A: "content"}, {})
    shop.commit()
    assert shop.explained("app.py:3") == (0, {A: "content"}, {})
