"""The files that make a data folder the writer of one log: its signing key and its last checkpoint.

A new key waits in `signing.key.next` until the record that names it is durable, so no crash can leave
a log whose key is lost.
"""

from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, DamagedLog, NotFound
from flight_recorder_processor.base.files import rename_durably, write_private_file
from flight_recorder_processor.ledger.notes import NoteError, Signer
from flight_recorder_processor.store.tables.records import Log

SIGNING_KEY_FILE = "signing.key"
CHECKPOINT_FILE = "checkpoint"


class Keyring:
    """The signing key and the last checkpoint in a data folder."""

    def __init__(self, folder: Path) -> None:
        self.key_path = folder / SIGNING_KEY_FILE
        self._next_path = folder / f"{SIGNING_KEY_FILE}.next"
        self._checkpoint_path = folder / CHECKPOINT_FILE

    def current(self) -> Signer | None:
        return _read_signer(self.key_path)

    def pending(self) -> Signer | None:
        return _read_signer(self._next_path)

    def prepare(self, origin: str) -> Signer:
        signer = Signer.generate(origin)
        write_private_file(self._next_path, signer.private_text().encode() + b"\n")
        return signer

    def promote(self) -> None:
        rename_durably(self._next_path, self.key_path)

    def signer_for(self, verifier_key: str) -> Signer:
        """The private half of the key that the log names. Raises BadInput; never makes a fresh key."""
        # Pending first: a rotation may move it into place between the two reads.
        for read in (self.pending, self.current):
            signer = read()
            if signer and str(signer.verifier) == verifier_key:
                return signer
        raise BadInput(
            f"{self.key_path} is missing, or is not this log's key ({verifier_key}). Restore it from a "
            "backup. Without it the log can be read and verified, but not extended or signed."
        )

    def last_checkpoint(self) -> str | None:
        """The last checkpoint signed here. It is kept outside the store, so that a rollback is noticed."""
        try:
            return self._checkpoint_path.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None

    def save_checkpoint(self, note: str) -> None:
        write_private_file(self._checkpoint_path, note.encode())


def _read_signer(path: Path) -> Signer | None:
    try:
        return Signer.parse(path.read_text(errors="replace"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BadInput(f"The signing key {path} cannot be read: {error.strerror}.") from None
    except NoteError as error:
        raise BadInput(f"{path} is not a signing key: {error}.") from None


def choose_log(logs: list[Log], keyring: Keyring, origin: str | None) -> Log:
    """The named log; else the only one; else the one that this data folder writes."""
    by_origin = {log.origin: log for log in logs}
    if not logs:
        raise DamagedLog("The store holds no log. Run `flight-recorder verify`.")
    if origin is None and len(logs) == 1:
        return logs[0]
    if origin is None and (signer := keyring.current()):
        origin = signer.verifier.name
    if origin is None:
        raise BadInput(f"The store holds several logs. Name one with --log: {', '.join(by_origin)}.")
    if origin not in by_origin:
        raise NotFound(f"The store has no log {origin}. It holds: {', '.join(by_origin)}.")
    return by_origin[origin]
