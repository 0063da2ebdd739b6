"""Changed proofs and notes are refused, with a named error and never a crash."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.merkle import leaf_hash, root_of
from flight_recorder_processor.ledger.notes import NoteError, Signer, sign_note, verify_note
from flight_recorder_processor.ledger.proofs import (
    ProofFile,
    check_consistency,
    check_inclusion,
    prove_consistency,
    prove_inclusion,
)
from flight_recorder_processor.ledger.witnessing import AddCheckpoint, WitnessRefusal, admit

LEAVES = [leaf_hash(b"%d" % number) for number in range(40)]
SIGNER = Signer.generate("example.org/log")
OLD, NEW = (Checkpoint(SIGNER.verifier.name, size, root_of(LEAVES[:size])) for size in (7, 21))
NOTE = sign_note(NEW.text(), SIGNER)


def range_hash(start, end):
    return root_of(LEAVES[start:end])


def spoiled(proof):
    yield [*proof, LEAVES[0]]
    for index in range(len(proof)):
        yield [*proof[:index], leaf_hash(proof[index]), *proof[index + 1 :]]
        yield [*proof[:index], *proof[index + 1 :]]


def splices(text):
    return st.builds(
        lambda at, cut, added: text[:at] + added + text[at + cut :],
        st.integers(0, len(text)),
        st.integers(0, 3),
        st.text(max_size=3) | st.sampled_from(["\n", "\n\n", "0", "—", "=", "\ud800", "9" * 30]),
    ).filter(lambda changed: changed != text)


def test_every_proof_of_a_small_tree_holds_until_one_hash_changes():
    for size in range(1, len(LEAVES) + 1):
        root = range_hash(0, size)
        for index in range(size):
            proof = prove_inclusion(range_hash, index, size)
            assert check_inclusion(LEAVES[index], index, size, proof, root)
            assert not any(check_inclusion(LEAVES[index], index, size, bad, root) for bad in spoiled(proof))
            proof, old = prove_consistency(range_hash, index + 1, size), range_hash(0, index + 1)
            assert check_consistency(index + 1, old, size, root, proof)
            assert not any(check_consistency(index + 1, old, size, root, bad) for bad in spoiled(proof))


@settings(max_examples=300)
@given(splices(NOTE))
def test_no_changed_checkpoint_verifies(changed):
    signers = []
    with suppress(NoteError):
        signers = verify_note(SignedCheckpoint.parse(changed, "a test").note, [SIGNER.verifier])
    assert not signers


@settings(max_examples=300)
@given(splices(str(ProofFile(5, tuple(prove_inclusion(range_hash, 5, NEW.size)), NOTE))))
def test_no_changed_proof_file_verifies(changed):
    holds = False
    with suppress(NoteError):
        proof = ProofFile.parse(changed)
        claim = SignedCheckpoint.parse(proof.checkpoint, "a test")
        verify_note(claim.note, [SIGNER.verifier])
        holds = check_inclusion(LEAVES[5], proof.seq, claim.size, proof.hashes, claim.checkpoint.root)
    assert not holds


REQUEST = AddCheckpoint(
    OLD.size, prove_consistency(range_hash, OLD.size, NEW.size), SignedCheckpoint.parse(NOTE, "a test")
)


@settings(max_examples=300)
@given(splices(str(REQUEST)))
def test_a_witness_admits_no_changed_request(changed):
    assert str(admit(AddCheckpoint.parse(str(REQUEST)), [SIGNER.verifier], OLD)) == NOTE
    admitted = None
    with suppress(NoteError, WitnessRefusal):
        admitted = admit(AddCheckpoint.parse(changed), [SIGNER.verifier], OLD)
    assert admitted is None
