"""Under FLIGHT_RECORDER_WATCH=process, starts the agent's subprocesses under a seccomp filter."""

import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from flight_recorder._context.scope import current_observation, current_scope
from flight_recorder._observer.noise import is_runtime_at_work
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls import filtered_processes
from flight_recorder_client.calls.filtered_processes import will_filter
from flight_recorder_client.calls.observation import WHEN_OPENING

T = TypeVar("T")


class _Starting(threading.local):
    is_agents = False
    """The `Popen` being made is the agent's. By the time that it spawns, it looks like our own work."""


_starting = _Starting()


def install(patches: Patches) -> None:
    """After `processes`, whose wrapper of `Popen` must be inside this one."""

    def patch_ptyprocess(module: ModuleType) -> None:
        patches.wrap(module.PtyProcess, "spawn", _spawn_on_terminal)

    patches.wrap(subprocess.Popen, "__init__", _popen)
    patches.wrap(subprocess.Popen, "_execute_child", _execute_child)
    for name in ("posix_spawn", "posix_spawnp"):
        patches.wrap(os, name, _posix_spawn)
    patches.when_imported("ptyprocess", patch_ptyprocess)
    WHEN_OPENING.append(filtered_processes.call_opened)
    patches.on_undo(lambda: WHEN_OPENING.remove(filtered_processes.call_opened))


def system(original: Callable[[Any], int], command: str, exports: str) -> int:
    start = partial(original, f"{exports}; {command}")
    return _spawn(start, lambda _: 0, ["sh", "-c", command], None, takes_input=False)


def _popen(wrapped: Callable[..., None], _: object, args: Any, kwargs: Any) -> None:
    outer, _starting.is_agents = _starting.is_agents, _is_agents_work()
    try:
        return wrapped(*args, **kwargs)
    finally:
        _starting.is_agents = outer


def _execute_child(wrapped: Callable[..., None], child: Any, args: Any, kwargs: Any) -> None:
    if not _starting.is_agents:
        return wrapped(*args, **kwargs)
    command, folder, is_shell, stdin = args[0], args[5], args[9], args[10]
    words = words_of(command)
    words = ["sh", "-c", *words[:1]] if is_shell else words
    takes_input = stdin not in (-1, getattr(child, "_devnull", -1))
    return _spawn(
        partial(wrapped, *args, **kwargs), lambda _: child.pid, words, folder, takes_input=takes_input
    )


def _posix_spawn(wrapped: Callable[..., int], _: object, args: Any, kwargs: Any) -> int:
    if len(args) < 2 or not _is_agents_work():
        return wrapped(*args, **kwargs)
    start = partial(wrapped, *args, **kwargs)
    return _spawn(start, int, words_of(args[1]), None, takes_input=False, is_announced=False)


def _spawn_on_terminal(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """pexpect's way to start a process."""
    if not args or not _is_agents_work():
        return wrapped(*args, **kwargs)
    start, words, folder = partial(wrapped, *args, **kwargs), words_of(args[0]), kwargs.get("cwd")
    return _spawn(start, lambda child: child.pid, words, folder, takes_input=True, is_announced=False)


def _spawn(
    start: Callable[[], T],
    pid_of: Callable[[T], int],
    words: Sequence[str],
    folder: Any,
    *,
    takes_input: bool,
    is_announced: bool = True,
) -> T:
    """Outside a call, only a process that takes input is watched: later calls may put it to work."""
    scope, observation = current_scope(), current_observation()
    where = (observation or takes_input) and will_filter(words) and harmless(_absolute)(folder)
    if not where:
        return start()
    if observation and not is_announced:  # its audit event comes in another thread
        harmless(observation.process_starting)("", where, traced=True)
    return filtered_processes.spawn(
        start, pid_of, where, scope.run if scope else None, observation, takes_input=takes_input
    )


def _is_agents_work() -> bool:
    if own_work.depth or not filtered_processes.is_wanted():
        return False
    observation = current_observation()
    return not (observation and is_runtime_at_work(observation.call.anchor))


def _absolute(folder: Any) -> str:
    return os.path.abspath(os.fsdecode(folder) if folder else ".")


def words_of(command: object) -> list[str]:
    # An iterator would be used up by reading it.
    words = command if isinstance(command, list | tuple) else [command]
    return [os.fsdecode(word) for word in words if isinstance(word, str | bytes | os.PathLike)]
