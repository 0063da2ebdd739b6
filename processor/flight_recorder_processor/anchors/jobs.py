"""Sends checkpoints to the anchors in the background, so that one that is down never stops ingest."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from prometheus_client import Gauge

from flight_recorder_processor.anchors.anchor import Anchor
from flight_recorder_processor.anchors.gathering import build_anchor
from flight_recorder_processor.anchors.peers import FolderMemory, peer_claims, witness_peer
from flight_recorder_processor.anchors.status import (
    PEER,
    PEER_SECONDS,
    Noted,
    read_noted,
    status_of,
    write_noted,
)
from flight_recorder_processor.anchors.witness import Witness, load_witness_signer
from flight_recorder_processor.base.errors import BadInput, RecorderError, Unavailable
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.config.anchors import AnchorSettings
from flight_recorder_processor.ledger.findings import Findings, SignedCheckpoint
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.recorder import Recorder


def _gauge(name: str, description: str) -> Gauge:
    return Gauge(f"flight_recorder_anchor_{name}", description, ["anchor"], registry=REGISTRY)


_LAG_RECORDS = _gauge("lag_records", "Records that the anchor has not seen.")
_LAG_SECONDS = _gauge("lag_seconds", "How long the oldest record that the anchor has not seen has waited.")
_ALARM = _gauge("alarm", "1 while a witness refuses the log, or this node refuses a peer's.")


def jobs(recorder: Recorder) -> list[Job]:
    """Raises BadInput if an anchor is set up wrongly."""
    labels = [settings.label for settings in recorder.config.anchors]
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise BadInput(f"Two anchors are called {repeated.pop()}. Give each [[anchor]] its own name.")
    found = []
    for settings in recorder.config.anchors:
        step = partial(_anchor_log, recorder, settings, build_anchor(settings))
        found.append(Job(f"anchor {settings.label}", step, settings.every_seconds, drains=True))
        _publish_metrics(recorder, settings)
    if recorder.store.shared:
        signer = load_witness_signer(recorder.config, recorder.store)
        witness = Witness(signer, FolderMemory(recorder.config.data))
        found.append(Job("witnessing other nodes", partial(_witness_peers, recorder, witness), PEER_SECONDS))
    return found


def _anchor_log(recorder: Recorder, settings: AnchorSettings, anchor: Anchor) -> None:
    store, log = recorder.store, recorder.writer.log
    claim = SignedCheckpoint.parse(recorder.writer.checkpoint(), "the store")
    last = read_noted(store, log, settings.label, settings.type)
    if last.size != claim.size or last.error:
        _note_outcome(store, log, settings.label, last, lambda: anchor.submit(store, log, claim, last.size))


def _witness_peers(recorder: Recorder, witness: Witness) -> None:
    store, name = recorder.store, f"node {recorder.writer.log.origin}"
    # A log that was cosigned before is looked for even if the store no longer lists it.
    known = {claim.checkpoint.origin for claim in peer_claims(recorder.config.data, None, Findings())}
    failures = []
    for log in sorted({*store.records.logs(), *map(Log.named, known)} - {recorder.writer.log}):
        try:
            last = read_noted(store, log, name, PEER)
            _note_outcome(store, log, name, last, partial(witness_peer, witness, store, log))
        except RecorderError as error:
            failures.append(error)
    _ALARM.labels(PEER).set(any(not isinstance(error, Unavailable) for error in failures))
    if failures:
        raise failures[0]


def _note_outcome(
    store: Store, log: Log, name: str, last: Noted, attempt: Callable[[], SignedCheckpoint | None]
) -> None:
    try:
        claim = attempt()
    except RecorderError as error:
        # An outage after a refusal does not clear the alarm.
        if not (last.is_alarm and isinstance(error, Unavailable)) and last.error != str(error):
            failed = msgspec.structs.replace(last, error=str(error), alarm=not isinstance(error, Unavailable))
            write_noted(store, log, name, failed)
        raise
    if claim and (claim.size != last.size or last.error):
        write_noted(store, log, name, Noted(last.type, claim.size, time.time_ns(), str(claim.note)))


def _publish_metrics(recorder: Recorder, settings: AnchorSettings) -> None:
    store, log, name = recorder.store, recorder.writer.log, settings.label

    def measure(field: str) -> float:
        with suppress(RecorderError):
            status = status_of(
                store, log, name, read_noted(store, log, name, settings.type), settings.every_seconds
            )
            return float(status.state == "alarm" if field == "alarm" else getattr(status, field))
        return float("nan")

    for gauge, field in ((_LAG_RECORDS, "lag_records"), (_LAG_SECONDS, "lag_seconds"), (_ALARM, "alarm")):
        gauge.labels(name).set_function(partial(measure, field))
