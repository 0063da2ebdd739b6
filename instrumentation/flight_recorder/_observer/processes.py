"""Subprocesses: they inherit the run, and the work tree that they start in is watched."""

import asyncio
import contextvars
import fcntl
import functools
import inspect
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from flight_recorder._context.observing import is_observing
from flight_recorder._context.run_scope import current_context
from flight_recorder._context.scope import Scope, current_observation, current_scope
from flight_recorder._observer import filtered_spawns
from flight_recorder._observer.filtered_spawns import words_of
from flight_recorder._observer.noise import is_ignored_path, is_runtime_at_work
from flight_recorder._observer.unannounced import starting_process
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.base.loops import off_loop
from flight_recorder_client.calls.commands import named_reads
from flight_recorder_client.calls.filtered_processes import is_filtered, will_filter
from flight_recorder_client.calls.observation import WHEN_OPENING, Observation
from flight_recorder_client.calls.unannounced import OwnWrites
from flight_recorder_client.config.current import configuration
from flight_recorder_client.config.settings import PREFIX
from flight_recorder_client.runs.fact_stream import is_hanging
from flight_recorder_client.runs.sender import MAX_EXIT_SECONDS, sender
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.watching import servers

# All that a read-only tool waits for its run's reads to be recorded before it starts a process.
BRIEF_WAIT_SECONDS = 0.25

_PROGRAM = re.compile(r"[\w./+-]+")
_POPEN_PARAMETERS = list(inspect.signature(subprocess.Popen).parameters)
# The token is not among them: a child that was given a clean environment is meant to have no secrets.
_PASSED_SETTINGS = ("URL", "INTENT", "INTENT_TIMEOUT", "SPOOL", "CONFIG")

# The environment of the child that an event loop is starting, whose start is recorded already.
_prepared: contextvars.ContextVar[object] = contextvars.ContextVar("flight_recorder_child", default=False)


def install(patches: Patches) -> None:
    def patch_loop(loop: type) -> None:
        patches.wrap(loop, "subprocess_exec", _on_loop(shell=False))
        patches.wrap(loop, "subprocess_shell", _on_loop(shell=True))

    patches.wrap(subprocess.Popen, "__init__", popen)
    patch_loop(asyncio.BaseEventLoop)
    patches.when_imported("uvloop", lambda module: patch_loop(module.Loop))
    for name, replace in (("system", _system), ("forkpty", _forkpty), ("_exit", _exit)):
        patches.replace(os, name, _Builtin(name, replace(getattr(os, name))))
    WHEN_OPENING.append(_watch_tree)
    patches.on_undo(lambda: WHEN_OPENING.remove(_watch_tree))
    servers.adopt_children()
    filtered_spawns.install(patches)


@harmless
def _watch_tree(observation: Observation) -> None:
    if isinstance(
        observation.call, OwnWrites
    ):  # it stands for those writes, not for all that goes on meanwhile
        return
    with own_work, suppress(FileNotFoundError):  # the working folder is gone
        observation.trees.begin(os.getcwd())


