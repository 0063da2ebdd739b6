"""Tells the records that a log's writer appended from those that someone with the store chained on.

Records are signed only once they are durable, so a crash leaves an unsigned tail. Each append therefore
stores a mark in the same transaction: the new checkpoint's text, with a MAC under the signing key. Unlike a
signature, it commits to nothing in the eyes of others if the transaction fails.
"""

from collections.abc import Iterator
from contextlib import suppress
from hmac import compare_digest

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.findings import Fault, name_records
from flight_recorder_processor.ledger.merkle import HASH_SIZE, Frontier
from flight_recorder_processor.ledger.notes import NoteError, Signer, parse_note, verify_note
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import TAIL_MARKS, Log
from flight_recorder_processor.writing.head import LogHead
from flight_recorder_processor.writing.keyring import Keyring


class ForeignTail(DamagedLog):
    """The store does not end as the log's writer left it."""

    def __init__(self, reason: str, seq: int, fault: Fault) -> None:
        advice = "Run `flight-recorder verify`, and restore the store from a backup."
        super().__init__(f"The log is not signed again, because {reason}. {advice}", seq)
        self.reason = reason
        self.fault = fault


def mark_tail(signer: Signer, tree: Frontier) -> bytes:
    text = Checkpoint(signer.verifier.name, tree.size, tree.root()).text().encode()
    return signer.mac(text) + text


def check_head(store: Store, log: Log, keyring: Keyring, head: LogHead) -> None:
    """Raises ForeignTail unless a writer may build on this head."""
    tree = head.frontier
    if last_written(store, log, keyring, head.verifier_key, tree.size).root != tree.root():
        raise ForeignTail("the store changed while it was being opened", 0, "rewritten")


def last_written(store: Store, log: Log, keyring: Keyring, verifier_key: str, size: int) -> Checkpoint:
    """The tree as its writer last left it, which a live one may have grown past `size`.

    `verifier_key` is the log's key at `size`. Raises BadInput if its private half is not in the keyring,
    and ForeignTail unless the store holds that tree and the first `size` records are in it.
    """
    # In this order, because a change of key signs with the old one, marks with the new, then drops the old.
    mark = store.state.get(TAIL_MARKS, log.origin) or b""
    note = store.records.latest_checkpoint(log) or ""
    signer = keyring.signer_for(verifier_key)
    tree = store.tree(log)
    # Record 0 has no mark. It is what names the key.
    vouched = [*_vouched_for(signer, mark, note)] or [Checkpoint(log.origin, 1, tree.root(1))]
    written = max(vouched, key=lambda checkpoint: checkpoint.size)
    if written.size < size:
        reason = f"nothing shows that the log's recorder wrote {name_records(written.size, size)}"
        raise ForeignTail(reason, written.size, "inserted")
    if written.size > (stored := store.records.size(log)):
        reason = f"the log ends after {stored} records, but its recorder wrote {written.size}"
        raise ForeignTail(reason, stored, "truncated")
    if tree.root(written.size) != written.root:
        start = min(checkpoint.size for checkpoint in vouched) % written.size
        reason = f"the log was rewritten within {name_records(start, written.size)}"
        raise ForeignTail(reason, start, "rewritten")
    return written


def _vouched_for(signer: Signer, mark: bytes, note: str) -> Iterator[Checkpoint]:
    mac, text = mark[:HASH_SIZE], mark[HASH_SIZE:]
    if compare_digest(mac, signer.mac(text)):
        yield Checkpoint.parse(text.decode())
    with suppress(NoteError):
        parsed = parse_note(note)
        verify_note(parsed, [signer.verifier])
        yield Checkpoint.parse(parsed.text)
