"""An RFC 3161 timestamp authority as an anchor.

An authority keeps nothing, so its tokens are stored with the log. They cannot be forged or backdated,
but they can be deleted, and a rewritten log can be stamped anew: it is their time that proves something.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cryptography import x509

from flight_recorder_processor.anchors.anchor import HttpPeer, require_extra
from flight_recorder_processor.base.errors import BadInput, Refused, Unavailable
from flight_recorder_processor.base.files import make_private_directory, write_private_file
from flight_recorder_processor.config.anchors import TimestampAnchor
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

# Each value is a signed checkpoint, a zero byte, and the authority's response for that checkpoint.
_TOKENS = "timestamps"
_SEQUENCE_TAG, _CERTIFICATES_TAG = 0x30, 0xA0


class TimestampAuthority:
    def __init__(self, settings: TimestampAnchor) -> None:
        require_extra("rfc3161_client", "timestamp")
        self._settings = settings
        self._name = "the timestamp authority" + (f" {settings.name}" if settings.name else "")
        self._peer = HttpPeer(self._name, settings.timeout_seconds, settings.ca_file)
        try:
            self._roots = x509.load_pem_x509_certificates(settings.roots_file.read_bytes())
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it holds no PEM certificate"
            raise BadInput(f"The roots_file {settings.roots_file} cannot be used: {reason}.") from None

    def submit(self, store: Store, log: Log, claim: SignedCheckpoint, anchored_size: int) -> SignedCheckpoint:
        from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

        note = str(claim.note).encode()
        query = TimestampRequestBuilder(note, HashAlgorithm.SHA256).build()
        status, response = self._peer.ask(self._settings.url, query.as_bytes(), "application/timestamp-query")
        if status != 200:
            raise Refused(f"HTTP {status} from {self._name}. Check its url.")
        if not _holds_token(response):
            raise Unavailable(f"The answer of {self._name} holds no timestamp. If this lasts, check its url.")
        try:
            seconds = self._stamped_at(note, response, query.nonce)
        except ValueError as error:
            raise Refused(f"The token of {self._name} does not verify against roots_file: {error}.") from None
        key = f"{log.origin} {claim.size:020d} {self._settings.label}"
        store.state.put(_TOKENS, key, note + b"\0" + response)
        return claim._replace(source=self._name, outside=True, unix_seconds=seconds)

    def fetch(
        self, store: Store | None, origins: Sequence[str], findings: Findings
    ) -> list[SignedCheckpoint]:
        claims = []
        for origin, _, label, note, response in _stored_tokens(store) if store else ():
            if label != self._settings.label:
                continue
            try:
                claim = SignedCheckpoint.parse(note.decode(errors="replace"), self._name, outside=True)
                claims.append(claim._replace(unix_seconds=self._stamped_at(note, response)))
            except (NoteError, ValueError) as error:
                findings.add(
                    Problem(None, f"a token of {self._name} does not verify: {error}", "anchor", origin)
                )
        return claims

    def _stamped_at(self, note: bytes, response: bytes, nonce: int | None = None) -> int:
        """Raises ValueError."""
        from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

        try:
            decoded = decode_timestamp_response(_with_sorted_certificates(response))
            VerifierBuilder(roots=self._roots, nonce=nonce).build().verify_message(decoded, note)
        except VerificationError as error:
            raise ValueError(str(error)) from None
        except IndexError:
            raise ValueError("it holds no timestamp") from None
        return int(decoded.tst_info.gen_time.timestamp())


def write_timestamps(store: Store, log: Log, folder: Path) -> int:
    """As `openssl ts -verify -data X.checkpoint -in X.tsr` takes them. Returns how many there are."""
    make_private_directory(folder)
    tokens = [token for token in _stored_tokens(store) if token[0] == log.origin]
    labels = sorted({token[2] for token in tokens})
    for _, size, label, note, response in tokens:
        stem = f"{size}-{labels.index(label) + 1}" if len(labels) > 1 else size
        write_private_file(folder / f"{stem}.checkpoint", note)
        write_private_file(folder / f"{stem}.tsr", response)
    return len(tokens)


def _stored_tokens(store: Store) -> Iterator[tuple[str, str, str, bytes, bytes]]:
    for key, value in store.state.items(_TOKENS).items():
        origin, size, label, *_ = [*key.split(" ", 2), "", ""]
        note, _, response = value.partition(b"\0")
        if size.isdecimal():
            yield origin, size.lstrip("0"), label, note, response


def _holds_token(response: bytes) -> bool:
    """An authority in trouble still answers 200, with a status alone or with a page."""
    try:
        [(offset, start, end)] = _der_items(response, 0, len(response))
        return response[offset] == _SEQUENCE_TAG and len(_der_items(response, start, end)) > 1
    except (IndexError, ValueError):
        return False


def _with_sorted_certificates(response: bytes) -> bytes:
    """OpenSSL sends a chain unsorted, which rfc3161-client refuses. The order is not signed."""
    # TimeStampResp > ContentInfo > [0] > SignedData
    start, end = 0, len(response)
    for child in (0, 1, 1, 0):
        _, start, end = _der_items(response, start, end)[child]
    for offset, first, last in _der_items(response, start, end):
        if response[offset] == _CERTIFICATES_TAG:
            certificates = sorted(response[low:high] for low, _, high in _der_items(response, first, last))
            return response[:first] + b"".join(certificates) + response[last:]
    return response


def _der_items(data: bytes, offset: int, end: int) -> list[tuple[int, int, int]]:
    """Where each value's tag and content start, and where it ends. Raises IndexError."""
    items = []
    while offset < end:
        length, content = data[offset + 1], offset + 2
        if length & 0x80:
            content += length & 0x7F
            length = int.from_bytes(data[offset + 2 : content])
        items.append((offset, content, content + length))
        offset = content + length
    return items
