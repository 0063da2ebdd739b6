"""A recorder as a witness and as a witness's client, against our own and against an independent one."""

import itertools
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from flight_recorder_processor.anchors.anchor import Forked
from flight_recorder_processor.anchors.witness import Witness
from flight_recorder_processor.base.errors import Refused
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.doctor.anchors import checks
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.cosignatures import cosigned_at
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import (
    ED25519_COSIGNATURE,
    Signer,
    VerifierKey,
    parse_note,
    sign_note,
)
from flight_recorder_processor.ledger.witnessing import AddCheckpoint, WitnessRefusal
from tests.support.anchors import anchor_now, configure, listening, statuses, witness_table
from tests.support.cli import cli
from tests.support.environment import free_port, require_tool, shared_data, wait_for
from tests.support.evidence import (
    append,
    assert_intact,
    copy_of,
    edit_record,
    faults,
    key_of,
    opened,
    raws_of,
    rewrite,
    verify,
)
from tests.support.load import intent_batch, post
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer

LOGS = 5


class Witnessed:
    """A running witness, and logs that it knows but has not yet cosigned."""

    def __init__(self, folder):
        self.logs = [folder / f"log{number}" for number in range(LOGS)]
        for data in self.logs:
            append(data, "run_first")
        self.keys = [key_of(data) for data in self.logs]
        self._unused = iter(self.logs)

    def take(self):
        data = next(self._unused)
        configure(data, witness_table(self.url, self.key))
        return data


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    witnessed = Witnessed(folder)
    with Server(folder / "witness", config=f"[witness]\nlogs = {json.dumps(witnessed.keys)}\n") as server:
        witnessed.url, witnessed.key = f"{server.url}/witness", key_of(server.data, "--witness")
        yield witnessed


@pytest.fixture(scope="module")
def independent(tmp_path_factory):
    program, port = require_tool("witness/env/bin/aics-witness"), free_port()
    folder = tmp_path_factory.mktemp("independent")
    witnessed = Witnessed(folder)

    def run(*arguments):
        return subprocess.run(
            [program, *arguments], cwd=folder, check=True, capture_output=True, text=True
        ).stdout

    printed = run("init", "--name", "witness.test", "--listen", f"127.0.0.1:{port}")
    witnessed.key = next(word for word in printed.split() if word.startswith("witness.test+"))
    for key in witnessed.keys[:3]:
        run("add-log", "--origin", key.partition("+")[0], "--vkey", key)
    with listening([program, "serve"], port, folder) as witnessed.url:
        yield witnessed


@pytest.fixture(params=["ours", "independent", "independent, showing nothing"])
def witness(request, monkeypatch):
    if "showing nothing" in request.param:
        # As a witness of the protocol's first version, which has no route for reading.
        monkeypatch.setattr(
            "flight_recorder_processor.anchors.witness_client.WitnessClient.shown", lambda *_: None
        )
    return request.getfixturevalue(request.param.partition(",")[0])


def test_a_witness_cosigns_and_then_exposes_a_rollback_and_a_rewrite(witness, tmp_path):
    data = witness.take()
    assert assert_intact(data)["anchored_size"] == 0
    anchor_now(data)
    assert cli("backup", tmp_path / "backup", "--data", data).code == 0
    append(data, "run_second", 70)
    anchor_now(data)
    append(data, "run_unseen")
    assert assert_intact(data, "--require-anchor")["anchored_size"] == 76

    assert faults(verify("--data", tmp_path / "backup")) == [("truncated", 6)]
    before = raws_of(tmp_path / "backup")
    refused = cli("key", "--rotate", "--data", tmp_path / "backup")
    assert refused.code == 1 and "would fork" in refused.stderr
    assert raws_of(tmp_path / "backup") == before

    rewritten = copy_of(data, tmp_path / "rewritten")
    rewrite(rewritten, edit_record(3))
    assert faults(verify("--data", rewritten)) == [("rewritten", 0)]
    with pytest.raises(Forked):
        anchor_now(rewritten)
    anchor_now(data)
    assert assert_intact(data)["anchored_size"] == 81


def test_a_fork_made_while_the_witness_was_not_asked_is_an_alarm(ours, tmp_path, monkeypatch):
    data = ours.take()
    anchor_now(data)
    rewrite(data, edit_record(3))
    monkeypatch.setattr("flight_recorder_processor.control.opening.refuse_to_fork", lambda *_: None)
    append(data, "run_forked")
    with pytest.raises(Forked):
        anchor_now(data)
    with opened(data) as (store, _):
        [check] = checks(load_config(data=data), store)
    assert check.level == "problem" and "rewritten" in check.detail
    for file in ("records.db", "checkpoint"):
        (data / file).unlink()
    assert faults(verify("--data", data)) == [("vanished", 0)]


