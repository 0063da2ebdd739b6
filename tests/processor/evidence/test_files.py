"""Exports, bundles and proofs verify by themselves, however they travelled, and only unchanged."""

import base64
import gzip
import json
import subprocess

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.evidence.proving import prove_record
from flight_recorder_processor.export import exporting
from flight_recorder_processor.export.formats.selection import Selection
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import Signer
from flight_recorder_processor.ledger.proofs import prove_consistency
from flight_recorder_processor.ledger.witnessing import AddCheckpoint
from flight_recorder_processor.records.json_form import record_json
from flight_recorder_proto.record_pb2 import KIND_ACCESS, Record
from tests.support.cli import cli
from tests.support.entries import span_entry
from tests.support.environment import require_tool, wait_for
from tests.support.evidence import (
    DAYS,
    append,
    edited,
    faults,
    key_of,
    opened,
    raws_of,
    read_entry,
    save_checkpoint,
    verify,
)
from tests.support.manual import code_of
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token

TRAVELS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("—", "ΓÇö").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "e-mail": lambda text: ("\n" + text.replace("\n", " \n").replace("—", "--").rstrip()).encode(),
}


@pytest.fixture(scope="module")
def key(original):
    return key_of(original)


@pytest.fixture(scope="module")
def export(original):
    return cli("export", "--format", "jsonl", "--data", original).stdout.splitlines()


@pytest.fixture(scope="module")
def bundle(original):
    return cli("bundle", "run_a1", "--data", original).stdout.splitlines()


@pytest.fixture
def check(tmp_path, key):
    def verify_lines(lines, *flags):
        (tmp_path / "file").write_text("".join(f"{line}\n" for line in lines))
        return verify(tmp_path / "file", "--key", key, "--data", tmp_path / "no store", *flags)

    return verify_lines


def with_raw(line, change):
    return json.dumps(record_json(change(base64.b64decode(json.loads(line)["raw"]))))


def test_a_whole_export(export, check, original, tmp_path):
    report = check(export, "--checkpoint", save_checkpoint(original, tmp_path / "saved"))
    assert (report["ok"], report["records"], report["anchored_size"]) == (True, 249, 249)


@pytest.mark.parametrize(
    ("change", "fault", "seq"),
    [
        (lambda lines: [*lines[:30], lines[30].replace("usr_b", "usr_x"), *lines[31:]], "field", 30),
        (
            lambda lines: [*lines[:30], lines[30].replace("{", '{"approved":true,', 1), *lines[31:]],
            "field",
            30,
        ),
        (lambda lines: [*lines[:30], with_raw(lines[30], edited), *lines[31:]], "changed", 30),
        (lambda lines: [*lines[:30], *lines[31:]], "missing", 30),
        (lambda lines: [*lines[:31], *lines[30:]], "inserted", 30),
        (lambda lines: [*lines[:30], lines[31], lines[30], *lines[32:]], "reordered", 30),
        (lambda lines: [*lines[:30], lines[30][:50], *lines[31:]], "missing", 30),
        (lambda lines: lines[30:], "missing", 0),
        (lambda lines: [*lines[:200], lines[-1]], "missing", 200),
        (lambda lines: lines[:200], "signature", 0),
    ],
    ids=[
        "field",
        "new field",
        "bytes",
        "delete",
        "insert",
        "reorder",
        "garble",
        "head",
        "tail",
        "checkpoint",
    ],
)
def test_a_changed_export_is_caught_and_named(export, check, change, fault, seq):
    assert faults(check(change(export)))[0] == (fault, seq)


def test_a_record_chained_on_after_the_checkpoint(export, check):
    last = json.loads(export[-2])
    forged = Record(seq=249, prev_hash=bytes.fromhex(last["hash"][7:]), kind=3, run="run_forged")
    assert faults(check([*export, json.dumps(record_json(forged.SerializeToString()))])) == [
        ("signature", 249)
    ]


