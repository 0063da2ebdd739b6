"""The audit hook, which sees a file opened by any route, and can stop a change before it happens."""

import fcntl
import os
import stat
import sys
import threading
from collections.abc import Callable
from typing import Any

from flight_recorder._context.scope import SCOPE
from flight_recorder._observer import outside_calls, pipes, unannounced
from flight_recorder._observer.noise import is_ignored_path, is_runtime_at_work
from flight_recorder._observer.processes import before_exec
from flight_recorder._patches import Patches
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, own_work, report_fault
from flight_recorder_client.calls.databases import database_file
from flight_recorder_client.calls.observation import Observation, ObservedCall
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_proto.record_pb2 import Access, Gap

Handler = Callable[..., None]

_ACCESS_MODES = os.O_RDONLY | os.O_WRONLY | os.O_RDWR
_NO_CONTENT = os.O_DIRECTORY | getattr(os, "O_PATH", 0)
_MAX_PATH_BYTES = 1024

# Empty while we are uninstalled: an audit hook cannot be removed.
_handlers: dict[str, Handler] = {}
_is_hooked = False


class _Opening(threading.local):
    folder: int | None = None
    """The `dir_fd` of the `os.open` in progress, which its audit event leaves out."""


_opening = _Opening()


def install(patches: Patches, more_handlers: dict[str, Handler]) -> None:
    global _is_hooked
    if not _is_hooked:
        sys.addaudithook(_audit)
        _is_hooked = True
    _handlers.update(_FILE_HANDLERS | more_handlers)
    patches.on_undo(_handlers.clear)
    patches.on_undo(outside_calls.forget_texts)
    pipes.install(patches)
    patches.wrap(os, "open", _open_with_folder)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _handlers:
        return
    if not own_work.depth:
        call = scope.call if (scope := SCOPE.get()) else None
        if call:
            _report(call, event, arguments)
        if not (call and call.observation):
            if event == "open":
                _on_other_open(*arguments)
            if unannounced.may_be_recorded() and (own := _call_of_its_own(event, arguments)):
                _report(own, event, arguments)
    if event == "os.exec":
        before_exec(arguments[0])


@harmless
def _call_of_its_own(event: str, arguments: tuple[Any, ...]) -> ObservedCall | None:
    """For a change to a file, or a process that is started by no wrapped function."""
    if event in ("os.posix_spawn", "os.forkpty"):
        return unannounced.call_for_process()
    if event == "open":
        named = [(arguments[0], _opening.folder)] if _is_write(arguments[2]) else []
    elif event == "os.rename":
        named = [(arguments[0], arguments[2]), (arguments[1], arguments[3])]
    elif event in ("os.link", "os.symlink"):
        named = [(arguments[1], arguments[-1])]
    elif event in ("os.remove", "os.truncate", "tempfile.mkstemp"):
        named = [(arguments[0], arguments[1] if event == "os.remove" else None)]
    else:
        return None
    paths = [path for name, folder in named if (path := _absolute(name, folder))]
    return unannounced.call_for_change(paths, is_temporary=event == "tempfile.mkstemp") if paths else None


def _report(call: ObservedCall, event: str, arguments: tuple[Any, ...]) -> None:
    own_work.depth += 1
    try:
        if observation := call.observation:
            _handlers[event](observation, *arguments)
        elif event == "open" and not call.has_straggler and not call.run.is_over:
            _on_late_open(call, arguments[0])
    except IntentNotRecorded:
        raise
    except Exception as error:
        report_fault(f"observing {event}", error)
        call.run.note_gap(Gap.REASON_UNOBSERVED, call.name)
    finally:
        own_work.depth -= 1


def _open_with_folder(wrapped: Callable[..., int], _: object, args: Any, kwargs: Any) -> int:
    if kwargs.get("dir_fd") is None:
        return wrapped(*args, **kwargs)
    _opening.folder = kwargs["dir_fd"]
    try:
        return wrapped(*args, **kwargs)
    finally:
        _opening.folder = None


