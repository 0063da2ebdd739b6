"""The entry point that `opentelemetry-instrument` loads."""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from flight_recorder import _installation
from flight_recorder._context.run_scope import forget_ambient_runs
from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.config.current import configuration, use_configuration
from flight_recorder_client.runs.sender import MAX_EXIT_SECONDS, sender
from flight_recorder_client.transport.spool import list_spool


class FlightRecorderInstrumentor(BaseInstrumentor):
    """Never raises, because `opentelemetry-instrument` would then run the agent unrecorded.

    With a bad configuration it still patches, and consequential tools are refused.
    """

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **kwargs: Any) -> None:
        harmless(_installation.install)()
        harmless(_replay_what_waits)()

    @harmless
    def _uninstrument(self, **kwargs: Any) -> None:
        _installation.uninstall()
        forget_ambient_runs()
        sender.flush(min(configuration().settings.intent_timeout, MAX_EXIT_SECONDS))
        use_configuration(None)


def instrumentor() -> FlightRecorderInstrumentor:
    """Always the same object."""
    return FlightRecorderInstrumentor()  # type: ignore[no-untyped-call]


def _replay_what_waits() -> None:
    if list_spool(configuration().settings.spool):
        sender.start()
