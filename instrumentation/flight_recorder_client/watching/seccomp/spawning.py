"""Starts a process under a filter of its own, from a thread that is made for it.

A filter cannot be removed, and it stays with a thread and whatever that starts. So the agent's own threads
never get one.
"""

import _thread
import os
import re
import select
import shutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import Generic, TypeVar

import flight_recorder_client
import flight_recorder_proto
from flight_recorder_client.base.harmless import own_work, warn_once
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.descriptors import inode_of
from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.watching import servers
from flight_recorder_client.watching.seccomp import kernel, messages
from flight_recorder_client.watching.seccomp.hosts import recorder_port
from flight_recorder_client.watching.seccomp.kernel import CannotFilter, NeedsPrivileges
from flight_recorder_client.watching.seccomp.link import FilteredTree, SidecarLink
from flight_recorder_client.watching.seccomp.reporting import TreeReporter

T = TypeVar("T")

# How long the processes of a command get to end after its first has, as `<(...)` in bash needs.
LINGER_SECONDS = 0.05
MAX_THREAD_EXIT_SECONDS = 5.0

_PRIVILEGED = re.compile(r"(?:^|[;&|(`\n])\s*(?:\w+=\S*\s+)*(?:\S*/)?(sudo|su|doas|pkexec|podman)(?:\s|$)")
_IN_BACKGROUND = re.compile(r"(?<![&<>])&(?![&>])")
_SHELLS = ("sh", "ash", "bash", "dash", "zsh")

_link: SidecarLink | None = None
_failure = ""
_starting = threading.Lock()


def sidecar_link() -> SidecarLink | None:
    """Started at first use. None where it cannot be, which is said once."""
    global _link, _failure
    with _starting, own_work:
        if _link is None and not _failure:
            try:
                _failure = why_unavailable()
                _link = None if _failure else SidecarLink()
            except (CannotFilter, OSError, RuntimeError) as error:
                _failure = str(error)
            if _failure:
                warn_once(f"FLIGHT_RECORDER_WATCH=process cannot be used, so `tree` is: {_failure}")
        return _link


def is_filtered(child: int) -> bool:
    return _link is not None and _link.began_with(child)


def why_unavailable() -> str:
    """Empty if a filter can be installed. It finds out by trying."""
    try:
        _in_new_thread(lambda: os.close(kernel.install_filter()))
    except CannotFilter as error:
        return str(error)
    return "" if os.path.exists("/proc/self/ns/mnt") else "/proc is not mounted"


def can_watch(words: Sequence[str]) -> bool:
    """False for a command that a filter would break."""
    if not words or sidecar_link() is None:
        return False
    program = os.path.basename(words[0])
    is_shell = program in _SHELLS or tuple(map(os.path.basename, words[:2])) == ("busybox", "sh")
    script = words[-1] if is_shell and any(re.fullmatch(r"-\w*c\w*", word) for word in words) else None
    if (named := _PRIVILEGED.search(script or program)) and not _keeps_privileges():
        warn_once(f"`process` would break {named[1]}, so commands that name it are watched as under `tree`")
        return False
    is_busybox = is_shell and os.path.realpath(shutil.which(words[0]) or "").endswith("/busybox")
    # Its SIGCHLD handler does not restart a waiting open, so a job that ends would fail a redirection.
    if is_busybox and (script is None or _IN_BACKGROUND.search(script)):
        warn_once("`process` would break busybox's background jobs, so they are watched as under `tree`")
        return False
    return True


