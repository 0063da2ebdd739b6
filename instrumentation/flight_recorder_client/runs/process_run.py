"""The run that `flight-recorder run` names for whatever its program does outside any other run."""

import os
from collections.abc import Mapping
from typing import NamedTuple, Self

from flight_recorder_client.config.settings import PREFIX

_RUN, _PROCESS_RUN = PREFIX + "RUN", PREFIX + "PROCESS_RUN"


class ProcessRun(NamedTuple):
    """The run of a whole process. It is no other run's parent, and nothing in it waits for a receipt."""

    id: str
    """Empty where the person named a run, which then takes everything."""
    pid: int
    """Of the program that was started. Its descendants take part in the run, but do not end it."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> Self | None:
        """None outside `flight-recorder run`, and in a process that another run started."""
        run_id, _, pid = environ.get(_PROCESS_RUN, "").rpartition(" ")
        if not pid.isdecimal():
            return None
        if run_id:
            return cls(run_id, int(pid)) if environ.get(_RUN) == run_id else None
        return cls("", int(pid)) if int(pid) == os.getpid() else None

    def to_environment(self) -> dict[str, str]:
        # Installed git hooks start only where FLIGHT_RECORDER_RUN is set.
        return {_PROCESS_RUN: f"{self.id} {self.pid}"} | ({_RUN: self.id} if self.id else {})
