"""Checkpoints stamped by `openssl ts`."""

import pytest

from flight_recorder_processor.base.errors import RecorderError, Refused
from tests.support.anchors import anchor_now, configure, make_root, openssl, statuses, timestamp_authority
from tests.support.cli import cli
from tests.support.destinations import HttpStub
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
    assert [status.state for status in statuses(data)] == ["down"]


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (503, b"", "HTTP 503"),
        (403, b"", "HTTP 403"),
        (404, b"", "HTTP 404"),
        (200, b"", "no timestamp"),
        (200, b"<html>Back soon</html>", "no timestamp"),
        pytest.param(200, bytes.fromhex("300c300a02010203050600000040"), "no timestamp", id="systemFailure"),
    ],
)
def test_an_authority_in_trouble_is_lag(authority, data, status, body, reason):
    with HttpStub(lambda request: (status, body, {})) as stub:
        configure(data, authority[1] | {"url": f'"{stub.url}"', "roots_file": f'"{authority[0]}/root.pem"'})
        with pytest.raises(RecorderError, match=reason):
            anchor_now(data)
    assert [(found.state, found.lag_records) for found in statuses(data)] == [("down", 1)]
