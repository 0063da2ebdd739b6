"""Hooks into agent frameworks. A framework is touched only after the application has imported it."""

from flight_recorder.frameworks._hooks import Adapter
from flight_recorder.frameworks._installation import Installation

__all__ = ["install", "uninstall"]

_installation: Installation | None = None


def install() -> None:
    """Never raises. A second call does nothing."""
    global _installation
    if _installation is None:
        _installation = Installation(_adapters())


def uninstall() -> None:
    global _installation
    if _installation is not None:
        _installation.undo()
        _installation = None


def _adapters() -> list[Adapter]:
    return []
