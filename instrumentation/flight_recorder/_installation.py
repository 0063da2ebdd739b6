"""Switches the observer and the framework adapters on and off."""

from flight_recorder._context.observing import start_observing, stop_observing
from flight_recorder_client.base.harmless import harmless


def install() -> None:
    """Never raises. A second call does nothing."""
    from flight_recorder.frameworks import _installation as frameworks

    start_observing()
    harmless(frameworks.install)()


def uninstall() -> None:
    from flight_recorder.frameworks import _installation as frameworks

    harmless(frameworks.uninstall)()
    stop_observing()
