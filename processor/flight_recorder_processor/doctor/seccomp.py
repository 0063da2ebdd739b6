"""Whether FLIGHT_RECORDER_WATCH=process works on this machine."""

from collections.abc import Iterator
from pathlib import Path

from flight_recorder_client.config.settings import load_settings
from flight_recorder_processor.doctor.check import Check

_NAME = "process watching"
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


def checks() -> Iterator[Check]:
    if load_settings().watch != "process":
        return
    from flight_recorder_client.watching.seccomp.spawning import why_unavailable

    if reason := why_unavailable():
        detail = f"FLIGHT_RECORDER_WATCH=process cannot be used, so `tree` is: {reason}."
        yield Check(_NAME, "warning", detail, "See docs/watching.md for where it works.")
    elif _YAMA.exists() and int(_YAMA.read_text()) > 1:
        detail = "Yama keeps the sidecar from reading other processes, so each command is a gap."
        yield Check(_NAME, "warning", detail, "Set kernel.yama.ptrace_scope to 1, or use `tree`.")
    else:
        yield Check(_NAME, "ok", "A seccomp filter can be installed.")
