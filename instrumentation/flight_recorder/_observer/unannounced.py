"""Gives a call to a write or a subprocess that is outside any, so that it is observed as a tool's is."""

import asyncio
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from flight_recorder._context.observing import is_observing
from flight_recorder._context.process_run import has_process_run, process_run
from flight_recorder._context.run_scope import acting_unasked
from flight_recorder._context.scope import SCOPE, Scope, current_scope, set_for_block
from flight_recorder._observer.noise import is_ignored_path, is_runtime_at_work
from flight_recorder._observer.outside_calls import is_source_in_work_tree
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.observation import WHEN_OPENING, Observation
from flight_recorder_client.calls.unannounced import (
    OwnProcess,
    OwnWrites,
    UnannouncedWork,
    give_way_to_call,
    process_was_reaped,
)


def install(patches: Patches) -> None:
    """After the patches that observe a start, so that these are outside them."""

    def patch_loop(loop: type) -> None:
        for name in ("subprocess_exec", "subprocess_shell"):
            patches.wrap(loop, name, _start_on_loop)

    patches.wrap(subprocess.Popen, "__init__", _start)
    patches.wrap(subprocess.Popen, "wait", _wait)
    patch_loop(asyncio.BaseEventLoop)
    patches.when_imported("uvloop", lambda module: patch_loop(module.Loop))
    WHEN_OPENING.insert(0, _give_way)
    patches.on_undo(lambda: WHEN_OPENING.remove(_give_way))


def _give_way(observation: Observation) -> None:
    if not isinstance(observation.call, UnannouncedWork):
        give_way_to_call()


def call_for_change(paths: list[str], *, is_temporary: bool) -> OwnWrites | None:
    """For a change that is about to happen to these files, if it is any run's business."""
    with own_work:
        ours = [path for path in paths if not is_ignored_path(path, True) and is_source_in_work_tree(path)]
        if not ours or not (scope := _scope_with_no_call(by_any_code=is_temporary)):
            return None
        acting_unasked(scope.run)
        return [OwnWrites.of(scope.run, scope.agent, path) for path in ours][-1]


@harmless
def call_for_process() -> OwnProcess | None:
    if own_work.depth or not is_observing() or not (scope := _scope_with_no_call()):
        return None
    with own_work:
        scope.run.seal()  # its earlier work ends first, and is not taken for this process's
        acting_unasked(scope.run)
        return OwnProcess(scope.run, scope.agent)


def may_be_recorded() -> bool:
    """A quick first look, as it is asked at every change that a program makes."""
    return has_process_run() or SCOPE.get() is not None


@contextmanager
def starting_process() -> Iterator[OwnProcess | None]:
    """The call ends with the block, unless it was given the pid of a process to outlast it."""
    work = call_for_process() if may_be_recorded() else None
    if work is None:
        yield None
        return
    try:
        with set_for_block(SCOPE, Scope(work.run, work)):
            yield work
    finally:
        if work.pid is None:
            work.stop()


def _scope_with_no_call(*, by_any_code: bool = False) -> Scope | None:
    scope = current_scope()
    if scope and (scope.is_housekeeping or (scope.call and scope.call.observation)):
        return None
    has_run = scope is not None and (scope.run.is_recognised or not scope.run.is_over)
    if not (has_run or has_process_run()):
        return None
    if not by_any_code and is_runtime_at_work(None, or_housekeeping=True):
        return None
    return scope if has_run else Scope(process_run())


def _start(wrapped: Callable[..., None], process: Any, args: Any, kwargs: Any) -> None:
    with starting_process() as work:
        wrapped(*args, **kwargs)
        if work:
            work.pid = process.pid


async def _start_on_loop(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    with starting_process() as work:
        transport, protocol = await wrapped(*args, **kwargs)
        if work:
            work.pid = transport.get_pid()
    return transport, protocol


def _wait(wrapped: Callable[..., int], process: Any, args: Any, kwargs: Any) -> int:
    code = wrapped(*args, **kwargs)
    if not own_work.depth:
        process_was_reaped(process.pid)
    return code
