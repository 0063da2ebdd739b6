"""Exports and day files, each checked by `verify`."""

import json
import time

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.base.times import DAY, format_time, utc_day
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.formats.jsonl_format import (
    MalformedLine,
    disagreeing_keys,
    format_record,
    parse_line,
)
from flight_recorder_processor.export.forwarding.interface import Hold
from flight_recorder_processor.records.json_form import record_json
from flight_recorder_proto.record_pb2 import Record
from tests.support import otlp
from tests.support.cli import cli
from tests.support.destinations import RUN, forward, forwarder_for
from tests.support.entries import fact_entry
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token

FILES = 'type = "jsonl"\ndirectory = "files"\n'
FIRST_DAY = time.time_ns() // DAY * DAY - 5 * DAY


def verified(file, data):
    """The seqs in a file, which must verify under the log's first key."""
    start = cli("export", "--kind", "log_start", "--data", data).stdout.splitlines()[1]
    key = json.loads(start)["log_start"]["verifier_key"]
    report = cli("verify", file, "--key", key, "--json").json
    assert report["ok"], report
    return [line["seq"] for line in map(json.loads, file.read_text().splitlines()) if "raw" in line]


def exported(data, *flags):
    result = cli("export", "--data", data, *flags)
    assert result.code == 0, result.stderr
    (file := data.parent / "export.jsonl").write_text(result.stdout)
    return file


@pytest.fixture
def days(data):
    """Three days of 70 facts each, in runs a and b by turns, with a key rotation on the second."""
    now = [FIRST_DAY]
    with open_recorder(load_config(data=data), clock=lambda: now[0]) as recorder:
        for day in range(3):
            now[0] = FIRST_DAY + day * DAY
            recorder.writer.append([fact_entry(day * 70 + n, run=f"run_{'ab'[n % 2]}") for n in range(70)])
            if day == 1:
                recorder.writer.rotate_key()
        yield recorder


def test_the_json_of_a_record_never_changes():
    record = Record(
        seq=5120,
        time_unix_nano=1_796_140_965_000_000_000,
        prev_hash=b"\x09" * 32,
        kind="KIND_COMMIT",
        run="run_c04e",
        provenance={"principal": "agt_release", "lease": "lse_a81f"},
        reads=[{"path": "a", "ranges": [{"end": 2**60}], "origin": "ORIGIN_OBSERVED"}],
        writes=[{"path": "docs/rollback.md"}],
        retrieval={"hits": [{"score": float("nan")}]},
        decision={"effect": "allow", "rule": "docs-writes"},
        taint={"sensitivity": "SENSITIVITY_PRIVATE"},
        otlp={"span": otlp.span("work", {"n": 1, "list": [True]}).SerializeToString()},
        commit={"id": "4be07d1"},
        lease={"id": "lse_old"},
    )
    line = record_json(record.SerializeToString())
    assert list(line)[-3:] == ["prev_hash", "hash", "raw"]
    assert {key: line[key] for key in list(line)[:-2]} == {
        "seq": 5120,
        "time": "2026-12-01T16:02:45.000000000Z",
        "kind": "commit",
        "run": "run_c04e",
        "principal": "agt_release",
        "lease": "lse_a81f",
        "name": "work",
        "attributes": {"n": 1, "list": [True]},
        "reads": [
            {"path": "a", "ranges": [{"unit": "line", "start": 0, "end": str(2**60)}], "origin": "observed"}
        ],
        "writes": [{"path": "docs/rollback.md"}],
        "retrieval": {"operation": "search", "hits": [{"score": "nan"}]},
        "decision": {"effect": "allow", "rule": "docs-writes"},
        "taint": {"external": False, "sensitivity": "private"},
        "otlp": {},
        "commit": {"id": "4be07d1"},
        "lease_terms": {"id": "lse_old"},
        "subject": {"path": "docs/rollback.md", "commit": "4be07d1"},
        "prev_hash": "sha256:" + "09" * 32,
    }


@given(st.text(), st.floats(), st.integers(0, 2**64 - 1))
def test_an_honest_line_is_one_line_and_agrees_with_its_bytes(text, score, number):
    record = Record(
        run=text, end_time_unix_nano=number, retrieval={"result_count": number, "hits": [{"score": score}]}
    )
    line = format_record(record.SerializeToString())
    assert len(line.decode("ascii").splitlines()) == 1
    assert disagreeing_keys(parse_line(line)) == []


def test_a_changed_added_removed_or_repeated_key_is_noticed():
    line = record_json(Record(run="a", taint={"external": True}, no_intent=True).SerializeToString())
    edited = {key: value for key, value in line.items() if key != "taint"} | {"no_intent": 1, "x": None}
    assert disagreeing_keys(parse_line(json.dumps(edited))) == ["no_intent", "taint", "x"]
    with pytest.raises(MalformedLine, match="twice"):
        parse_line('{"run": "b", ' + json.dumps(line)[1:])


def test_a_whole_export_is_signed_to_its_end_and_appends_nothing(days, data):
    size = days.writer.size
    file = exported(data)
    assert verified(file, data) == list(range(size)) and days.store.records.size(days.writer.log) == size
    assert json.loads(file.read_text().splitlines()[0])["seq"] == 0


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        (["--run", "run_b"], 105),
        (["--since", utc_day(FIRST_DAY + 2 * DAY)], 71),
        (["--since", format_time(FIRST_DAY + 1), "--until", utc_day(FIRST_DAY + 2 * DAY)], 72),
        (["--kind", "day_seal"], 2),
    ],
)
def test_a_partial_export_states_its_range_and_cannot_lose_a_line(days, data, flags, count):
    file = exported(data, *flags)
    seqs, lines = verified(file, data), file.read_text().splitlines(keepends=True)
    stated = json.loads(lines[0])["range"]
    assert (len(seqs), stated["start"], stated["end"]) == (count, seqs[0], seqs[-1] + 1)
    for removed in (0, 1, len(lines) - 2, len(lines) - 1):
        file.write_text("".join(lines[:removed] + lines[removed + 1 :]))
        assert cli("verify", file).code == 1


