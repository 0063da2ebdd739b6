"""One record's proof of inclusion, as a c2sp.org/tlog-proof file."""

from collections.abc import Callable
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, DamagedLog, NotFound, Unavailable
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.evidence.input_files import split_notes
from flight_recorder_processor.evidence.report import Request, VerifyReport, conclude, report_log
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.keys import KeyHistory, Tenure
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_processor.ledger.notes import NoteError, verify_note
from flight_recorder_processor.ledger.proofs import ProofFile, check_inclusion, prove_inclusion
from flight_recorder_processor.ledger.walk import with_cosigners
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.own_records import key_history
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.checkpoints import current_checkpoint


def prove_record(store: Store, log: Log, seq: int, data: Path, *, with_record: bool = False) -> ProofFile:
    """Reads O(log n) rows. A pruned record can still be proved, to someone who kept its bytes."""
    size = store.records.size(log)
    if not 0 <= seq < size:
        raise NotFound(f"There is no record {seq}. The log has records 0 to {size - 1}.")
    claim, tree = current_checkpoint(store, log, data), store.tree(log)
    if seq >= claim.size:
        raise Unavailable(f"Record {seq} is not signed yet, and the log's key is not here.")
    hashes = prove_inclusion(tree.range_hash, seq, claim.size)
    if not check_inclusion(tree.leaves(seq, seq + 1)[0], seq, claim.size, hashes, claim.checkpoint.root):
        raise DamagedLog(
            f"Record {seq} is not in the tree that was signed. Run `flight-recorder verify`.", seq
        )
    raw = next((raw for _, raw in store.records.raw_records(log, seq, seq + 1)), None)
    if with_record and raw is None:
        raise NotFound(f"Record {seq} was pruned, and only its hash is left. Leave out --with-record.")
    return ProofFile(seq, tuple(hashes), str(claim.note), raw if with_record else None)


def verify_proof(path: Path, text: str, request: Request, load_config: Callable[[], Config]) -> VerifyReport:
    """Offline, if the proof carries its record and its key is given; otherwise against the store."""
    try:
        proof = ProofFile.parse("".join(f"{line.strip()}\n" for line in text.strip().split("\n")))
        claim = SignedCheckpoint.parse("".join(split_notes(proof.checkpoint)), "the proof")
    except NoteError as error:
        raise BadInput(f"{path} is not a proof: {error}.") from None
    origin, findings = claim.checkpoint.origin, Findings()
    signers = [key for key in request.keys if key.name == origin]
    if proof.extra is not None and signers:
        keys, leaf = KeyHistory(origin), leaf_hash(proof.extra)
        named = [key for key in signers if any(line.is_by(key) for line in claim.note.signatures)]
        keys.tenures.append(Tenure(0, (named or signers)[0]))
    else:
        keys, leaf = _from_store(path, load_config(), proof, origin)
        if distrust := keys.distrust(request.keys, claim.size):
            findings.add(Problem(None, distrust, "key", origin))
    try:
        verify_note(claim.note, [keys.key_at(claim.size)])
        claim = with_cosigners(claim, request.keys)
    except NoteError as error:
        findings.add(Problem(None, f"the proof's checkpoint is not this log's: {error}", "signature", origin))
    if not check_inclusion(leaf, proof.seq, claim.size, proof.hashes, claim.checkpoint.root):
        findings.add(
            Problem(
                proof.seq,
                f"the proof does not lead from record {proof.seq} to the signed root",
                "proof",
                origin,
            )
        )
    anchors = _agreeing(claim, request, findings)
    log = report_log(keys, range(proof.seq, proof.seq + 1), 1, claim.size, anchors)
    return conclude("proof", request, findings, [log])


def _from_store(path: Path, config: Config, proof: ProofFile, origin: str) -> tuple[KeyHistory, bytes]:
    try:
        store = open_store(config)
    except BadInput as error:
        lack = "its record (see `prove --with-record`)" if proof.extra is None else "a --key for its log"
        raise BadInput(f"Without {lack}, {path} can only be checked against the store. {error}") from None
    with store:
        log = Log.named(origin)
        if proof.seq >= store.records.size(log):
            raise DamagedLog(f"{path} is about record {proof.seq} of {origin}, which is not in the store.")
        leaf = (
            store.tree(log).leaves(proof.seq, proof.seq + 1)[0]
            if proof.extra is None
            else leaf_hash(proof.extra)
        )
        return key_history(Snapshot(store), log), leaf


def _agreeing(claim: SignedCheckpoint, request: Request, findings: Findings) -> list[SignedCheckpoint]:
    agreeing = [claim] if claim.outside else []
    for given in request.claims:
        if given.checkpoint == claim.checkpoint:
            agreeing.append(given)
        elif given.checkpoint[:2] == claim.checkpoint[:2]:
            reason = f"the log was rewritten: {given.source} holds another root for the same records"
            findings.add(Problem(0, reason, "rewritten", claim.checkpoint.origin))
        else:
            findings.warnings.append(
                f"The checkpoint in {given.source} is not the proof's, so it was not compared."
            )
    return agreeing