class _Builtin:
    """Like the function of `os` that it replaces, it is pickled by name and never bound as a method."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        functools.update_wrapper(self, getattr(os, name))
        self.__module__, self._name, self._function = "os", name, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def audit_handlers() -> dict[str, Callable[..., None]]:
    """For the ways to start a process that are not wrapped."""

    def on_spawn(observation: Observation, program: Any, argv: Any, environment: object) -> None:
        if not is_runtime_at_work(observation.call.anchor):
            _observe(observation, words_of(argv) or [os.fsdecode(program)], os.getcwd())

    def on_exec(observation: Observation, program: Any, argv: Any, environment: object) -> None:
        if not is_runtime_at_work(observation.call.anchor):
            _observe(observation, words_of(argv) or [os.fsdecode(program)], os.getcwd(), is_watched=False)

    def on_forkpty(observation: Observation) -> None:
        observation.process_starting("fork", os.getcwd())

    def on_fork(observation: Observation) -> None:
        observation.process_starting("fork", None)

    return {"os.posix_spawn": on_spawn, "os.exec": on_exec, "os.fork": on_fork, "os.forkpty": on_forkpty}


@harmless
def before_exec(program: Any) -> None:
    """An exec runs no exit handler."""
    # `execvp` tries every folder of PATH in turn.
    if not (isinstance(program, int) or os.access(program, os.X_OK)):
        return
    observation, settings = current_observation(), configuration().settings
    is_brief = settings.intent == "off" or (observation and not observation.call.has_intent)
    with own_work:
        sender.before_exec(BRIEF_WAIT_SECONDS if is_brief else min(settings.intent_timeout, MAX_EXIT_SECONDS))


def popen(wrapped: Callable[..., None], process: Any, args: Any, kwargs: Any) -> None:
    scope = _active_scope()
    if scope is None or len(args) > len(_POPEN_PARAMETERS):
        wrapped(*args, **kwargs)
        _started(process.pid)
        return
    positional = dict(zip(_POPEN_PARAMETERS, args, strict=False))
    given = positional | kwargs
    if given.get("env") is not _prepared.get():
        environment = _prepare(
            scope, given.get("args"), bool(given.get("shell")), given.get("cwd"), given.get("env")
        )
        if environment is not None:
            (positional if "env" in positional else kwargs)["env"] = environment
    _inherit([given.get("stdin") or 0, *(given.get("pass_fds") or ())])
    with own_work:
        wrapped(*positional.values(), **kwargs)
    _started(process.pid)


@harmless
def _started(pid: int) -> None:
    if own_work.depth or pid is None:
        return
    with own_work:
        if is_filtered(pid):
            return
        if observation := current_observation():
            observation.trees.process_started(pid)
        else:
            servers.adopt(pid)


@harmless
def _inherit(files: list[Any]) -> None:
    """A child can read these without opening them."""
    observation = current_observation()
    if observation is None or configuration().settings.watch == "off" or observation.trees.has_traced_process:
        return
    for file in files:
        with suppress(OSError, ValueError, AttributeError):
            descriptor = file if isinstance(file, int) else file.fileno()
            is_readable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
            path = os.readlink(f"/proc/self/fd/{descriptor}")
            is_known = path in observation.opened or observation.is_temporary(path)
            if is_readable and path.startswith("/") and not is_known:
                observation.report.read(path)


def _on_loop(*, shell: bool) -> Wrapper:
    """Listing the work tree and waiting for the recorder must not hold up an event loop."""

    async def start(wrapped: Callable[..., Any], loop: object, args: Any, kwargs: Any) -> Any:
        environment = None
        if scope := _active_scope():
            context, folder, given = contextvars.copy_context(), kwargs.get("cwd"), kwargs.get("env")
            # uvloop spawns from C, on the loop's own thread, which must not be given a filter.
            prepare = functools.partial(_prepare, may_filter=isinstance(loop, asyncio.BaseEventLoop))
            environment = await off_loop(lambda: context.run(prepare, scope, args[1:], shell, folder, given))
        if environment is not None:
            _prepared.set(environment)
            kwargs = kwargs | {"env": environment}
            _inherit([kwargs.get("stdin") or 0])
        transport, protocol = await wrapped(*args, **kwargs)
        _started(transport.get_pid())
        return transport, protocol

    return start


def _system(original: Callable[[Any], int]) -> Callable[[Any], int]:
    @starting_process()
    def system(command: Any) -> int:
        scope = _active_scope() if is_observing() else None
        environment = scope and _prepare(
            scope, command, True, None, None, may_filter=isinstance(command, str)
        )
        if not environment or not isinstance(command, str):
            return original(command)
        _inherit([0])
        changed = (f"{name}={shlex.quote(value)}" for name, value in environment.items() - os.environ.items())
        return filtered_spawns.system(original, command, f"export {' '.join(changed) or 'TRACEPARENT'}")

    return system


def _forkpty(original: Callable[[], tuple[int, int]]) -> Callable[[], tuple[int, int]]:
    def forkpty() -> tuple[int, int]:
        """pexpect starts its shells this way. The child's stdin may not be its terminal yet."""
        pid, terminal = original()
        if pid and is_observing() and not own_work.depth:
            servers.add(pid)
        return pid, terminal

    return forkpty


