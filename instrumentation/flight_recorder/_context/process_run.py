"""Under `flight-recorder run`: the run for work outside any other, and a word at its exit."""

import atexit
import os
import threading
import time

from flight_recorder._context.run_scope import new_run, scope_or_ambient
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, warn_once
from flight_recorder_client.context.preloads import preloads
from flight_recorder_client.runs.process_run import ProcessRun
from flight_recorder_client.runs.run import Run
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.sender import sender
from flight_recorder_proto.record_pb2 import Gap, Provenance

_NOTHING_RECORDED = (
    "nothing was recorded. The program asked no model through a known API, called no tool, "
    "started no process and changed no file in a work tree. To record other work, use fr.run and fr.tool"
)


class _State:
    def __init__(self) -> None:
        self.named: ProcessRun | None = None
        self.reset()

    def reset(self) -> None:
        self.run: Run | None = None
        self.began = time.time_ns()
        self.lock = threading.RLock()


_state = _State()
os.register_at_fork(after_in_child=_state.reset)


def install(patches: Patches) -> None:
    _state.named = ProcessRun.from_environment()
    if _state.named:
        atexit.register(_at_exit)
        patches.on_undo(lambda: atexit.unregister(_at_exit))
        patches.on_undo(lambda: setattr(_state, "named", None))


def has_process_run() -> bool:
    return _state.named is not None


def process_run() -> Run:
    with _state.lock:
        if _state.run is None:
            _state.run = _open() if _state.named and _state.named.id else scope_or_ambient().run
        return _state.run


def _open() -> Run:
    run = new_run(RunContext.with_process_run(), Provenance())
    run.is_process_run = run.lasts_until_exit = True

    def end_when_idle() -> None:
        # Until a request is seen it stays unfinished, since the program's model may be out of sight.
        run.lasts_until_exit = not preloads.has_seen_request

    run.on_tick.add(end_when_idle)
    return run


@harmless
def _at_exit() -> None:
    if _state.run and not preloads.has_seen_request:
        _state.run.note_gap(Gap.REASON_UNOBSERVED, "no request to a model was seen", began=_state.began)
    if _state.named and _state.named.pid == os.getpid() and not (Run.has_any_recorded or sender.has_children):
        warn_once(_NOTHING_RECORDED)