def test_a_partial_export_reports_its_range_and_needs_its_first_line(original, check):
    lines = cli("export", "--since", DAYS[1], "--until", DAYS[2], "--data", original).stdout.splitlines()
    report = check(lines)
    assert (report["logs"][0]["first_seq"], report["logs"][0]["end_seq"], report["ok"]) == (83, 166, True)
    assert "selection" in report["does_not_prove"][0]
    assert faults(check(lines[1:]))[0] == ("missing", 0)
    assert faults(check([lines[0], *lines[2:]]))[0] == ("missing", 83)


def test_records_that_a_file_repeats_count_once(original, check):
    of_run = cli("export", "--run", "run_a1", "--data", original).stdout.splitlines()
    of_day = cli("export", "--since", DAYS[1], "--until", DAYS[2], "--data", original).stdout.splitlines()
    for lines in (of_run * 2, of_run + of_day + of_run):
        report, seqs = check(lines), {line["seq"] for line in map(json.loads, lines) if "raw" in line}
        assert (report["ok"], report["records"]) == (True, len(seqs))


@pytest.mark.parametrize("flags", [["export"], ["export", "--until", DAYS[1]], ["bundle", "run_a1"]])
def test_no_file_that_was_cut_or_stripped_passes_even_without_a_key(original, tmp_path, flags):
    lines = cli(*flags, "--data", original).stdout.splitlines(keepends=True)
    growing = json.dumps({"range": json.loads(lines[0]).get("range", {}) | {"end": None}})
    changed = [lines[:1], lines[:2], lines[:30], lines[:-1], lines[-1:], [lines[0], lines[-1]]]
    changed += [["".join(lines)[:-40]], *([[growing]] if "--until" in flags else [])]
    for number, kept in enumerate(changed):
        (tmp_path / "file").write_text("".join(kept))
        assert not verify(tmp_path / "file")["ok"], number


def test_records_left_out_of_an_export_do_not_pass_as_pruned(history, check):
    cli("prune", "--before", DAYS[1], "--yes", "--data", history)
    first, *lines = cli("export", "--data", history).stdout.splitlines()
    assert check([first, *lines])["ok"]
    stated, left_out = json.loads(first), json.loads(lines.pop(10))
    seq = left_out["seq"]
    stated["range"]["skipped"].append({"start": seq, "end": seq + 1, "hashes": [left_out["hash"]]})
    assert faults(check([json.dumps(stated), *lines])) == [("prune", seq)]


def test_an_export_that_a_prune_overlaps_says_so(history):
    with opened(history) as (store, _):
        lines = exporting.export(load_config(data=history), store, OPERATOR, Selection(), "jsonl")
        next(lines)
        cli("prune", "--before", DAYS[2], "--yes", "--data", history)
        with pytest.raises(Unavailable, match="Export again"):
            list(lines)


def test_a_bundle_verifies_offline_and_shows_no_other_run(bundle, check):
    report = check(bundle)
    assert (report["ok"], report["run"], report["records"]) == (True, "run_a1", 41)
    assert report["does_not_prove"] == json.loads(bundle[0])["bundle"]["does_not_prove"]
    raws = [base64.b64decode(json.loads(line)["raw"]) for line in bundle if '"raw"' in line]
    raws += map(base64.b64decode, json.loads(bundle[1])["range"]["keys"])
    assert not any(
        other in "".join(bundle).encode() + b"".join(raws) for other in (b"run_b", b"usr_b", b"run_a0")
    )


def test_a_bundle_needs_its_key_its_name_and_every_line(bundle, check, key):
    impostor = Signer.generate(key.partition("+")[0]).verifier
    assert faults(check(bundle, "--key", impostor)) == [("key", None)]
    assert faults(check([bundle[0].replace("run_a1", "run_b1"), *bundle[1:]]))[0][0] == "field"
    assert faults(check([*bundle[:10], *bundle[11:]])) == [("missing", json.loads(bundle[10])["seq"])]
    assert faults(check(bundle, "--require-anchor"))[0][0] == "unanchored"


