"""The keyed half of a keyed digest. One key serves a whole deployment, and it is not the signing key."""

import hashlib
import hmac

from flight_recorder_proto.lines.hashing import HASH_BYTES, WITHHELD, split_hashes
from flight_recorder_proto.privacy.digests import Domain, domain_hash, encode_text
from flight_recorder_proto.record_pb2 import Digest

PSEUDONYM_PREFIX = "person_"

_HMAC_BYTES = 16


class DigestKey:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.id = hashlib.sha256(b"flight-recorder/digest-key-id\0" + secret).hexdigest()[:8]
        # Copying a keyed HMAC is quicker than keying another, and this runs several times for every span.
        self._keyed = hmac.new(secret, digestmod="sha256")

    def hmac(self, unkeyed_hash: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(unkeyed_hash)
        return mac.digest()[:_HMAC_BYTES]

    def keyed(self, unkeyed: Digest) -> Digest:
        """What is stored for a digest that an agent sent."""
        return Digest(hmac=self.hmac(unkeyed.sha256), key_id=self.id, length=unkeyed.length)

    def digest(self, domain: Domain, value: str | bytes) -> Digest:
        data = encode_text(value) if isinstance(value, str) else value
        return Digest(hmac=self.hmac(domain_hash(domain, data)), key_id=self.id, length=len(data))

    def line_hashes(self, unkeyed: bytes) -> bytes:
        """Keys each of the joined hashes of lines."""
        return b"".join(
            line if line == WITHHELD else self.hmac(line)[:HASH_BYTES] for line in split_hashes(unkeyed)
        )

    def pseudonym(self, person: str) -> str:
        """The stable name under which the chain knows a person whose own is erasable."""
        return PSEUDONYM_PREFIX + self.digest("person", person).hmac.hex()
