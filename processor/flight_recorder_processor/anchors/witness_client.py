"""A C2SP witness as an anchor."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from flight_recorder_processor.anchors.anchor import Forked, HttpPeer
from flight_recorder_processor.base.errors import Refused, Unavailable
from flight_recorder_processor.config.anchors import WitnessAnchor
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ledger.checkpoints import parse_decimal
from flight_recorder_processor.ledger.cosignatures import cosigned_at
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.notes import Note, NoteError, Signature, VerifierKey
from flight_recorder_processor.ledger.proofs import prove_consistency
from flight_recorder_processor.ledger.witnessing import AddCheckpoint, origin_hash
from flight_recorder_processor.store.own_records import own_records
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import NO_END, Log
from flight_recorder_proto.record_pb2 import KIND_KEY_ROTATION

logger = logging.getLogger(__name__)

_ATTEMPTS = 4


class WitnessClient:
    def __init__(self, settings: WitnessAnchor) -> None:
        self._key = VerifierKey.parse(settings.key)
        self._url = settings.url.rstrip("/").removesuffix("/add-checkpoint")
        self._name = f"the witness {self._key.name}"
        self._peer = HttpPeer(self._name, settings.timeout_seconds, settings.ca_file)

    def submit(self, store: Store, log: Log, claim: SignedCheckpoint, anchored_size: int) -> SignedCheckpoint:
        old_size = min(anchored_size, claim.size)
        for attempt in range(_ATTEMPTS):
            proof = prove_consistency(store.tree(log).range_hash, old_size, claim.size)
            try:
                answer = self._add(AddCheckpoint(old_size, proof, claim))
            except Refused:
                if attempt == _ATTEMPTS - 1 or not self._hand_over_keys(store, log, claim.size):
                    raise
                continue
            if isinstance(answer, SignedCheckpoint):
                return answer
            if answer > claim.size:
                raise self._rolled_back(answer, claim.size)
            old_size = answer
        raise Unavailable(f"The size that {self._name} holds keeps changing.")

    def fetch(
        self, store: Store | None, origins: Sequence[str], findings: Findings
    ) -> list[SignedCheckpoint]:
        claims = []
        for origin in origins:
            try:
                claim = self.shown(origin) or (self.probe(store, Log.named(origin)) if store else None)
            except Forked as fork:
                findings.add(Problem(fork.seq, str(fork), "truncated" if fork.seq else "rewritten", origin))
            except Refused as refusal:
                findings.warnings.append(f"No proof for {origin}. {refusal}")
            else:
                claims += [claim] if claim else []
        return claims

    def shown(self, origin: str) -> SignedCheckpoint | None:
        """The checkpoint that the witness publishes, which not every witness does."""
        status, body = self._peer.ask(f"{self._url}/{origin_hash(origin)}/checkpoint")
        try:
            claim = SignedCheckpoint.parse(body.decode(errors="replace"), self._name)
        except NoteError:
            return None
        return self._cosigned(claim) if status == 200 and claim.checkpoint.origin == origin else None

    def probe(self, store: Store, log: Log) -> SignedCheckpoint | None:
        """Has the witness sign again what it holds already. A request from a size to itself moves nothing."""
        note = store.records.latest_checkpoint(log)
        for _ in range(_ATTEMPTS):
            try:
                claim = SignedCheckpoint.parse(note or "", "the store")
            except NoteError:
                return None
            answer = self._add(AddCheckpoint(claim.size, (), claim))
            if not isinstance(answer, int):
                return answer
            if answer == 0:
                return None
            note = self._stored_note(store, log, answer)
        raise Unavailable(f"The size that {self._name} holds keeps changing.")

    def check_not_behind(self, store: Store, log: Log) -> None:
        """Raises Forked."""
        with suppress(Refused):
            shown, size = self.shown(log.origin), store.records.size(log)
            if shown and shown.size > size:
                raise self._rolled_back(shown.size, size)
            if shown and store.tree(log).root(shown.size) != shown.checkpoint.root:
                raise self._rewritten(shown.size)
        # What a witness publishes may be an hour old.
        with suppress(Refused):
            self.probe(store, log)

    def _add(self, request: AddCheckpoint) -> SignedCheckpoint | int:
        """The cosigned checkpoint, or the size that the witness holds if that is not the old one."""
        status, body = self._peer.ask(f"{self._url}/add-checkpoint", str(request).encode())
        text = body.decode(errors="replace")
        try:
            if status == 200:
                note = request.claim.note
                lines = [Signature.parse(line) for line in text.split("\n") if line]
                kept = (*note.signatures, *(line for line in lines if line.is_by(self._key)))
                return self._cosigned(request.claim._replace(note=Note(note.text, kept)))
            held = parse_decimal(text.strip(), "the size") if status == 409 else None
        except NoteError as error:
            raise Unavailable(
                f"The answer of {self._name} is not a witness's: {error}. Check its url."
            ) from None
        if status == 422 or held == request.old_size:
            raise self._rewritten(request.old_size)
        if held is not None:
            return held
        advice = "Give it the key that `flight-recorder key` prints, and check its url."
        raise Refused(f"HTTP {status} from {self._name}, which refuses this log. {advice}")

    def _cosigned(self, claim: SignedCheckpoint) -> SignedCheckpoint:
        seconds = None
        with suppress(NoteError):
            seconds = cosigned_at(claim.note, self._key)
        if seconds is None:
            raise Refused(f"The answer of {self._name} is not signed with the key that is configured for it.")
        return claim._replace(source=self._name, outside=True, unix_seconds=seconds)

    def _stored_note(self, store: Store, log: Log, held: int) -> str:
        # Only stored checkpoints are ever sent, so an honest log has one of every size that was cosigned.
        found, note = next(store.records.checkpoints(log, min(held, NO_END)), (None, ""))
        size = store.records.size(log)
        if found == held:
            return note
        if held > size:
            raise self._rolled_back(held, size)
        if held == size:
            raise Unavailable(f"The last records are not signed here yet, so {self._name} cannot be asked.")
        raise self._rewritten(held)

    def _hand_over_keys(self, store: Store, log: Log, size: int) -> bool:
        """Whether the witness took a new key. This route is ours, and other witnesses do not have it."""
        rotations = [
            found for found in own_records(Snapshot(store), log, KIND_KEY_ROTATION) if found.seq < size
        ]
        endorsements = [found.record.key_rotation.endorsement.encode() for found in rotations]
        return 200 in [
            self._peer.ask(f"{self._url}/rotate-key", endorsement)[0] for endorsement in endorsements
        ]

    def _rolled_back(self, held: int, size: int) -> Forked:
        return Forked(
            f"the log ends after {size} records, but {self._name} has cosigned {held}: "
            "its tail was cut off, or it was rolled back",
            size,
        )

    def _rewritten(self, held: int) -> Forked:
        return Forked(
            f"the log was rewritten: its first {held} records are not those that {self._name} cosigned", 0
        )


def refuse_to_fork(config: Config, store: Store, log: Log) -> None:
    """Raises Forked if a witness knows more of the log than the store. One that is down stops nothing."""
    for settings in config.anchors:
        if isinstance(settings, WitnessAnchor):
            try:
                WitnessClient(settings).check_not_behind(store, log)
            except Unavailable as error:
                logger.warning("Starting without knowing whether the log is behind its witness. %s", error)
            except Forked as fork:
                raise Forked(
                    f"Writing to {log.origin} would fork it, because {fork}. Restore a later backup; or keep "
                    "this folder as evidence, and start a new log in another with --data.",
                    fork.seq,
                ) from None
