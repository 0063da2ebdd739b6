"""Checkpoints stamped by `openssl ts`."""

import pytest

from flight_recorder_processor.base.errors import Refused
from tests.support.anchors import anchor_now, configure, make_root, openssl, timestamp_authority
from tests.support.cli import cli
from tests.support.evidence import append, assert_intact, edit_record, faults, rewrite, sql, verify

pytest.importorskip("rfc3161_client")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    with timestamp_authority(folder) as url:
        yield folder, {"type": '"timestamp"', "url": f'"{url}"', "timeout_seconds": 60}


@pytest.fixture
def stamped(authority, data):
    folder, table = authority
    configure(data, table | {"roots_file": f'"{folder}/root.pem"'})
    append(data, "run_a")
    anchor_now(data)
    return data


def test_a_token_is_outside_proof_that_openssl_accepts(authority, stamped, tmp_path):
    [proof] = assert_intact(stamped, "--require-anchor")["logs"][0]["outside_proof"]
    assert proof["size"] == 6 and proof["time"]
    assert cli("checkpoint", "--timestamps", tmp_path / "out", "--data", stamped).code == 0
    checked = openssl(
        tmp_path / "out", f"ts -verify -data 6.checkpoint -in 6.tsr -CAfile {authority[0]}/root.pem"
    )
    assert b"Verification: OK" in checked


def test_a_rewrite_contradicts_the_token_and_cannot_borrow_it(stamped):
    rewrite(stamped, edit_record(3))
    assert faults(verify("--data", stamped)) == [("rewritten", 0)]
    [(value,)] = sql(stamped, "records.db", "SELECT value FROM state WHERE namespace = 'timestamps'")
    token = value.partition(b"\0")[2]
    for borrowed in (token, token[:40], b""):
        value = (stamped / "checkpoint").read_bytes() + b"\0" + borrowed
        sql(stamped, "records.db", "UPDATE state SET value = ? WHERE namespace = 'timestamps'", (value,))
        assert faults(verify("--data", stamped)) == [("anchor", None)]


def test_a_token_from_another_root_is_refused(authority, data, tmp_path):
    make_root(tmp_path, "other")
    configure(data, authority[1] | {"roots_file": f'"{tmp_path}/other.pem"'})
    with pytest.raises(Refused, match="roots_file"):
        anchor_now(data)