def _on_open(observation: Observation, name: object, mode: object, flags: int) -> None:
    if flags & _NO_CONTENT:
        return
    is_write = _is_write(flags)
    path = _tool_path(observation, name, _opening.folder, is_write)
    if path is None:
        # A module that the tool imports may load a prompt.
        if not observation.is_temporary(_absolute(name, _opening.folder) or ""):
            _on_other_open(name, mode, flags)
        return
    if _is_read(flags):
        observation.file_read(path)
    if is_write:
        status = status_of(path)
        if (flags & os.O_CREAT) if status is None else stat.S_ISREG(status.st_mode):
            observation.about_to_change(path).writing(path, in_place=not flags & os.O_TRUNC)


@harmless
def _on_other_open(name: object, mode: object, flags: int) -> None:
    """One that is no part of a tool call."""
    is_import = isinstance(name, str) and name.endswith(".pyc")
    if _is_read(flags) and not is_import and (path := _absolute(name, _opening.folder)):
        outside_calls.file_opened(path)


def _is_write(flags: int) -> bool:
    return flags & _ACCESS_MODES != os.O_RDONLY or bool(flags & (os.O_CREAT | os.O_TRUNC))


def _is_read(flags: int) -> bool:
    return flags & _ACCESS_MODES != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_EXCL | _NO_CONTENT)


def _on_late_open(call: ObservedCall, name: object) -> None:
    """By a thread or a task that outlived its call. It may be serving others, so this is only a gap."""
    path = _absolute(name, _opening.folder)
    if path and not is_ignored_path(path, False) and not is_runtime_at_work(None):
        call.has_straggler = True
        call.run.note_gap(Gap.REASON_UNOBSERVED, call.name)


def _on_truncate(observation: Observation, name: object, length: int) -> None:
    if path := _tool_path(observation, name, None, is_write=True):
        observation.about_to_change(path).writing(path, in_place=length > 0)


def _on_remove(observation: Observation, name: object, folder: int | None) -> None:
    if (path := _tool_path(observation, name, folder, is_write=True)) and os.path.lexists(path):
        observation.about_to_change(path, Access.CHANGE_REMOVE).changing_entry(path)


def _on_link(observation: Observation, source: object, name: object, *folders: int | None) -> None:
    if path := _tool_path(observation, name, folders[-1], is_write=True):
        observation.about_to_change(path).changing_entry(path)


def _on_rename(observation: Observation, old: object, new: object, old_folder: int, new_folder: int) -> None:
    source = _tool_path(observation, old, old_folder, is_write=True)
    destination = _tool_path(observation, new, new_folder, is_write=True)
    moved = _absolute(old, old_folder)
    if (changed := destination or source) and moved and os.path.lexists(moved):
        change = (
            Access.CHANGE_REMOVE
            if not destination
            else Access.CHANGE_RENAME
            if source
            else Access.CHANGE_WRITE
        )
        observation.about_to_change(changed, change).renaming(source, destination, moved)


def _on_temporary(observation: Observation, name: str | bytes) -> None:
    observation.made_temporary(os.fsdecode(name))


def _on_database(observation: Observation, name: object) -> None:
    if path := _tool_path(observation, database_file(name), None, is_write=False):
        observation.database_opened(path)


def _tool_path(observation: Observation, name: object, folder: int | None, is_write: bool) -> str | None:
    """The absolute path, or None if the access is no business of ours."""
    path = _absolute(name, folder)
    if path is None or is_ignored_path(path, is_write) or observation.is_temporary(path):
        return None
    return None if is_runtime_at_work(observation.call.anchor) else path


def _absolute(name: object, folder: int | None) -> str | None:
    if isinstance(name, str):
        path = name
    elif isinstance(name, bytes | os.PathLike):
        path = os.fsdecode(name)
    else:  # a descriptor, which is open already
        return None
    if path.startswith("/"):
        return path
    if folder is not None and folder >= 0:
        return os.path.join(_folder_path(folder), path)
    try:
        return f"{os.getcwd().rstrip('/')}/{path}" if path else None
    except FileNotFoundError:  # the working folder is gone
        return None


def _folder_path(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAX_PATH_BYTES)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


_FILE_HANDLERS: dict[str, Handler] = {
    "open": _on_open,
    "os.truncate": _on_truncate,
    "os.remove": _on_remove,
    "os.link": _on_link,
    "os.symlink": _on_link,
    "os.rename": _on_rename,
    "tempfile.mkstemp": _on_temporary,
    "tempfile.mkdtemp": _on_temporary,
    "sqlite3.connect": _on_database,
}
