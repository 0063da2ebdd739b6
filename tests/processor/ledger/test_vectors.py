"""The tree, notes and cosignatures against other implementations' published vectors."""

import json

import pytest

from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.cosignatures import cosigned_at
from flight_recorder_processor.ledger.merkle import Frontier, leaf_hash, root_of
from flight_recorder_processor.ledger.notes import (
    BadSignature,
    Signer,
    VerifierKey,
    parse_note,
    sign_note,
    verify_note,
)
from flight_recorder_processor.ledger.proofs import (
    check_consistency,
    check_inclusion,
    prove_consistency,
    prove_inclusion,
)
from tests.support.environment import shared_data

unhex = bytes.fromhex


def vectors(name):
    return json.loads(shared_data(f"vectors/{name}.json").read_bytes())


def reference_leaves():
    return [leaf_hash(unhex(leaf)) for leaf in vectors("rfc6962_tree")["leaves"]]


def test_roots_and_inner_nodes():
    tree, leaves = vectors("rfc6962_tree"), reference_leaves()
    assert [root_of(leaves[:size]).hex() for size in range(9)] == tree["roots_by_size"]
    assert [leaf.hex() for leaf in leaves] == tree["nodes_by_level"][0]
    nodes = Frontier().extend(leaves, 1)
    assert len(nodes) == 7
    assert all(tree["nodes_by_level"][level][position] == node.hex() for level, position, node in nodes)


def test_inclusion_proofs():
    cases = vectors("inclusion")["cases"]
    assert len(cases) == 98
    for case in cases:
        proof = [unhex(item) for item in case["proof"]]
        accepted = check_inclusion(
            unhex(case["leaf_hash"]), case["index"], case["size"], proof, unhex(case["root"])
        )
        assert accepted == case["valid"], case["name"]


def test_consistency_proofs():
    cases = [case for case in vectors("consistency")["cases"] if not case.get("placeholder_hashes")]
    assert len(cases) == 97
    for case in cases:
        proof = [unhex(item) for item in case["proof"]]
        accepted = check_consistency(
            case["size1"], unhex(case["root1"]), case["size2"], unhex(case["root2"]), proof
        )
        assert accepted == case["valid"], case["name"]


def test_we_make_the_published_proofs():
    leaves = reference_leaves()

    def range_hash(start, end):
        return root_of(leaves[start:end])

    def happy(name):
        cases = [case for case in vectors(name)["cases"] if case["name"].endswith("/happy-path")]
        assert len(cases) >= 4
        return cases

    for case in happy("inclusion"):
        assert prove_inclusion(range_hash, case["index"], case["size"]) == list(map(unhex, case["proof"]))
    for case in happy("consistency"):
        assert prove_consistency(range_hash, case["size1"], case["size2"]) == list(map(unhex, case["proof"]))


def test_signed_notes():
    cases = vectors("signed_note")["cases"]
    for case in cases:
        note, keys = parse_note(case["note"]), [VerifierKey.parse(key) for key in case["vkeys"]]
        assert verify_note(note, keys) == keys
        assert (str(note), [str(key) for key in keys]) == (case["note"], case["vkeys"])
        with pytest.raises(BadSignature):
            verify_note(note._replace(text=note.text.upper()), keys)
    [signed] = [case for case in cases if "published_test_signer" in case]
    signer = Signer.parse(signed["published_test_signer"])
    assert sign_note(parse_note(signed["note"]).text, signer) == signed["note"]


def test_a_public_witness_cosignature():
    [case] = vectors("cosignature")["cases"]
    note, (log_key, witness_key) = parse_note(case["note"]), map(VerifierKey.parse, case["vkeys"])
    assert verify_note(note, [log_key, witness_key]) == [log_key]
    assert Checkpoint.parse(note.text).size == 1432088532
    assert cosigned_at(note, witness_key) == 0x6A122120
    assert cosigned_at(note, log_key) is None
    with pytest.raises(BadSignature):
        cosigned_at(note._replace(text=note.text.replace("532", "533")), witness_key)
