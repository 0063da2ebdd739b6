"""What `doctor` says about destinations. It sends them nothing: it reads what their forwarders last saw."""

import shlex
from collections.abc import Iterator

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted
from flight_recorder_processor.config.destinations import NetworkDestination
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.export.forwarding.jobs import open_sender
from flight_recorder_processor.export.forwarding.status import DestinationStatus, destination_statuses
from flight_recorder_processor.store.store import Store

_LATE_SECONDS = 300
_COMMAND = "flight-recorder destinations"


def checks(config: Config, store: Store) -> Iterator[Check]:
    for destination in config.destinations:
        if isinstance(destination, NetworkDestination):
            try:
                open_sender(destination).close()
            except BadInput as error:
                fix = "Give the recorder that secret or file; it does not start without."
                yield Check(f"destination {destination.label}", "problem", str(error), fix)
    for status in destination_statuses(config, store):
        yield from _check(status, shared=store.shared)


def _check(status: DestinationStatus, *, shared: bool) -> Iterator[Check]:
    name = f"destination {status.name}" + (f" of {status.log}" if shared else "")
    waiting = f"{status.lag_records:,} records are waiting"
    if status.error:
        detail = f"On hold since {status.failing_since}; {waiting}. {status.error}"
        yield Check(
            name,
            "problem",
            detail,
            "Mend the destination or its settings. Forwarding then goes on by itself.",
        )
    elif status.lag_seconds > _LATE_SECONDS:
        fix = "Start the recorder"
        if shared:
            fix += f", or if its node is gone run `{_COMMAND} finish {shlex.quote(status.log)}`"
        yield Check(name, "warning", f"{waiting}, the oldest for {status.lag_seconds:,.0f} s.", f"{fix}.")
    elif not status.set_aside:
        yield Check(name, "ok", f"{waiting}." if status.lag_records else "Up to date.")
    if status.set_aside:
        refused = counted(status.set_aside_count, "record")
        detail = f"It refused {refused} for good. The first reason: {status.set_aside[0].reason}"
        yield Check(name, "warning", detail, status.advice(with_log=shared))