def test_a_bundle_that_leaves_out_a_read_fails_on_its_manifest(bundle, check):
    stated, left_out = json.loads(bundle[1]), json.loads(bundle[10])
    stretch = {"start": left_out["seq"], "end": left_out["seq"] + 1, "hashes": [left_out["hash"]]}
    stated["range"]["skipped"] = sorted(
        [*stated["range"]["skipped"], stretch], key=lambda item: item["start"]
    )
    report = check([bundle[0], json.dumps(stated), *bundle[2:10], *bundle[11:]])
    assert faults(report) == [("missing", left_out["seq"])]


def test_a_bundle_can_be_tied_to_the_auditors_checkpoint_across_a_rotation(history, check, tmp_path):
    saved = save_checkpoint(history, tmp_path / "saved")
    cli("key", "--rotate", "--data", history)
    append(history, "run_later", 70)
    untied = check(cli("bundle", "run_a1", "--data", history).stdout.splitlines(), "--checkpoint", saved)
    assert untied["anchored_size"] == 0 and "could not be compared" in untied["warnings"][0]
    assert (
        cli("bundle", "run_a1", "-o", tmp_path / "tied", "--checkpoint", saved, "--data", history).code == 0
    )
    tied = check((tmp_path / "tied").read_text().splitlines(), "--checkpoint", saved, "--require-anchor")
    assert (tied["ok"], tied["anchored_size"], tied["warnings"]) == (True, 249, [])


@given(st.data())
def test_no_changed_bundle_shows_other_records(tmp_path_factory, bundle, key, data):
    text = "\n".join(bundle)
    at = data.draw(st.integers(0, len(bundle[0]) + len(bundle[1])) | st.integers(0, len(text) - 1))
    changed = (
        text[:at] + data.draw(st.sampled_from(["", "0", "9" * 25, "-", '"', "\n", "[]"])) + text[at + 1 :]
    )
    file = tmp_path_factory.getbasetemp() / "fuzzed"
    file.write_text(changed)
    result = cli("verify", file, "--key", key)
    assert result.code in (0, 1, 2)
    if result.code == 0:
        assert list(map(json.loads, changed.split("\n")[-42:])) == list(map(json.loads, bundle[2:]))


@pytest.mark.parametrize("travel", TRAVELS)
def test_files_that_went_through_windows_or_mail(original, bundle, export, key, tmp_path, travel):
    def travelled(name, text):
        (tmp_path / name).write_bytes(TRAVELS[travel](text))
        return tmp_path / name

    flags = ["--key", travelled("key", f"{key}\n")]
    flags += ["--checkpoint", travelled("checkpoint", cli("checkpoint", "--data", original).stdout)]
    proof = cli("prove", 30, "--with-record", "--data", original).stdout
    for text in ("\n".join(bundle) + "\n", "\n".join(export) + "\n", proof):
        report = verify(travelled("file", text), *flags)
        assert (report["ok"], report["anchored_size"]) == (True, 249)