class FilteredSpawn(Generic[T]):
    """`start` makes the process, as it would without us. `pid_of` gives its id, or 0 if it has ended."""

    reporter: TreeReporter | None = None
    """None if there is no filter after all."""

    def __init__(
        self,
        start: Callable[[], T],
        pid_of: Callable[[T], int],
        folder: str,
        may_change: Callable[[TreeReporter, list[messages.FileChanging]], bool] | None = None,
        wait: Callable[[int], object] | None = None,
    ) -> None:
        self._start, self._pid_of, self._may_change = start, pid_of, may_change
        self._wait = wait or _wait_without_reaping
        self._work_tree = work_tree_around(folder)

    def run(self) -> T:
        """Returns or raises what `start` does."""
        result: Future[T] = Future()
        if (link := sidecar_link()) is None:
            return self._start()
        try:
            with own_work:
                _thread.start_new_thread(self._spawn, (link, self._describe(link), [result]))
        except RuntimeError:  # no more threads, or the interpreter is exiting
            return self._start()
        try:
            return result.result()
        except _NotFiltered:
            pass
        return self._start()

    def is_running(self) -> bool:
        """Whether any of its processes is left."""
        if self.reporter is None or (tree := self.reporter.tree).has_ended:
            return False
        if tree.pid and servers.is_running(tree.pid):
            return True
        # Our thread counts as one of them, until the kernel has done with it.
        poll, deadline = select.poll(), time.monotonic() + MAX_THREAD_EXIT_SECONDS
        poll.register(tree.listener, 0)
        while not tree.has_ended:
            is_last = (
                not os.path.exists(f"/proc/self/task/{tree.watch.spawner}") or time.monotonic() > deadline
            )
            if poll.poll(LINGER_SECONDS * 1000):
                return False
            if is_last:
                break
        return not tree.has_ended

    def _describe(self, link: SidecarLink) -> messages.Watch:
        settings = configuration().settings
        packages = [
            os.path.dirname(str(each.__file__)) for each in (flight_recorder_client, flight_recorder_proto)
        ]
        ours = [*packages, packages[0].removesuffix("_client"), str(settings.spool)]
        ignored = tuple(os.path.realpath(path) + "/" for path in ours)
        outputs = inode_of(1), inode_of(2)
        return messages.Watch(
            next(link.numbers),
            _thread.get_native_id(),
            self._work_tree,
            bool(self._may_change),
            ignored,
            outputs,
            recorder_port(),
        )

    def _spawn(self, link: SidecarLink, watch: messages.Watch, handover: list[Future[T]]) -> None:
        own_work.depth += 1
        try:
            _check_is_new_thread(watch.spawner)
            listener = kernel.install_filter()
        except CannotFilter:
            handover.pop().set_exception(_NotFiltered())
            return
        try:
            tree = FilteredTree(watch._replace(spawner=_thread.get_native_id()), listener)
            self.reporter = TreeReporter(tree, link)
            if self._may_change:
                tree.may_change = partial(self._may_change, self.reporter)
            link.watch(tree)
            started = self._start()
            tree.pid = self._pid_of(started)
        except BaseException as error:
            handover.pop().set_exception(error)
            return
        finally:
            # It would keep the caller's objects, and their pipes, for as long as the child lives.
            del self._start, self._pid_of
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        handover.pop().set_result(started)
        del started
        # If this thread ended now, a child that asked to die with its parent would be killed.
        if tree.pid:
            self._wait(tree.pid)


class _NotFiltered(Exception):
    pass


def work_tree_around(folder: str) -> str:
    """With a slash at its end. Outside git it is the folder itself, unless that is a service's `/`."""
    with own_work:
        real = os.path.realpath(folder)
        repository = repository_of(real)
    root = repository.root if repository else real
    return "\0" if root == "/" else root + "/"


def _wait_without_reaping(pid: int) -> None:
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


@cache
def _keeps_privileges() -> bool:
    try:
        _in_new_thread(lambda: os.close(kernel.install_filter(may_drop_privileges=False)))
    except NeedsPrivileges:
        return False
    return True


def _in_new_thread(function: Callable[[], object]) -> None:
    """Raises CannotFilter."""
    caller, done = _thread.get_native_id(), Future[object]()

    def work() -> None:
        try:
            _check_is_new_thread(caller)
            done.set_result(function())
        except Exception as error:
            done.set_exception(error)

    with own_work:
        _thread.start_new_thread(work, ())
    done.result()


def _check_is_new_thread(caller: int) -> None:
    # eventlet takes `poll` away even where it leaves threads alone.
    if _thread.get_native_id() == caller or not hasattr(select, "poll"):
        raise CannotFilter("this process runs on greenlets")


def _after_fork() -> None:
    global _link, _starting
    if _link:
        _link.abandon()
    _link, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
