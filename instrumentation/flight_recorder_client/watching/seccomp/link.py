"""The agent's end of its sidecar: starts it, listens to it, and replaces it if it dies."""

import itertools
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.base.harmless import harmless, own_work, report_fault, warn_once
from flight_recorder_client.base.loops import in_thread
from flight_recorder_client.watching.seccomp import messages
from flight_recorder_client.watching.seccomp.kernel import CannotFilter
from flight_recorder_client.watching.seccomp.messages import Event, FileChanging, WentUnseen

START_SECONDS = DRAIN_SECONDS = 30.0
RETRY_SECONDS = 1.0
MANY_EVENTS = 200
MAX_QUEUED_EVENTS = 500_000

_PYTHON = (sys.executable, "-IS", f"-Xutf8={sys.flags.utf8_mode}")
_PACKAGES = str(Path(__file__).parents[3])
# What its interpreter needs to start, and to decode file names as ours does.
_PASSED = ("LD_LIBRARY_PATH", "LANG", "LC_")
_SIDECAR = (
    "import sys; sys.path.append(sys.argv[1]);"
    "from flight_recorder_client.watching.seccomp.sidecar import main; main(*map(int, sys.argv[2:]))"
)


class FilteredTree:
    """The processes under one filter, as the agent knows them."""

    def __init__(self, watch: messages.Watch, listener: int) -> None:
        self.watch, self.listener = watch, listener
        self.may_change: Callable[[list[FileChanging]], bool] | None = None
        """Waits for the receipt of changes that are held."""
        self.when_many: Callable[[], object] | None = None
        """Works through the events, in a thread of its own, while the processes go on."""
        self._working = threading.Lock()
        self.pid = 0
        self.has_ended = False
        """Every process has gone, and every event has arrived."""
        self.last_active = 0
        self.events: deque[Event] = deque()
        self.held: deque[FileChanging] = deque()
        self.deciding = threading.Lock()

    def add(self, events: Sequence[Event], at: int) -> None:
        self.last_active = at
        if len(self.events) < MAX_QUEUED_EVENTS:
            self.events.extend(events)
        elif not isinstance(self.events[-1], WentUnseen):
            self.events.append(WentUnseen("more files than can be listed"))
        work = self.when_many
        if work and len(self.events) >= MANY_EVENTS and self._working.acquire(blocking=False):
            in_thread(harmless(work)).add_done_callback(lambda _: self._working.release())


