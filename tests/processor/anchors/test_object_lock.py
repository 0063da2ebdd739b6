"""Checkpoints in a real MinIO bucket with Object Lock."""

import base64
import hashlib
import re
import shutil
from contextlib import suppress

import pytest

from flight_recorder_processor.anchors.jobs import jobs
from flight_recorder_processor.base.errors import Refused
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.anchors import anchor_now, configure, listening, statuses
from tests.support.destinations import HttpStub
from tests.support.environment import free_port, require_program, wait_for
from tests.support.evidence import append, assert_intact, cut_tail, edit_record, faults, rewrite, verify

boto3 = pytest.importorskip("boto3")
exceptions = pytest.importorskip("botocore.exceptions")

USER, PASSWORD = "test-user", "only-for-" + "these-tests"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    command = [require_program("minio"), "server", "--address", f"127.0.0.1:{port}", folder / "objects"]
    settings = {
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
    }
    with pytest.MonkeyPatch.context() as patch, listening(command, port, folder, **settings) as url:
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "S3_USER": USER,
            "S3_PASSWORD": PASSWORD,
        }.items():
            patch.setenv(name, value)
        client = boto3.session.Session(USER, PASSWORD).client("s3", "us-east-1", endpoint_url=url)

        def ready():
            with suppress(exceptions.ClientError):
                return client.list_buckets()

        wait_for(ready, "MinIO")
        client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
        client.create_bucket(Bucket="plain")
        yield client


def table(minio, prefix, bucket="locked"):
    return {
        "type": '"s3"',
        "endpoint": f'"{minio.meta.endpoint_url}"',
        "region": '"us-east-1"',
        "bucket": f'"{bucket}"',
        "prefix": f'"{prefix}/"',
        "retain_days": 1,
        "timeout_seconds": 60,
        "access_key": '{ env = "S3_USER" }',
        "secret_key": '{ env = "S3_PASSWORD" }',
    }


@pytest.fixture
def anchored(minio, data, tmp_path):
    """Anchored at 6 and at 11 records. Returns the later object's version."""
    configure(data, table(minio, tmp_path.name))
    for run in ("run_a", "run_b"):
        append(data, run)
        anchor_now(data)
    latest = minio.list_object_versions(Bucket="locked", Prefix=f"{tmp_path.name}/")["Versions"][-1]
    return {"Bucket": "locked", "Key": latest["Key"], "VersionId": latest["VersionId"]}


def test_locked_checkpoints_are_outside_proof_and_cannot_be_deleted(minio, data, anchored):
    assert assert_intact(data, "--require-anchor")["anchored_size"] == 11
    assert minio.get_object_retention(**anchored)["Retention"]["Mode"] == "COMPLIANCE"
    with pytest.raises(exceptions.ClientError):
        minio.delete_object(**anchored)


def test_hiding_the_anchor_behind_a_delete_marker(minio, data, anchored):
    cut_tail(data, 6)
    minio.delete_object(Bucket="locked", Key=anchored["Key"])
    report = verify("--data", data)
    assert faults(report) == [("truncated", 6), ("anchor", None)]
    assert "delete marker" in report["problems"][1]["reason"]


def test_overwriting_the_anchor_after_a_rewrite(minio, data, anchored):
    rewrite(data, edit_record(8))
    minio.put_object(Bucket="locked", Key=anchored["Key"], Body=(data / "checkpoint").read_bytes())
    assert faults(verify("--data", data)) == [("rewritten", 6)]


def test_starting_afresh_after_deleting_the_data_folder(minio, data, anchored, tmp_path):
    shutil.rmtree(data)
    configure(data, table(minio, tmp_path.name))
    assert faults(verify("--data", data)) == [("vanished", 0)]
    anchor_now(data)
    assert faults(verify("--data", data)) == [("vanished", 0)]


def test_a_bucket_without_object_lock_is_lag_that_names_its_cause(minio, data):
    configure(data, table(minio, "any", bucket="plain"))
    with pytest.raises(Refused, match="Object Lock"):
        anchor_now(data)
    assert [status.state for status in statuses(data)] == ["down"]


def test_bad_credentials_are_lag_and_are_mended_without_a_restart(minio, data, tmp_path):
    (secret := tmp_path / "secret").write_text("not-the-password")
    configure(data, table(minio, tmp_path.name) | {"secret_key": f'{{ file = "{secret}" }}'})
    with open_recorder(load_config(data=data)) as recorder:
        [job] = jobs(recorder)
        with pytest.raises(Refused, match="credentials"):
            job.step()
        assert [(status.state, status.lag_records) for status in statuses(data)] == [("down", 1)]
        assert REGISTRY.get_sample_value("flight_recorder_anchor_alarm", {"anchor": "s3"}) == 0
        secret.write_text(PASSWORD)
        job.step()
    assert [(status.state, status.lag_records) for status in statuses(data)] == [("ok", 0)]


def test_the_only_checksum_is_content_md5(minio, data):
    with HttpStub() as store:
        configure(data, table(minio, "any") | {"endpoint": f'"{store.url}"'})
        anchor_now(data)
    [put] = store.taken
    assert put.body == (data / "checkpoint").read_bytes()
    assert base64.b64decode(put.headers["Content-MD5"]) == hashlib.md5(put.body).digest()
    assert not [name for name in put.headers if re.search("checksum|trailer|content-encoding", name, re.I)]