def test_our_witness_follows_rotations_and_its_cosignature_travels_in_a_bundle(ours, tmp_path):
    data = ours.take()
    first_key, stolen = key_of(data), Signer.parse((data / "signing.key").read_text())
    anchor_now(data)
    for _ in range(2):
        cli("key", "--rotate", "--data", data)
    assert assert_intact(data)["anchored_size"] == 6
    anchor_now(data)
    assert assert_intact(data, "--key", first_key)["anchored_size"] == 8
    old_note = sign_note(Checkpoint(stolen.verifier.name, 9, bytes(32)).text(), stolen)
    assert httpx.post(f"{ours.url}/add-checkpoint", content=f"old 8\n\n{old_note}").status_code == 403
    append(data, "run_later", 70)
    cli("bundle", "run_first", "-o", tmp_path / "bundle", "--data", data)
    shutil.rmtree(data)
    report = verify(tmp_path / "bundle", "--key", first_key, "--key", ours.key, "--require-anchor")
    assert (report["ok"], report["anchored_size"]) == (True, 8)


def test_a_witness_that_does_not_know_the_log_is_an_alarm(ours, data):
    configure(data, witness_table(ours.url, ours.key))
    with pytest.raises(Refused):
        anchor_now(data)
    assert [status.state for status in statuses(data)] == ["alarm"]
    assert "refuses this log" in assert_intact(data)["warnings"][0]


def test_the_server_anchors_in_the_background_and_records_while_an_anchor_is_down(ours):
    data = ours.take()
    down = witness_table(f"http://127.0.0.1:{free_port()}", ours.key) | {"name": '"down"'}
    configure(data, down, witness_table(ours.url, ours.key) | {"name": '"up"', "every_seconds": 0.1})
    with Server(data) as server:
        post(f"{server.url}/api/v1/facts", intent_batch(bytes(16), 0))
        wait_for(
            lambda: [(s.state, s.lag_records > 6) for s in statuses(data)] == [("down", True), ("ok", False)]
        )
        metrics = httpx.get(f"{server.url}/metrics", headers=bearer(ADMIN_TOKEN)).text
    [lag] = [line for line in metrics.splitlines() if 'anchor_lag_records{anchor="down"}' in line]
    assert float(lag.split()[1]) > 6
    assert assert_intact(data)["anchored_size"] == len(raws_of(data))
    assert cli("verify", "--data", data, "--require-anchor").code == 4
    with opened(data) as (store, _):
        assert [check.level for check in checks(load_config(data=data), store)][:2] == ["warning", "ok"]


def test_the_published_witness_vectors(data):
    vectors = json.loads(shared_data("vectors/witness.json").read_bytes())
    with Server(data, config=f'[witness]\nlogs = ["{vectors["log_vkey"]}"]\n') as server:
        key = VerifierKey.parse(key_of(data, "--witness"))
        for number, step in enumerate(vectors["steps"]):
            if number == len(vectors["steps"]) - 1:
                server.kill()
                server.start()
            answer = httpx.post(f"{server.url}/witness/add-checkpoint", content=step["request"])
            # The second signature is not canonical base64, which a strict reader refuses sooner.
            assert answer.status_code == (400 if number == 1 else step["status"]), number
            if answer.status_code == 200:
                assert cosigned_at(parse_note(step["request"].partition("\n\n")[2] + answer.text), key)
            if answer.status_code == 409:
                assert (answer.text, answer.headers["Content-Type"]) == (step["response"], "text/x.tlog.size")
        for body, status in ((b"\xff", 400), (b"", 400), (b"a" * 200_000, 413)):
            assert httpx.post(f"{server.url}/witness/add-checkpoint", content=body).status_code == status
    (data / "witness.key").unlink()
    assert "Restore it" in cli("key", "--witness", "--data", data).stderr


def test_of_two_histories_that_race_only_one_is_cosigned(recorder):
    log = Signer.generate("example.org/log")
    witness = Witness(Signer.generate("witness", ED25519_COSIGNATURE), recorder.store.state)

    def submit(number):
        note = sign_note(Checkpoint(log.verifier.name, 1, bytes([number]) * 32).text(), log)
        try:
            return [
                witness.add_checkpoint(AddCheckpoint(0, (), SignedCheckpoint.parse(note, "")), [log.verifier])
            ]
        except WitnessRefusal:
            return []

    with ThreadPoolExecutor(8) as pool:
        assert len(list(itertools.chain(*pool.map(submit, range(16))))) == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (witness_table("127.0.0.1:1", Signer.generate("w", ED25519_COSIGNATURE).verifier), "http://"),
        (witness_table("http://127.0.0.1:1", Signer.generate("a-log").verifier), "key --witness"),
        ({"type": '"s3"', "bucket": '"b"'}, "retain_days"),
        ({"type": '"blockchain"'}, "blockchain"),
    ],
)
def test_a_wrong_anchor_is_named_at_once(data, table, message):
    configure(data, table)
    result = cli("verify", "--data", data)
    assert result.code == 2 and message in result.stderr
