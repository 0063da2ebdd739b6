"""A log's one writer. Whatever it returns a receipt for is durable."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from flight_recorder_processor.base.callers import OPERATOR, Caller
from flight_recorder_processor.base.errors import RecorderError, Unavailable
from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.ledger.chain import FORMAT_VERSION, genesis_hash
from flight_recorder_processor.ledger.checkpoints import Checkpoint, rotation_text
from flight_recorder_processor.ledger.day_names import date_of, days_between, next_name
from flight_recorder_processor.ledger.notes import Signer, VerifierKey, sign_note
from flight_recorder_processor.records.entries import NewRecord, Receipt, ids_of
from flight_recorder_processor.store.owed_scrubs import owe_scrub
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.blocks import pack_blocks
from flight_recorder_processor.store.tables.records import ClaimTaken, Log
from flight_recorder_processor.store.tables.tree import LOWEST_STORED_LEVEL
from flight_recorder_processor.writing.draft import Draft
from flight_recorder_processor.writing.duplicate_receipts import EarlierReceipts
from flight_recorder_processor.writing.head import read_head
from flight_recorder_processor.writing.indexer import Indexer
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_processor.writing.resends import Resends, fingerprints
from flight_recorder_processor.writing.tail import check_head, mark_tail
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import DaySeal, KeyRotation, LogStart, Record

logger = logging.getLogger(__name__)

Clock = Callable[[], int]

_CLOCK_JUMPED = "The clock has jumped %s, from %s to %s. Check it, since records bear its time."

# Past this, a bulk sender indexes before it appends, which bounds memory and the readers' work.
MAX_UNINDEXED_RECORDS = 32_768
_BULK_ENTRIES = 64


def start_log(store: Store, key: VerifierKey, digest_key_id: str, clock: Clock) -> None:
    start = LogStart(
        format_version=FORMAT_VERSION, origin=key.name, verifier_key=str(key), digest_key_id=digest_key_id
    )
    draft = Draft(0, genesis_hash(key.name), clock())
    draft.add(
        NewRecord(Record(kind=record_pb2.KIND_LOG_START, log_start=start).SerializeToString()), OPERATOR
    )
    store.records.append(Log.named(key.name), pack_blocks(0, draft.raws), [], {})


class Writer:
    """Appends to one log, from any thread. After a failed write it starts again from what the store holds."""

    _signer: Signer

    def __init__(
        self,
        store: Store,
        log: Log,
        keyring: Keyring,
        *,
        keep_erasable: bool = True,
        clock: Clock = time.time_ns,
        defers_upgrade: bool = False,
    ) -> None:
        self.log = log
        self.clock = clock
        self.indexer = Indexer(store, log)
        self._store = store
        self._keyring = keyring
        self._keep_erasable = keep_erasable
        self._lock = threading.RLock()
        self.size = 0
        """How many records are durable."""
        self.healthy = False
        """False from a failed write until the store works again."""
        self.fault = ""
        """Why that write failed."""
        self.busy_since: float | None = None
        """When the write that is under way began, by the monotonic clock."""
        self._has_read_clock = False
        if defers_upgrade:
            self.indexer.defer_upgrade()
        self._load()

    @property
    def verifier_key(self) -> VerifierKey:
        return self._signer.verifier

    @property
    def digest_key_id(self) -> str:
        return self._head.start.digest_key_id

    def append(self, entries: Sequence[NewRecord], caller: Caller = OPERATOR) -> list[Receipt]:
        """One receipt for each entry; a resend gets the first one's. Raises Unavailable or DamagedLog."""
        if len(entries) >= _BULK_ENTRIES and self.size - self.indexer.indexed_size > MAX_UNINDEXED_RECORDS:
            self.indexer.index_segment()
        return self.append_together(entries, [caller] * len(entries))

    def append_together(self, entries: Sequence[NewRecord], callers: Sequence[Caller]) -> list[Receipt]:
        """Like `append`, with a caller for each entry, so that many senders share one commit."""
        while True:
            with suppress(ClaimTaken), self._writing() as now:
                return self._append(entries, callers, now)

    def append_own(self, record: Record, caller: Caller = OPERATOR) -> Receipt:
        """Records one of the recorder's own acts, in a block of its own."""
        return self.append([NewRecord(record.SerializeToString(), caller.owner)], caller)[0]

    def checkpoint(self) -> str:
        """Seals a day that has ended, and returns a stored, signed checkpoint of the whole log."""
        with self._writing():
            self._store.check_claim()
            return self._sign()

    def rotate_key(self) -> VerifierKey:
        with self._writing() as now:
            self._sign()
            new = self._keyring.prepare(self.log.origin)
            rotation = KeyRotation(
                old_verifier_key=str(self.verifier_key),
                new_verifier_key=str(new.verifier),
                endorsement=sign_note(
                    rotation_text(self.log.origin, self.size, str(new.verifier)), self._signer
                ),
            )
            self._signer = new
            self._commit_own(Record(kind=record_pb2.KIND_KEY_ROTATION, key_rotation=rotation), OPERATOR, now)
            self._keyring.promote()
            self._sign()
            return new.verifier

    def rebuild_index(self) -> None:
        """Appends go on meanwhile."""
        self.indexer.rebuild(before_swap=self._note_change)
        # The head and the resends were read through the old index, which may have been wrong.
        with self._lock:
            self.healthy = False
            self.checkpoint()

    def _note_change(self) -> None:
        """Tells `verify` and `backup` that more than appends may have happened while they read."""
        self._store.state.put("writers", self.log.origin, str(time.time_ns()).encode())

    @contextmanager
    def _writing(self) -> Iterator[int]:
        with self._lock:
            self.busy_since = time.monotonic()
            try:
                if not self.healthy:
                    self._load()
                now = self.clock()
                self._seal_ended_day(now)
                yield now
            except BaseException as error:
                # A failed commit may or may not have reached the disk: only the store knows.
                self.healthy = False
                if isinstance(error, OSError):
                    self.fault = f"The data folder cannot be written: {error}."
                    raise Unavailable(self.fault) from error
                self.fault = str(error) if isinstance(error, RecorderError) else "The last write failed."
                raise
            finally:
                self.busy_since = None

    def _load(self) -> None:
        self._store.claim(self.log)
        # A durable write first: it also flushes a commit that a killed writer left unsynced.
        self._note_change()
        self.indexer.catch_up()
        self._head = read_head(self._store, self.log, self._keyring.last_checkpoint())
        self._signer = self._keyring.signer_for(self._head.verifier_key)
        check_head(self._store, self.log, self._keyring, self._head)
        pending = self._keyring.pending()
        if pending and pending.verifier == self._signer.verifier:
            self._keyring.promote()
        self.size = self._head.frontier.size
        # Erasable values are written before their records, so a failed write can leave some behind.
        if next(self._store.erasable.scan(self.log, self.size), None):
            owe_scrub(self._store, self.log)
            self._store.erasable.delete_unacknowledged(self.log, self.size)
            owe_scrub(self._store, self.log)
        self._resends = Resends(self._store, self.log, self.size, self.indexer.indexed_size)
        self.healthy, self.fault = True, ""

    def _append(self, entries: Sequence[NewRecord], callers: Sequence[Caller], now: int) -> list[Receipt]:
        ids = [entry.ids or ids_of(Record.FromString(entry.body)) for entry in entries]
        groups = self._resends.groups({term for term, _ in ids if term})
        draft = Draft(self.size, self._head.last_hash, now)
        earlier = EarlierReceipts(self._store, self.log, draft)
        receipts = []
        remembered = 0
        for entry, caller, (term, own_id) in zip(entries, callers, ids, strict=True):
            group = groups[term] if term else None
            fingerprint, identity = fingerprints(entry.owner, entry.body, own_id)
            if group and fingerprint in group.seqs:
                receipts.append(earlier.at(self.log, group.seqs[fingerprint]))
            elif group and group.earlier and (first := self._resends.refiltered(group, entry)) is not None:
                receipts.append(earlier.at(self.log, first))
            elif entry.claim and (holder := earlier.claiming(entry.claim)):
                receipts.append(holder)
            else:
                kept = entry if self._keep_erasable else entry._replace(erasable=None)
                seq = draft.add(kept, caller, conflict=group is not None and identity in group.identities)
                if group:
                    group.add(fingerprint, identity, seq)
                    remembered += 1
                receipts.append(Receipt(self.log.origin, seq, draft.last_hash))
        self._commit(draft)
        self._resends.trim(remembered, self.indexer.indexed_size)
        return receipts

    def _commit(self, draft: Draft) -> None:
        if not draft.raws:
            return
        if draft.erasable:
            self._store.erasable.add(self.log, draft.erasable)
        nodes = self._head.frontier.extend(draft.hashes, LOWEST_STORED_LEVEL)
        blocks, mark = pack_blocks(draft.first_seq, draft.raws), mark_tail(self._signer, self._head.frontier)
        self._store.records.append(self.log, blocks, nodes, draft.claims, mark)
        self._head.last_hash = draft.last_hash
        self.size = self._head.frontier.size

    def _commit_own(self, record: Record, caller: Caller, now: int) -> None:
        draft = Draft(self.size, self._head.last_hash, now)
        draft.add(NewRecord(record.SerializeToString(), caller.owner), caller)
        self._commit(draft)

    def _seal_ended_day(self, now: int) -> None:
        head, today = self._head, utc_day(now)
        was_running, self._has_read_clock = self._has_read_clock, True
        if not (next_day := next_name(head.open_day, today)):
            return
        # Any number of days may pass while no writer runs.
        if (days := days_between(head.open_day, today)) < 0 or (days > 1 and was_running):
            way = "back" if days < 0 else "ahead"
            logger.warning(_CLOCK_JUMPED, way, date_of(head.open_day), today)
        seal = DaySeal(
            day=head.open_day,
            first_seq=head.open_day_first_seq,
            root_hash=head.frontier.root(),
            next_day=next_day,
        )
        self._commit_own(Record(kind=record_pb2.KIND_DAY_SEAL, day_seal=seal), OPERATOR, now)
        head.open_day, head.open_day_first_seq = next_day, self.size
        self._sign()

    def _sign(self) -> str:
        note = sign_note(
            Checkpoint(self.log.origin, self.size, self._head.frontier.root()).text(), self._signer
        )
        if self.size > self._head.signed_size:
            self._store.records.add_checkpoint(self.log, self.size, note)
            self._keyring.save_checkpoint(note)
            self._head.signed_size = self.size
        return note
