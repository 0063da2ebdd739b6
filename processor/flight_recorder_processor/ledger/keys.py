"""A log's keys over time: the one in record 0, and each that its predecessor endorsed."""

from collections.abc import Iterable
from typing import NamedTuple

from flight_recorder_processor.ledger.chain import FORMAT_VERSION
from flight_recorder_processor.ledger.checkpoints import rotation_text
from flight_recorder_processor.ledger.notes import (
    ED25519,
    NoteError,
    UnknownSigner,
    VerifierKey,
    parse_note,
    verify_note,
)
from flight_recorder_proto.record_pb2 import KIND_KEY_ROTATION, KIND_LOG_START, Record


class Tenure(NamedTuple):
    """One of a log's keys, and the record from which it is in force."""

    seq: int
    """The record that names the key. It signs the checkpoints that include that record."""
    key: VerifierKey


class KeyHistory:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.tenures: list[Tenure] = []

    def add(self, record: Record) -> None:
        """Takes a log's records in order, and ignores those that name no key. Raises NoteError."""
        named = record.log_start.verifier_key or record.key_rotation.new_verifier_key
        # A partial export states the keys first, and may then hold their records too.
        if any(tenure.seq == record.seq and str(tenure.key) == named for tenure in self.tenures):
            return
        if record.kind == KIND_LOG_START:
            self._start(record)
        elif record.kind == KIND_KEY_ROTATION:
            self._rotate(record)

    def key_at(self, size: int) -> VerifierKey:
        """The key that signs a checkpoint of this size. Raises UnknownSigner."""
        for tenure in reversed(self.tenures):
            if tenure.seq < size:
                return tenure.key
        raise UnknownSigner("the record that names the log's key is missing")

    def distrust(self, trusted: Iterable[VerifierKey], signed_size: int) -> str | None:
        """Why the given keys do not vouch for a log that is signed up to `signed_size`, if they do not."""
        log_keys = [key for key in trusted if key.algorithm == ED25519]
        own = [key for key in log_keys if key.name == self.origin]
        if not own:
            return f"no given key is for the log {self.origin}" if log_keys else None
        since = {tenure.key: tenure.seq for tenure in reversed(self.tenures)}
        for key in own:
            if key not in since:
                return (
                    f"the given key {key} is not one of this log's keys: this is another log of that name, "
                    "or it ends before that key took over and needs an earlier one"
                )
        # Anyone can name a key in a record. Only a signature shows that its holder agreed.
        if signed_size <= min(since[key] for key in own):
            return "neither the given key nor a successor of it has signed these records"
        return None

    def _start(self, record: Record) -> None:
        start = record.log_start
        if record.seq or self.tenures:
            raise NoteError("only record 0 can start a log")
        if start.format_version > FORMAT_VERSION:
            raise NoteError(
                f"it is in format {start.format_version}; upgrade otel-flight-recorder to read it"
            )
        if start.origin != self.origin:
            raise NoteError(f"it starts the log {start.origin}, not {self.origin}")
        self.tenures.append(Tenure(0, self._log_key(start.verifier_key)))

    def _rotate(self, record: Record) -> None:
        rotation, old = record.key_rotation, self.key_at(record.seq)
        if record.seq <= self.tenures[-1].seq:
            raise NoteError("it does not come after the last change of key")
        endorsement = parse_note(rotation.endorsement)
        expected = rotation_text(self.origin, record.seq, rotation.new_verifier_key)
        if rotation.old_verifier_key != str(old) or endorsement.text != expected:
            raise NoteError("the key before it did not endorse this change of key")
        verify_note(endorsement, [old])
        self.tenures.append(Tenure(record.seq, self._log_key(rotation.new_verifier_key)))

    def _log_key(self, text: str) -> VerifierKey:
        key = VerifierKey.parse(text)
        if key.name != self.origin or key.algorithm != ED25519:
            raise NoteError(f"{key} cannot be a key of {self.origin}")
        return key
