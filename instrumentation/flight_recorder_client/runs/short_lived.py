"""A process that takes part in a run for a moment, as a hook does, and sends its facts before it ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flight_recorder_client.runs.run import Run
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.sender import sender
from flight_recorder_client.transport.delivery import replay_spool
from flight_recorder_client.transport.errors import DeliveryError


@contextmanager
def taking_part(context: RunContext) -> Iterator[Run]:
    """Joins a run, and closes this process's stream on the way out. The run itself goes on."""
    sender.is_foreground = True
    run = Run(context.run, context.provenance(), context.parsed_taint(), owned=False)
    run.trace_id = context.trace_ids()[0]
    run.hold(context)
    try:
        yield run
    finally:
        stream = run.seal()
        run.close()
        # With no instrumented process in the run, nothing else would send what an earlier one spooled.
        if stream.secure() and not context.inherited:
            with suppress(DeliveryError):
                replay_spool(stream.settings, time.monotonic() + stream.settings.intent_timeout)
