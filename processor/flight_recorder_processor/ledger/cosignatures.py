"""A witness's signature on a checkpoint (c2sp.org/tlog-cosignature, Ed25519).

It says: at this time, this was the largest tree that I had seen for this log, and it extends the others.
"""

from flight_recorder_processor.ledger.notes import (
    ED25519_COSIGNATURE,
    BadSignature,
    Note,
    Signature,
    Signer,
    VerifierKey,
)

_TIME_BYTES = 8


def cosign(text: str, signer: Signer, unix_seconds: int) -> Signature:
    signature = signer.sign(_message(text, unix_seconds))
    return signature._replace(value=unix_seconds.to_bytes(_TIME_BYTES) + signature.value)


def cosigned_at(note: Note, key: VerifierKey) -> int | None:
    """When `key` cosigned the note, in Unix seconds; None if it did not. Raises BadSignature."""
    times = []
    for line in note.signatures:
        if key.algorithm == ED25519_COSIGNATURE and line.is_by(key):
            seconds = int.from_bytes(line.value[:_TIME_BYTES])
            if seconds >= 1 << 63 or not key.signed(_message(note.text, seconds), line.value[_TIME_BYTES:]):
                raise BadSignature(f"the cosignature of {key.name} does not match the text")
            times.append(seconds)
    return min(times, default=None)


def _message(text: str, unix_seconds: int) -> bytes:
    return f"cosignature/v1\ntime {unix_seconds}\n{text}".encode()
