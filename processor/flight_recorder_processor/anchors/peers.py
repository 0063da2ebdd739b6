"""Nodes that share a store witness each other through it.

Each keeps what it cosigned in its own data folder, where the database's administrator cannot roll it back.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flight_recorder_processor.anchors.anchor import Forked
from flight_recorder_processor.anchors.witness import Witness
from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.base.files import make_private_directory, write_private_file
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.ledger.proofs import prove_consistency
from flight_recorder_processor.ledger.witnessing import AddCheckpoint, WitnessRefusal, origin_hash
from flight_recorder_processor.store.own_records import key_history
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

PEERS_FOLDER = "peers"

_PUBLISHED = "peer-cosignatures"


class FolderMemory:
    """A witness's state, in the data folder. For one thread of the process that holds the folder's lock."""

    def __init__(self, data: Path) -> None:
        self._folder = data / PEERS_FOLDER

    def get(self, namespace: str, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self._folder / key).read_bytes()
        return None

    def swap(self, namespace: str, key: str, expected: bytes | None, value: bytes) -> bool:
        make_private_directory(self._folder)
        write_private_file(self._folder / key, value)
        return True


def witness_peer(witness: Witness, store: Store, log: Log) -> SignedCheckpoint | None:
    """Cosigns the log's latest checkpoint, if it has one. Raises Forked, or DamagedLog."""
    try:
        held, note = witness.held(origin_hash(log.origin)), store.records.latest_checkpoint(log)
        old_size = held.size if held else 0
        claim = SignedCheckpoint.parse(note, "the store") if note else None
        if old_size > (size := claim.size if claim else 0):
            raise Forked(
                f"{log.origin} is signed up to {size} records, but this node cosigned {old_size}", size
            )
        if claim is None or (held and held.checkpoint == claim.checkpoint):
            return held
        keys = key_history(Snapshot(store), log)
        proof = prove_consistency(store.tree(log).range_hash, old_size, claim.size)
        cosigned = witness.add_checkpoint(AddCheckpoint(old_size, proof, claim), [keys.key_at(claim.size)])
    except WitnessRefusal as refusal:
        raise Forked(f"{log.origin} was rewritten: {refusal}", 0) from None
    except NoteError as error:
        raise DamagedLog(f"A checkpoint or a key of {log.origin} cannot be read: {error}.") from None
    store.state.put(_PUBLISHED, f"{log.origin} {witness.signer.verifier.name}", str(cosigned).encode())
    return claim._replace(note=cosigned)


def peer_claims(data: Path, store: Store | None, findings: Findings) -> Iterator[SignedCheckpoint]:
    """The checkpoints that peers cosigned. One from the store counts as proof only with its witness's key."""
    kept = [(path.read_bytes(), "this node's witness", True) for path in (data / PEERS_FOLDER).glob("[!.]*")]
    published = store.state.items(_PUBLISHED).values() if store else ()
    for note, source, outside in [*kept, *((note, "another node's witness", False) for note in published)]:
        try:
            yield SignedCheckpoint.parse(note.decode(errors="replace"), source, outside=outside)
        except NoteError as error:
            findings.add(Problem(None, f"a checkpoint of {source} cannot be read: {error}", "anchor"))
