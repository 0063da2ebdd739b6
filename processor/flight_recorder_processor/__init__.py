"""The recorder. The names in `__all__` are public; every submodule is private.

They are imported on first use, so that a command which needs none of them starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flight_recorder_processor.base.errors import NotFound, RecorderError
    from flight_recorder_processor.investigation.investigator import Investigator
    from flight_recorder_processor.provenance.answers import (
        Audit,
        Blame,
        Explanation,
        Impact,
        Manifest,
        RunDetail,
        RunPage,
    )
    from flight_recorder_processor.provenance.check_answers import BranchCheck
    from flight_recorder_processor.provenance.finding_answers import FindingPage, Suspects

__all__ = [
    "Audit",
    "Blame",
    "BranchCheck",
    "Explanation",
    "FindingPage",
    "Impact",
    "Investigator",
    "Manifest",
    "NotFound",
    "RecorderError",
    "RunDetail",
    "RunPage",
    "Suspects",
]

_MODULES = {
    "BranchCheck": "provenance.check_answers",
    "FindingPage": "provenance.finding_answers",
    "Suspects": "provenance.finding_answers",
    "Investigator": "investigation.investigator",
    "NotFound": "base.errors",
    "RecorderError": "base.errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(
            importlib.import_module(f"{__name__}.{_MODULES.get(name, 'provenance.answers')}"), name
        )
