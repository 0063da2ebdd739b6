"""This recorder as a witness of other logs."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ledger.checkpoints import parse_decimal, rotation_text
from flight_recorder_processor.ledger.cosignatures import cosign
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import (
    ED25519_COSIGNATURE,
    Note,
    NoteError,
    Signer,
    VerifierKey,
    parse_note,
    verify_note,
)
from flight_recorder_processor.ledger.witnessing import AddCheckpoint, WitnessRefusal, admit, origin_hash
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.durable_files import sync_directory

logger = logging.getLogger(__name__)

WITNESS_KEY_FILE = "witness.key"

_COSIGNED = "witness"
# Maps a configured key to the key that has replaced it by rotation.
_SUCCESSORS = "witness-keys"


class WitnessState(Protocol):
    """Where a witness keeps what it has cosigned."""

    def get(self, namespace: str, key: str) -> bytes | None: ...

    def swap(self, namespace: str, key: str, expected: bytes | None, value: bytes) -> bool: ...


class Witness:
    def __init__(self, signer: Signer, memory: WitnessState, clock: Callable[[], int] = time.time_ns) -> None:
        self.signer = signer
        self._memory = memory
        self._clock = clock

    def held(self, hashed_origin: str) -> SignedCheckpoint | None:
        """The last checkpoint of that log that was cosigned."""
        note = self._memory.get(_COSIGNED, hashed_origin)
        return SignedCheckpoint.parse(note.decode(), "this witness") if note else None

    def add_checkpoint(self, request: AddCheckpoint, keys: list[VerifierKey]) -> Note:
        """The cosignature is the note's last line, and what it promises is durable. Raises Refusal."""
        name = origin_hash(request.claim.checkpoint.origin)
        while True:
            held = self.held(name)
            note = admit(request, keys, held.checkpoint if held else None)
            cosignature = cosign(note.text, self.signer, max(1, self._clock() // 1_000_000_000))
            cosigned = Note(note.text, (*note.signatures, cosignature))
            # Anyone can send a public checkpoint again, which must not cost a write or move its time.
            if held and held.size == request.claim.size:
                return cosigned
            if self._memory.swap(
                _COSIGNED, name, str(held.note).encode() if held else None, str(cosigned).encode()
            ):
                return cosigned


class KnownLogs:
    """The logs of `[witness]`, each under the last key that its earlier ones endorsed."""

    def __init__(self, config: Config, store: Store) -> None:
        self._configured = [VerifierKey.parse(key) for key in config.witness.logs] if config.witness else []
        self._state = store.state

    def keys_of(self, origin: str) -> list[VerifierKey]:
        return [self._successor(key) for key in self._configured if key.name == origin]

    def follow_rotation(self, endorsement: str) -> None:
        """Raises Refusal, or MalformedNote."""
        note = parse_note(endorsement)
        _, origin, seq, new_key, *_ = [*note.text.split("\n"), "", "", ""]
        if note.text != rotation_text(origin, parse_decimal(seq, "the rotation's seq"), new_key):
            raise WitnessRefusal(400, "that is not the endorsement of a new key")
        for key in self._configured:
            with suppress(NoteError):
                if key.name == origin == VerifierKey.parse(new_key).name:
                    verify_note(note, [self._successor(key)])
                    self._state.put(_SUCCESSORS, str(key), new_key.encode())
                    logger.info("The log %s has a new key: %s.", origin, new_key)
                    return
        raise WitnessRefusal(403, "the log's present key did not sign that")

    def _successor(self, key: VerifierKey) -> VerifierKey:
        successor = self._state.get(_SUCCESSORS, str(key))
        return VerifierKey.parse(successor.decode()) if successor else key


def load_witness_signer(config: Config, store: Store) -> Signer:
    """Makes the key on first use, but never in place of one that has cosigned. Raises BadInput."""
    path = config.data / WITNESS_KEY_FILE
    if not path.exists():
        if not store.shared and store.state.items(_COSIGNED):
            raise BadInput(
                f"{path} is missing, though this recorder has cosigned with it. Restore it from a backup."
            )
        name = (config.witness and config.witness.name) or f"flight-recorder/witness-{secrets.token_hex(4)}"
        _create_once(path, Signer.generate(name, ED25519_COSIGNATURE).private_text().encode() + b"\n")
    try:
        return Signer.parse(path.read_text(errors="replace"))
    except NoteError as error:
        raise BadInput(f"{path} is not a witness's key: {error}.") from None


def _create_once(path: Path, content: bytes) -> None:
    # A server and `key --witness` may both find it missing, and must end up with the same key.
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    write_private_file(draft, content)
    try:
        with suppress(FileExistsError):
            path.hardlink_to(draft)
    finally:
        draft.unlink()
    sync_directory(path.parent)