class SidecarLink:
    """A copy of each listener stays here, since a filter with no listener fails every call for good."""

    def __init__(self) -> None:
        """Raises CannotFilter."""
        self.numbers = itertools.count()
        self._trees: dict[int, FilteredTree] = {}
        self._drains: dict[int, threading.Event] = {}
        self._lock = threading.RLock()
        self._slots = messages.new_slots()
        self._sidecar, self._lender = self._start()
        threading.Thread(target=self._listen, name="flight-recorder-sidecar", daemon=True).start()

    def watch(self, tree: FilteredTree) -> None:
        """Returns once a live sidecar has it.

        Starting a process can hold the interpreter's lock until its exec is answered, and a dead sidecar
        could then never be replaced.
        """
        with self._lock:
            self._trees[tree.watch.tree] = tree
            self._send(tree.watch, tree.listener)
        self.drain([tree])

    def drain(self, trees: Sequence[FilteredTree]) -> None:
        """Returns once the trees have every event so far, or one that says they do not."""
        if not (trees := [tree for tree in trees if not tree.has_ended]):
            return
        ticket = next(self.numbers)
        with self._lock:
            drained = self._drains[ticket] = threading.Event()
            self._send(messages.Drain(ticket, [tree.watch.tree for tree in trees]))
        if not drained.wait(DRAIN_SECONDS):
            for tree in trees:
                tree.add([WentUnseen("a sidecar that did not answer")], time.time_ns())
        del self._drains[ticket]

    def began_with(self, pid: int) -> bool:
        return any(tree.pid == pid for tree in self._trees.copy().values())

    def abandon(self) -> None:
        """In a forked child, whose copies would keep the sidecar from noticing that the agent has gone."""
        self._sidecar.close()
        self._lender.close()
        for descriptor in (self._slots, *(tree.listener for tree in self._trees.values())):
            with suppress(OSError):
                os.close(descriptor)

    def _send(self, message: object, *descriptors: int) -> None:
        with self._lock, suppress(OSError):  # its successor is told everything again
            messages.send(self._sidecar, message, *descriptors)

    def _start(self) -> tuple[socket.socket, socket.socket]:
        (sidecar, theirs), (lender, borrower) = (
            socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(2)
        )
        passed = theirs.fileno(), borrower.fileno(), self._slots
        try:
            with theirs, borrower, own_work:
                subprocess.run(
                    [*_PYTHON, "-c", _SIDECAR, _PACKAGES, *map(str, passed)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={name: value for name, value in os.environ.items() if name.startswith(_PASSED)},
                    pass_fds=passed,
                    start_new_session=True,
                )
            sidecar.settimeout(START_SECONDS)
            if messages.receive(sidecar) is None:
                raise ChildProcessError("it ended at once")
        except OSError as error:
            sidecar.close()
            lender.close()
            raise CannotFilter(f"its sidecar did not start under {sys.executable}: {error}") from None
        # The application may have set a default timeout.
        sidecar.settimeout(None)
        lender.settimeout(None)
        return sidecar, lender

    def _listen(self) -> None:
        own_work.depth += 1
        while True:
            try:
                self._serve()
            except Exception as fault:
                report_fault("listening to the sidecar", fault)
                time.sleep(RETRY_SECONDS)
            self._replace()

    def _serve(self) -> None:
        """Returns when the sidecar has died. Nothing here may take long: a process may be waiting."""
        peers, poll = {peer.fileno(): peer for peer in (self._sidecar, self._lender)}, select.poll()
        for descriptor in peers:
            poll.register(descriptor, select.POLLIN)
        while received := messages.receive(peers[poll.poll()[0][0]]):
            match message := received[0]:
                case messages.Events():
                    self._trees[message.tree].add(message.events, message.last_active)
                case messages.Drained() if drained := self._drains.get(message.ticket):
                    drained.set()
                case messages.Ended():
                    tree = self._trees.pop(message.tree)
                    tree.has_ended = True
                    os.close(tree.listener)
                case messages.Held():
                    self._hold(self._trees[message.tree], message.change)
                case messages.MemoryRequest():
                    self._lend(message)

    def _replace(self) -> None:
        with self._lock:
            self._sidecar.close()
            self._lender.close()
            for tree in self._trees.values():
                tree.add([WentUnseen("a sidecar that was replaced")], time.time_ns())
            while True:
                try:
                    self._sidecar, self._lender = self._start()
                    break
                except (CannotFilter, OSError) as error:
                    warn_once(f"watched processes wait, because {error}")
                    time.sleep(RETRY_SECONDS)
            for tree in self._trees.values():
                self._send(tree.watch, tree.listener)
            for drained in self._drains.copy().values():
                drained.set()

    def _lend(self, request: messages.MemoryRequest) -> None:
        try:
            opened = [os.open(f"/proc/{request.thread}/mem", os.O_RDONLY)]
        except OSError:
            opened = []
        with suppress(OSError):
            messages.send(self._lender, request, *opened)
        for descriptor in opened:
            os.close(descriptor)

    def _hold(self, tree: FilteredTree, change: FileChanging) -> None:
        def decide() -> None:
            while True:
                changes = [tree.held.popleft() for _ in range(len(tree.held))]
                is_allowed = bool(changes and tree.may_change and harmless(tree.may_change)(changes))
                for each in changes:
                    self._send(messages.Verdict(tree.watch.tree, each.path, is_allowed))
                tree.deciding.release()
                if not (tree.held and tree.deciding.acquire(blocking=False)):
                    return

        tree.held.append(change)
        if tree.deciding.acquire(blocking=False):
            in_thread(decide)