@pytest.mark.parametrize(
    ("content", "flag", "message"),
    [
        (b"", None, "is empty"),
        (b"\xff\x00\x01 binary", None, "not an export"),
        (gzip.compress(b"{}" * 999)[:20], None, "cannot be read"),
        (b"c2sp.org/tlog-proof@v1\nindex x\n\nno", None, "not a proof"),
        (b"", "--checkpoint", "is empty"),
        (b"a\nb\nc\n", "--checkpoint", "not a checkpoint"),
        (b"no key", "--key", "not a verifier key"),
        (Signer.generate("a").private_text().encode(), "--key", "private key"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_bad_input_and_not_tampering(original, tmp_path, content, flag, message):
    (tmp_path / "file").write_bytes(content)
    result = cli("verify", *filter(None, [flag]), tmp_path / "file", "--data", original)
    assert (result.code, result.stdout) == (2, "") and message in result.stderr


def test_a_proof_without_its_record_is_checked_against_the_store(original, key, tmp_path):
    proof, file = cli("prove", 30, "--data", original).stdout, tmp_path / "proof"
    assert proof.startswith("c2sp.org/tlog-proof@v1\nindex 30\n")
    file.write_text(proof)
    assert verify(file, "--data", original, "--key", key)["ok"]
    assert "--with-record" in cli("verify", file, "--data", tmp_path / "no store").stderr
    file.write_text(proof.replace("index 30", "index 31"))
    assert faults(verify(file, "--data", original)) == [("proof", 31)]
    file.write_text(proof.replace("index 30", f"index {2**63}"))
    assert cli("verify", file, "--data", original).code == 1
    assert cli("prove", 249, "--data", original).code == 3


def test_proofs_take_logarithmically_many_reads(recorder, monkeypatch):
    store, log = recorder.store, recorder.writer.log
    recorder.writer.append([span_entry(number) for number in range(12_345)])
    recorder.writer.indexer.catch_up()
    query, rows = store.records.database.query, []
    monkeypatch.setattr(
        store.records.database, "query", lambda *asked: rows.extend(got := query(*asked)) or got
    )
    assert len(prove_record(store, log, 5000, recorder.config.data).hashes) == 14
    assert len(prove_consistency(store.tree(log).range_hash, 5001, 12_346)) == 15
    # The log has 194 blocks.
    assert len(rows) < 70


def test_go_accepts_our_checkpoints_and_proofs(original, key, tmp_path):
    program, raws = require_tool("sumdb/sumdb-check"), raws_of(original)

    def accepts(mode, first, second):
        (tmp_path / "first").write_text(first)
        (tmp_path / "second").write_bytes(second)
        command = [program, mode, key, tmp_path / "first", tmp_path / "second"]
        return subprocess.run(command, capture_output=True).stdout == b"ok\n"

    for seq in (0, 1, 63, 64, 128, 248):
        proof = cli("prove", seq, "--data", original).stdout
        assert accepts("inclusion", proof, raws[seq])
    assert not accepts("inclusion", proof, raws[0])
    with opened(original) as (store, log):
        *earlier, (size, latest) = store.records.checkpoints(log)
        assert len(earlier) >= 5
        for old_size, note in earlier:
            proof = prove_consistency(store.tree(log).range_hash, old_size, size)
            assert accepts(
                "consistency",
                note,
                str(AddCheckpoint(old_size, proof, SignedCheckpoint.parse(latest, ""))).encode(),
            )


def test_the_verifier_in_the_docs_accepts_an_export_and_no_changed_one(export, key):
    [source] = code_of("docs/record-format.md", "python")
    defined = {}
    exec(source, defined)
    assert defined["verify"](export, key) == 249
    for changed in (
        [*export[:30], *export[31:]],
        [*export[:-2], with_raw(export[-2], lambda raw: raw + b"8\1"), export[-1]],
    ):
        with pytest.raises(AssertionError):
            defined["verify"](changed, key)


def test_over_http_a_bundle_is_scoped_and_recorded_and_day_files_verify(history, check, tmp_path):
    with open_recorder(load_config(data=history)) as recorder:
        recorder.writer.append([read_entry("team/run ü", counter, owner="usr_c") for counter in range(3)])
    token = create_token(history, "reader", "read", "usr_c")
    with Server(history, config='[[destination]]\ntype = "jsonl"\ndirectory = "days"\n') as server:

        def get(run, token):
            return httpx.get(f"{server.url}/api/v1/runs/{run}/bundle", headers=bearer(token) if token else {})

        assert [get("run_a1", asking).status_code for asking in (None, token, ADMIN_TOKEN)] == [401, 404, 200]
        assert check(get("team%2Frun%20ü", token).text.splitlines())["ok"]
        (tmp_path / "served").write_bytes(httpx.get(f"{server.url}/checkpoint").content)
        assert verify("--data", history, "--checkpoint", tmp_path / "served")["anchored_size"] > 249
        wait_for(lambda: len(list((history / "days").glob("*.jsonl"))) == 4, "a file for each day")
    accesses = [record for record in map(Record.FromString, raws_of(history)) if record.kind == KIND_ACCESS]
    handed_out = [(r.source.token, r.access.target) for r in accesses if r.access.action == "bundle"]
    assert handed_out == [("admin", "run_a1"), ("reader", "team/run ü")]
    days = [file.read_text().splitlines() for file in sorted((history / "days").iterdir())]
    assert [check(lines)["ok"] for lines in days] == [True] * 4
    assert check([line for lines in days for line in lines])["records"] == len(raws_of(history))
