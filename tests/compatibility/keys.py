"""The fixtures' keys, derived here so that no key file is committed. They protect nothing."""

from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from flight_recorder_processor.ledger.notes import Signer

ORIGIN = "example.com/fixture"
DIGEST_KEY = sha256(b"fixture digest key").hexdigest()
FIRST_KEY, SECOND_KEY = (
    Signer(ORIGIN, Ed25519PrivateKey.from_private_bytes(sha256(seed).digest())) for seed in (b"one", b"two")
)
