"""`fr.status`: a short note of state, masked here and sent in the background."""

import atexit
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from flight_recorder._context.scope import current_scope
from flight_recorder_client.base.harmless import harmless, own_work, warn_once
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.settings import Settings
from flight_recorder_client.runs.sender import MAX_EXIT_SECONDS, sender
from flight_recorder_client.transport.delivery import replay_file, send_event
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.retries import with_retries
from flight_recorder_client.transport.spool import write_spool
from flight_recorder_client.transport.status_events import (
    ATTEMPT_SECONDS,
    Unconfirmed,
    for_delivery,
    masked_event,
    require_confirmation,
)
from flight_recorder_proto.privacy.status_masking import MaskingFailed
from flight_recorder_proto.status_events import BadEvent

MAX_WAITING = 1000


@harmless
def status(
    event_type: str,
    *,
    summary: str | None = None,
    source: str | None = None,
    severity: str | None = None,
    agent: str | None = None,
    actor: str | None = None,
    task_id: str | None = None,
    run: str | None = None,
    tags: Iterable[str] = (),
    metadata: Mapping[str, object] | None = None,
    dedupe_key: str | None = None,
    contains_secret: bool = False,
    confirm: bool = False,
) -> None:
    """Records a status event, such as a checkpoint reached. It never raises, and never waits for the network.

    It needs FLIGHT_RECORDER_TOKEN. `run` and `agent` default to the current ones, and `source` to the
    service's or the program's name. A recorder on another machine needs `confirm`, or
    FLIGHT_RECORDER_CONFIRM=1. With `contains_secret`, nothing is sent or spooled.
    """
    scope, settings = current_scope(), configuration().settings
    document = {
        "event_type": event_type,
        "source": source or os.environ.get("OTEL_SERVICE_NAME") or _program(),
        "severity": severity,
        "agent": agent or (scope and (scope.agent or scope.run.provenance.principal)),
        "actor": actor,
        "on_behalf_of": scope and scope.run.provenance.on_behalf_of,
        "task_id": task_id,
        "run": run or (scope and scope.run.id),
        "summary": summary,
        "tags": [tags] if isinstance(tags, str) else list(tags or ()),
        "metadata": metadata,
        "dedupe_key": dedupe_key,
        "contains_secret": bool(contains_secret),
    }
    try:
        with own_work:
            payload = for_delivery(masked_event(json.loads(json.dumps(document, default=_as_json))))
            require_confirmation(settings, confirm, "confirm=True")
    except (BadEvent, Unconfirmed) as error:
        warn_once(f"a status event was dropped: {error}")
    except MaskingFailed as error:
        warn_once(f"a status event was dropped, because masking it failed ({error})")
    else:
        _courier.take(settings, payload)


def _program() -> str:
    name = os.path.basename(sys.argv[0] if sys.argv else "").strip()
    return "python" if name in ("", "-", "-c", "-m") else name


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)


class _Parcel(NamedTuple):
    settings: Settings
    payload: bytes
    spooled: Path | None


class _Courier:
    """An event is spooled before it is tried, so the sender's replay and its flush at exit cover it too."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._finish)

    def _reset(self) -> None:
        self._waiting: queue.SimpleQueue[_Parcel] = queue.SimpleQueue()
        self._started = threading.Lock()
        self._unspooled: dict[_Parcel, None] = {}

    def take(self, settings: Settings, payload: bytes) -> None:
        spooled = None
        try:
            spooled = write_spool(settings.spool, "event", payload, durable=False)
        except OSError as error:
            warn_once(
                f"status events cannot be spooled in {settings.spool} ({error.strerror}), and may be lost"
            )
        if self._waiting.qsize() < MAX_WAITING:
            parcel = _Parcel(settings, payload, spooled)
            if not spooled:
                self._unspooled[parcel] = None
            self._waiting.put(parcel)
        sender.start()
        if not sender.is_exiting and self._started.acquire(blocking=False):
            with own_work:
                threading.Thread(target=self._work, name="flight-recorder-status", daemon=True).start()

    def _work(self) -> None:
        own_work.depth += 1
        while True:
            self._deliver(self._waiting.get())

    @harmless
    def _deliver(self, parcel: _Parcel) -> None:
        settings, payload, spooled = parcel

        def attempt() -> object:
            deadline = time.monotonic() + ATTEMPT_SECONDS
            return (
                replay_file(settings, spooled, deadline)
                if spooled
                else send_event(settings, payload, deadline)
            )

        try:
            with_retries(attempt)
        except DeliveryError as error:
            fate = f"they wait in {settings.spool}" if spooled else "one was lost"
            warn_once(f"{settings.url} did not take status events ({error}); {fate}")
        self._unspooled.pop(parcel, None)

    @harmless
    def _finish(self) -> None:
        """The thread dies with the process, and what is not in the spool would die with it."""
        began = time.monotonic()
        try:
            for settings, payload, _ in self._unspooled.copy():
                send_event(settings, payload, began + min(settings.intent_timeout, MAX_EXIT_SECONDS))
        except DeliveryError as error:
            warn_once(f"status events were lost at exit: they could be neither sent ({error}) nor spooled")


_courier = _Courier()
