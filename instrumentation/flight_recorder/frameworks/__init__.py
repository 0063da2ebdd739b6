"""Hooks into agent frameworks. A framework is touched only after the application has imported it."""

from flight_recorder.frameworks._installation import install, uninstall

__all__ = ["install", "uninstall"]