def test_an_export_and_day_files_after_a_prune_verify(data):
    now = [FIRST_DAY]
    with open_recorder(load_config(data=data), clock=lambda: now[0]) as recorder:
        recorder.writer.append([fact_entry(counter) for counter in range(70)])
        now[0] += DAY
        recorder.writer.append([fact_entry(70)])
    pruned = cli("prune", "--before", utc_day(FIRST_DAY + DAY), "--yes", "--data", data)
    assert pruned.code == 0, pruned.stderr
    seqs = verified(exported(data), data)
    assert seqs[:3] == [0, 71, 72]
    with open_recorder(load_config(data=data)) as recorder:
        forward(recorder, FILES)
    assert in_files(data) == seqs


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--run", "run_x"], 3, "no run"),
        (["--format", "xml"], 2, "jsonl, ocsf"),
        (["--since", "yesterday"], 2, "not a time"),
        (["--since", "1h", "--until", "2h"], 2, "must be before"),
        (["--kind", "spans"], 2, "not a kind"),
    ],
)
def test_a_bad_selection_gets_an_error_and_no_output(run, data, flags, code, message):
    result = cli("export", "--data", data, *flags)
    assert (result.code, result.stdout) == (code, "") and message in result.stderr


def test_a_run_includes_spans_that_only_share_its_trace(run, data):
    [stored] = otlp.ingest(run, otlp.span(trace_id=b"\x7a" * 16))
    otlp.ingest(run, otlp.span())
    assert verified(exported(data, "--run", RUN), data) == list(range(1, stored.seq + 1))


def test_a_remote_export_is_scoped_to_its_caller_and_recorded(data):
    with open_recorder(load_config(data=data)) as recorder:
        recorder.writer.append([fact_entry(n, f"run_{n % 2}", owner=f"usr_{n % 2}") for n in range(6)])
    token = create_token(data, "reader", "read", "usr_1")
    with Server(data) as server:
        remote = ("--url", server.url, "--token")
        # The last is the making of the token.
        assert verified(exported(data, *remote, token), data) == [2, 4, 6, 7]
        assert "usr_0" not in exported(data, *remote, token, "--format", "csv").read_text()
        assert cli("export", *remote, token, "--run", "run_0").code == 3
        assert cli("export", *remote, "wrong").code == 4
        assert httpx.get(f"{server.url}/api/v1/export?rum=x", headers=bearer(token)).status_code == 400
        lines = exported(data, *remote, ADMIN_TOKEN, "--kind", "access").read_text().splitlines()
    exports = [line for line in map(json.loads, lines) if line.get("access", {}).get("action") == "export"]
    assert [(line["source"]["token"], line["access"]["detail"]) for line in exports] == [
        ("reader", "format=jsonl"),
        ("reader", "format=csv"),
    ]
    assert cli("export", *remote, token).code == 4


def day_files(data):
    return sorted((data / "files").iterdir())


def in_files(data):
    return [seq for file in day_files(data) for seq in verified(file, data)]


def test_each_day_has_a_file_that_ends_with_its_seal(days, data):
    forward(days, FILES)
    assert in_files(data) == list(range(days.writer.size))
    assert [file.name[:10] for file in day_files(data)] == [utc_day(FIRST_DAY + n * DAY) for n in range(3)]
    assert json.loads(day_files(data)[0].read_text().splitlines()[-2])["kind"] == "day_seal"
    assert day_files(data)[0].stat().st_mode & 0o777 == 0o600


def test_a_file_grows_in_one_section_across_a_key_rotation(recorder, data):
    with forwarder_for(recorder, FILES) as forwarder:
        for counter in range(3):
            recorder.writer.append([fact_entry(counter)])
            forwarder.deliver()
            recorder.writer.rotate_key()
        forwarder.deliver()
    assert in_files(data) == list(range(7))
    assert day_files(data)[0].read_text().count('{"range"') == 1


@pytest.mark.parametrize("lost_bytes", [0, 1, 30, 400, 10**6])
def test_a_crash_before_the_cursor_moved_leaves_no_torn_or_repeated_line(days, data, lost_bytes):
    cursor = forward(days, FILES)
    position, file = cursor.position(), day_files(data)[-1]
    before = file.stat().st_size
    days.writer.append([fact_entry(1000), fact_entry(1001)])
    forward(days, FILES)
    file.write_bytes(file.read_bytes()[: max(before, file.stat().st_size - lost_bytes)])
    cursor.move(position)
    days.writer.append([fact_entry(1002)])
    forward(days, FILES)
    assert in_files(data) == list(range(days.writer.size))


def test_a_replay_writes_a_deleted_file_again_and_leaves_the_others(days, data):
    cursor = forward(days, FILES)
    day_files(data)[1].unlink()
    cursor.move(0)
    forward(days, FILES)
    assert in_files(data) == list(range(days.writer.size))


def test_files_of_some_kinds_verify_too(days, data):
    forward(days, FILES + 'kinds = ["key_rotation"]')
    assert in_files(data) == [142] and len(day_files(data)) == 1


def test_a_folder_that_cannot_be_written_holds_the_cursor(days, data):
    (data / "files").write_text("a file")
    with pytest.raises(Hold, match="cannot be written"):
        forward(days, FILES)
