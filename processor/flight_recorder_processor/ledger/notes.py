"""Signed notes (c2sp.org/signed-note), with Ed25519.

    <text, ending in a newline>
    <blank line>
    — <key name> <base64(key id, 4 bytes || signature)>

A verifier key is `<name>+<key id in hex>+<base64(type byte || public key)>`.
"""

import base64
import hmac
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple, Self

# Imported where it is used: every command reads keys' names, and few sign or verify.
if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

ED25519 = 0x01
ED25519_COSIGNATURE = 0x04

MAX_SIGNATURES = 100
MAX_NOTE_CHARACTERS = 1 << 20

_SIGNATURE_PREFIX = "— "
_PRIVATE_PREFIX = "PRIVATE+KEY+"


class NoteError(ValueError):
    pass


class MalformedNote(NoteError):
    """The text is not a note, a key or a checkpoint."""


class UnknownSigner(NoteError):
    """No known key signed the note."""


class BadSignature(NoteError):
    """A line names a known key, but that key did not sign this text."""


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str, what: str) -> bytes:
    """Accepts only the one canonical spelling, so that no two texts stand for the same bytes."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise MalformedNote(f"{what} is not base64") from None
    if encode_base64(data) != text:
        raise MalformedNote(f"{what} is not canonical base64")
    return data


def check_key_name(name: str) -> None:
    if not name or "+" in name or " " in name or not name.isprintable():
        raise MalformedNote(f"{name!r} cannot name a key: it must be printable, without spaces or '+'")


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public_key: bytes
    algorithm: int = ED25519

    @property
    def key_id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + bytes([self.algorithm]) + self.public_key).digest()[:4]

    def __str__(self) -> str:
        return _format_key(self, self.public_key)

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, algorithm, public_key = _split_key(text)
        key = cls(name, public_key, algorithm)
        _check_key_id(key, key_id)
        return key

    def signed(self, message: bytes, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.public_key).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class Signature(NamedTuple):
    name: str
    key_id: bytes
    value: bytes

    def __str__(self) -> str:
        return f"{_SIGNATURE_PREFIX}{self.name} {encode_base64(self.key_id + self.value)}\n"

    @classmethod
    def parse(cls, line: str) -> Self:
        name, space, encoded = line.removeprefix(_SIGNATURE_PREFIX).partition(" ")
        if not line.startswith(_SIGNATURE_PREFIX) or not space:
            raise MalformedNote("a signature line must be an em dash, a name and a signature")
        check_key_name(name)
        data = decode_base64(encoded, "a signature")
        if len(data) <= 4:
            raise MalformedNote("a signature is too short")
        return cls(name, data[:4], data[4:])

    def is_by(self, key: VerifierKey) -> bool:
        """Whether the line names this key. It says nothing of the signature."""
        return self.name == key.name and self.key_id == key.key_id


class Signer:
    def __init__(self, name: str, private_key: "Ed25519PrivateKey", algorithm: int = ED25519) -> None:
        check_key_name(name)
        self._private_key = private_key
        self._mac_key = sha256(b"flight-recorder/mac/v1\0" + private_key.private_bytes_raw()).digest()
        self.verifier = VerifierKey(name, private_key.public_key().public_bytes_raw(), algorithm)

    @classmethod
    def generate(cls, name: str, algorithm: int = ED25519) -> Self:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return cls(name, Ed25519PrivateKey.generate(), algorithm)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads the private-key text of Go's sumdb/note."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        if not text.startswith(_PRIVATE_PREFIX):
            raise MalformedNote(f"a private key starts with {_PRIVATE_PREFIX}")
        name, key_id, algorithm, seed = _split_key(text.removeprefix(_PRIVATE_PREFIX))
        signer = cls(name, Ed25519PrivateKey.from_private_bytes(seed), algorithm)
        _check_key_id(signer.verifier, key_id)
        return signer

    def private_text(self) -> str:
        return _PRIVATE_PREFIX + _format_key(self.verifier, self._private_key.private_bytes_raw())

    def sign(self, message: bytes) -> Signature:
        return Signature(self.verifier.name, self.verifier.key_id, self._private_key.sign(message))

    def mac(self, message: bytes) -> bytes:
        """What only the holder of this key can make or check."""
        return hmac.digest(self._mac_key, message, "sha256")


class Note(NamedTuple):
    text: str
    signatures: tuple[Signature, ...]

    def __str__(self) -> str:
        return self.text + "\n" + "".join(map(str, self.signatures))


def sign_note(text: str, *signers: Signer) -> str:
    return str(Note(text, tuple(signer.sign(text.encode()) for signer in signers)))


def parse_note(note: str) -> Note:
    """Splits a note without checking any signature. Raises MalformedNote."""
    if len(note) > MAX_NOTE_CHARACTERS:
        raise MalformedNote(f"a note has at most {MAX_NOTE_CHARACTERS} characters")
    if any(
        (character < " " and character != "\n") or "\ud800" <= character <= "\udfff" for character in note
    ):
        raise MalformedNote("a note is UTF-8 text with no control character but the newline")
    text, blank_line, signatures = note.rpartition("\n\n")
    if not blank_line or not signatures.endswith("\n"):
        raise MalformedNote("a note is text, a blank line and signature lines, each ending in a newline")
    lines = signatures[:-1].split("\n")
    if len(lines) > MAX_SIGNATURES:
        raise MalformedNote(f"a note has at most {MAX_SIGNATURES} signatures")
    return Note(text + "\n", tuple(map(Signature.parse, lines)))


def verify_note(note: Note, keys: Iterable[VerifierKey]) -> list[VerifierKey]:
    """Returns those of `keys` that signed the note. Raises UnknownSigner or BadSignature."""
    signers = []
    for key in keys:
        lines = [line for line in note.signatures if key.algorithm == ED25519 and line.is_by(key)]
        if not all(key.signed(note.text.encode(), line.value) for line in lines):
            raise BadSignature(f"the signature of {key.name}+{key.key_id.hex()} does not match the text")
        if lines:
            signers.append(key)
    if not signers:
        names = ", ".join(f"{line.name}+{line.key_id.hex()}" for line in note.signatures)
        raise UnknownSigner(f"it is signed by {names}, and by no known key")
    return signers


def _format_key(key: VerifierKey, material: bytes) -> str:
    return f"{key.name}+{key.key_id.hex()}+{encode_base64(bytes([key.algorithm]) + material)}"


def _split_key(text: str) -> tuple[str, str, int, bytes]:
    # Base64 may hold "+", so only the first two split.
    parts = text.strip().split("+", 2)
    if len(parts) != 3:
        raise MalformedNote("a key is NAME+ID+BASE64")
    check_key_name(parts[0])
    material = decode_base64(parts[2], "the key")
    if len(material) != 33 or material[0] not in (ED25519, ED25519_COSIGNATURE):
        raise MalformedNote("only Ed25519 keys are supported")
    return parts[0], parts[1], material[0], material[1:]


def _check_key_id(key: VerifierKey, key_id: str) -> None:
    if key.key_id.hex() != key_id:
        raise MalformedNote("the key's id does not match its name and value")