def _exit(original: Callable[[int], object]) -> Callable[[int], None]:
    def exit_now(status: int) -> None:
        """multiprocessing ends its children this way, which skips `atexit`."""
        try:
            sender.finish()
        finally:
            original(status)

    return exit_now


def _active_scope() -> Scope | None:
    scope = None if own_work.depth else current_scope()
    is_noise = scope and scope.call and is_runtime_at_work(scope.call.anchor)
    return None if is_noise else scope


@harmless
def _prepare(
    scope: Scope, command: object, shell: bool, folder: Any, given: Any, *, may_filter: bool = True
) -> dict[str, str] | None:
    """Records the start, and returns the child's environment."""
    with own_work:
        if observation := current_observation():
            words = words_of(command)
            where = os.path.abspath(os.fsdecode(folder) if folder else ".")
            words = ["sh", "-c", *words[:1]] if shell else words
            harmless(_observe)(observation, words, where, traced=bool(may_filter and will_filter(words)))
        _send_reads(scope)
        environment = _child_environment(given)
        if observation and environment:
            # A run that never waits, such as the process's, gives its children no trace of their own.
            own = environment.get("TRACEPARENT") not in (None, os.environ.get("TRACEPARENT"))
            observation.trees.about_to_spawn(f"TRACEPARENT={environment['TRACEPARENT']}" if own else "")
        return environment


def _observe(
    observation: Observation, words: list[str], folder: str, *, is_watched: bool = True, traced: bool = False
) -> None:
    # Only the program's name: the rest of a command line is content.
    observation.process_starting(
        _program_name(words[0]) if words else "", folder if is_watched else None, words, traced=traced
    )
    began = time.time_ns()
    for read in named_reads(observation, words, folder, lambda path: traced or is_ignored_path(path, False)):
        observation.note(read, began)


def _program_name(word: str) -> str:
    """Empty for what was meant for a shell: a whole command line, or `KEY=value`."""
    is_plain = _PROGRAM.fullmatch(word) or (os.path.isabs(word) and os.path.isfile(word))
    return os.path.basename(word) if is_plain else ""


def _send_reads(scope: Scope) -> None:
    """The child may act in the run's name, as a git hook does, so the reads so far must get there first."""
    stream = scope.run.seal()
    if stream.settings.intent == "off" or is_hanging(stream.settings):
        sender.wake()
    elif scope.call is None or scope.call.has_intent:
        stream.secure()
    else:
        with suppress(DeliveryError):
            stream.deliver(BRIEF_WAIT_SECONDS)


def _child_environment(given: Mapping[Any, Any] | None) -> dict[str, str] | None:
    context = current_context()
    if context is None:
        return None
    environment = {
        os.fsdecode(k): os.fsdecode(v) for k, v in (os.environ if given is None else given).items()
    }
    ours = context.to_environment()
    ours |= {
        PREFIX + name: os.environ[PREFIX + name] for name in _PASSED_SETTINGS if PREFIX + name in os.environ
    }
    settings = configuration().settings
    # Made absolute, because the child may run in another folder.
    ours |= {
        name: path
        for name, path in ((PREFIX + "SPOOL", str(settings.spool)), (PREFIX + "CONFIG", settings.config))
        if name in ours
    }
    chosen = {name for name in ours.keys() & environment.keys() if environment[name] != os.environ.get(name)}
    if PREFIX + "RUN" in chosen:
        ours[PREFIX + "PARENT_RUN"] = context.run
    return environment | {name: value for name, value in ours.items() if name not in chosen}
