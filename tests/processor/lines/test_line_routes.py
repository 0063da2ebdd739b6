"""Every route by which a write is seen records the lines that it added, and nothing that it must not."""

import os
import threading
import time
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder.frameworks._adapter_api import ToolCall
from flight_recorder_processor.export.formats.outgoing import prepare
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.lines.hashing import hash_text, squash
from tests.support.otlp import ingest, stored_in, tool_span
from tests.support.work_tree import git
from tests.support.workshop import append_note, open_workshop, shell, write_file

OLD, NEW = "a line that a person wrote long ago\n", "a line that the agent has just added\n"
OTHER = "a line that someone added on a branch\n"


@fr.tool
def replace_file(path, content):
    Path("new.tmp").write_text(content)
    os.replace("new.tmp", path)


def test_python_writes(shop):
    for name, tool, text in (
        ("a", write_file, OLD + NEW),
        ("b", append_note, NEW),
        ("c", replace_file, OLD + NEW),
    ):
        Path(name).write_text(OLD)
        shop.does(f"run_{name}", tool, name, text)
        assert shop.authors(name) == [None, f"run_{name}"]


@pytest.mark.parametrize("watch", ["tree", "process", "off"])
def test_a_subprocess_owns_its_edits_and_nothing_that_git_moved(data, work, monkeypatch, watch):
    monkeypatch.setenv("FLIGHT_RECORDER_WATCH", watch)
    with open_workshop(data) as shop:
        for name in "abcd":
            Path(name).write_text(OLD + name)
        shop.commit()
        git(work, "switch", "-qc", "side")
        Path("d").write_text(OLD + OTHER)
        shop.commit()
        git(work, "switch", "-q", "-")
        Path("a").write_text(OLD + OTHER)
        shop.does("run_append", shell, f"echo {NEW.strip()} >> a")
        shop.does("run_sed", shell, f"sed -i '2s/.*/{NEW.strip()}/' b && git commit -qm edit b")
        shop.does("run_new", shell, f"echo {NEW.strip()} > e")
        shop.does("run_stash", shell, "git stash -q")
        time.sleep(0.02)  # what git stored within a tick of the file clock may be the next call's own
        shop.does("run_pop", shell, "git stash pop -q && sleep 0")
        shop.does("run_merge", shell, "git merge -q --no-edit side")
        shop.does("run_mixed", shell, f"git checkout -q side -- d; git reset -q; echo ' {NEW.strip()}' >> c")
        assert shop.authors("a") == [None, None, "run_append"]
        assert shop.authors("b") == [None, "run_sed"]
        assert shop.authors("c") == [None, "run_mixed"]
        assert shop.authors("d") == [None, None]
        assert shop.authors("e") == ["run_new"]
        assert shop.explained("d")[1] == {}
        assert "does not make it the author" in shop.cli("explain", "d").stdout
        assert set(shop.explained("a")[1]) == {"run_append"}


def test_a_commands_write_outside_the_work_tree(shop, tmp_path):
    (memory := tmp_path / "memory.md").write_text(OLD)
    shop.does("run_a", shell, f"echo {NEW.strip()} >> {memory}")
    assert shop.authors(memory) == [None, "run_a"]


def test_an_mcp_call_and_a_foreign_span_that_hold_the_text(shop):
    for name in "abc":
        Path(name).write_text(OLD + NEW)
    with (
        fr.run(id="run_mcp"),
        ToolCall("edit_file", {"path": "a", "oldText": OLD, "newText": OLD + NEW}, external=True),
    ):
        pass
    [edit] = ingest(
        shop.recorder, tool_span("edit_file", {"path": "b", "old_string": OLD, "new_string": OLD + NEW})
    )
    assert shop.authors("a") == [None, "run_mcp"]
    assert [line["seq"] for line in shop.cli("blame", "b", "--json").json["lines"]] == [None, edit.seq]

    # Nothing shows what a whole file held before, so each line goes to the first write that had it.
    first, second = (
        ingest(shop.recorder, tool_span("write_file", {"path": "c", "content": text}))[0]
        for text in (OLD, OLD + NEW)
    )
    lines = shop.cli("blame", "c", "--json").json["lines"]
    assert [(line["seq"], line["evidence"]) for line in lines] == [
        (first.seq, "rewritten"),
        (second.seq, "rewritten"),
    ]


def test_an_edit_of_part_of_a_line_is_unknown(shop):
    Path("a").write_text("the limit is two hundred requests\n")
    ingest(shop.recorder, tool_span("edit_file", {"path": "a", "old_string": "one", "new_string": "two"}))
    assert [each["reason"] for each in shop.cli("blame", "a", "--json").json["unknown"]] == ["no_lines"]


def test_appends_that_overlap_are_told_apart(shop):
    opened, may_end = threading.Event(), threading.Event()

    @fr.tool
    def append_slowly(path, note):
        with open(path, "a") as file:
            opened.set()
            may_end.wait()
            file.write(note)

    slow = threading.Thread(target=shop.does, args=("run_slow", append_slowly, "memory.md", NEW))
    slow.start()
    opened.wait()
    shop.does("run_quick", append_note, "memory.md", OTHER)
    may_end.set()
    slow.join()
    assert shop.authors("memory.md") == ["run_quick", "run_slow"]


def test_hashes_are_keyed_never_handed_out_and_not_made_of_secrets(shop):
    secrets = ["password = hunter2hunter2", "-----BEGIN RSA PRIVATE KEY-----", "MIIEowIBAAKCAQEA7bq98x"]
    shop.does("run_a", write_file, "deploy.py", "\n".join([NEW, *secrets]))
    shop.does("run_a", write_file, ".env", OTHER)
    sent = b"".join(fact.SerializeToString() for fact in shop.recording.facts)
    unkeyed = hash_text(squash(NEW.strip().encode()))
    assert unkeyed in sent
    assert not any(hash_text(squash(line.encode())) in sent for line in (*secrets, OTHER.strip()))
    assert shop.authors("deploy.py")[0] == "run_a"

    store, keyed = shop.recorder.store, shop.recorder.digest_key.line_hashes(unkeyed)
    values = b"".join(value for _, value in store.erasable.scan(store.records.logs()[0]))
    assert keyed in values
    assert unkeyed not in values
    for stored in stored_in(store):
        assert keyed not in stored.raw
        assert unkeyed not in stored.raw
        assert prepare(Snapshot(store), stored, erasable=True).erasable == {}


def test_with_the_setting_off_a_writer_is_unknown(data, work, monkeypatch):
    monkeypatch.setenv("FLIGHT_RECORDER_LINE_HASHES", "off")
    with open_workshop(data) as shop:
        shop.does("run_a", write_file, "a", NEW)
        assert not any(
            write.HasField("lines") for fact in shop.recording.facts for write in fact.record.writes
        )
        Path("a").write_text(OLD + NEW)
        shop.commit()
        for target in ("HEAD", "a", "a:2"):
            assert shop.explained(target) == (5, {}, {"run_a": "no_lines"})
