"""Evidence outlives the version that wrote it."""

import base64
import json
from pathlib import Path

import pytest

from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import KIND_READS, Access, Record
from tests.support.cli import cli
from tests.support.evidence import faults, verify

# As the first release wrote them, with every field set and an unnamed value of each enum. Never write
# them again: if one fails, so does evidence that users hold.
FORMAT_1 = Path(__file__).with_name("format_1")
FIELD_1000 = b"\xc0\x3e\x01"


@pytest.mark.parametrize("name", ["whole.jsonl", "pruned.jsonl", "bundle.jsonl", "proof.tlog-proof"])
def test_files_of_the_first_release_verify(name):
    saved = [] if name == "pruned.jsonl" else ["--checkpoint", FORMAT_1 / "checkpoint", "--require-anchor"]
    report = verify(FORMAT_1 / name, "--key", FORMAT_1 / "key", *saved)
    assert (report["problems"], report["warnings"]) == ([], [])


def test_fields_of_a_later_version_are_a_warning_and_excuse_no_other_change(recorder, data, tmp_path):
    read = Access.FromString(Access(path="docs/a.md", origin=9).SerializeToString() + FIELD_1000)
    recorder.writer.append([NewRecord(Record(kind=KIND_READS, reads=[read]).SerializeToString())])
    first, line, last = cli("export", "--data", data).stdout.splitlines()
    later = json.loads(line)
    assert FIELD_1000 in base64.b64decode(later["raw"])

    def check(**fields):
        later["reads"][0] |= fields
        (tmp_path / "file").write_text(f"{first}\n{json.dumps(later)}\n{last}\n")
        return verify(tmp_path / "file")

    report = check(origin="overheard", added_later=True)
    assert report["ok"] and "newer version" in report["warnings"][0]
    assert faults(check(path="docs/b.md")) == [("field", 1)]
