"""Several logs in one PostgreSQL: nodes witness each other, and retention spans them."""

import time
from types import SimpleNamespace

import pytest

from flight_recorder_processor.anchors.anchor import Forked
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.writing import checkpoints
from tests.support.anchors import anchor_now, statuses
from tests.support.cli import cli
from tests.support.evidence import (
    DAYS,
    append,
    assert_intact,
    faults,
    key_of,
    read_entry,
    verify,
    write_history,
)
from tests.support.postgres import execute


@pytest.fixture
def url(postgres):
    return postgres.new_database()


def test_a_node_notices_that_another_log_was_cut_or_deleted(url, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    append(one, "run_a", store=url)
    append(two, "run_b", store=url)
    append(two, "run_c", store=url)
    anchor_now(one, store=url)
    keys = [flag for node in (one, two) for flag in ("--key", key_of(node, "--store", url))]
    assert assert_intact(one, "--store", url, *keys)["anchored_size"] == 11
    assert faults(verify("--data", one, "--store", url, *keys[:2])) == [("key", None)]

    for statement in ("blocks WHERE first_seq >= 6", "checkpoints WHERE size > 6", "segments", "postings"):
        execute(url, f"DELETE FROM {statement}")
    execute(url, "DELETE FROM state WHERE namespace <> 'keys'")
    assert faults(verify("--data", one, "--store", url)) == [("truncated", 6)]
    with pytest.raises(Forked):
        anchor_now(one, store=url)
    assert [(status.type, status.state) for status in statuses(one, store=url)] == [("peer", "alarm")]
    execute(url, "DELETE FROM logs WHERE origin = %s", [keys[3].partition("+")[0]])
    assert faults(verify("--data", one, "--store", url)) == [("vanished", 0)]


@pytest.mark.parametrize("dropped", ["SCHEMA flight_recorder CASCADE", "TABLE store_format"])
def test_a_store_that_was_dropped_has_vanished_for_whoever_remembers_it(url, tmp_path, dropped):
    node, stranger = tmp_path / "node", tmp_path / "stranger"
    append(node, "run_a", store=url)
    key = key_of(node, "--store", url)
    execute(url, f"DROP {dropped}")

    assert faults(verify("--data", node, "--store", url)) == [("vanished", 0)]
    assert faults(verify("--data", stranger, "--store", url, "--key", key)) == [("vanished", 0)]
    assert cli("verify", "--data", stranger, "--store", url).code == 2


def test_one_node_forgets_for_all_and_prunes_as_another_role(url, tmp_path):
    for role in ("node", "pruner"):
        execute(url, f"CREATE ROLE {role} LOGIN")
    setup = cli("postgres", "setup", "--store", url, "--recorder-role", "node", "--pruner-role", "pruner")
    assert setup.code == 0, setup.stderr
    as_node, as_pruner = (url.replace("admin@", f"{role}@") for role in ("node", "pruner"))
    one = write_history(tmp_path / "one", as_node)
    append(tmp_path / "two", "run_a0", store=as_node)
    flags = ["--data", one, "--store", as_node]

    assert cli("forget", "--run", "run_a0", "--yes", "--json", *flags).json["erased"] == 22
    refused = cli("prune", "--before", DAYS[2], "--yes", *flags)
    assert refused.code == 4 and "pruner" in refused.stderr
    pruned = cli("prune", "--before", DAYS[2], "--prune-store", as_pruner, "--yes", "--json", *flags)
    assert pruned.json["days"] == list(DAYS[:2])
    assert sorted(log["pruned"] for log in assert_intact(*flags[1:])["logs"]) == [0, 164]
    assert cli("backup", tmp_path / "backup", "--json", *flags).json["not_included"]
    assert cli("reindex", *flags).code == 0
    assert_intact(*flags[1:], "--day", DAYS[2])


def test_an_export_waits_for_another_live_node_and_cannot_lose_a_log(url, tmp_path, monkeypatch):
    one, two, file = tmp_path / "one", tmp_path / "two", tmp_path / "export"
    append(one, "run_a", store=url)
    with open_recorder(load_config(data=two, store=url)) as other:
        other.writer.append([read_entry("run_b", counter) for counter in range(3)])
        # The other node signs only once the export is waiting for it.
        waiting = SimpleNamespace(**vars(time) | {"sleep": lambda _: other.writer.checkpoint()})
        monkeypatch.setattr(checkpoints, "time", waiting)
        monkeypatch.setattr(checkpoints, "_SIGNING_SECONDS", 600)
        lines = cli("export", "--data", one, "--store", url).stdout.splitlines(keepends=True)
    keys = [flag for node in (one, two) for flag in ("--key", key_of(node, "--store", url))]
    file.write_text("".join(lines))
    report = verify(file, *keys)
    assert (report["problems"], report["records"]) == ([], 10)
    first_checkpoint = next(number for number, line in enumerate(lines) if line.startswith('{"checkpoint"'))
    file.write_text("".join(lines[: first_checkpoint + 1]))
    assert faults(verify(file, *keys)) == [("vanished", None)]
