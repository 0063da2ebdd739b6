"""The process that answers every stopped call. It stays until its agent and all their processes are gone.

It never waits for the agent, which may be stopped, or hold its interpreter's lock until a child has started.
"""

import ctypes
import errno
import os
import pickle
import resource
import select
import signal
import socket
import time
from collections import deque
from contextlib import suppress

from flight_recorder_client.watching.seccomp import kernel, messages
from flight_recorder_client.watching.seccomp.memory import ProcessMemory, Unreadable
from flight_recorder_client.watching.seccomp.messages import Event, FileChanging, FileOpened, WentUnseen
from flight_recorder_client.watching.seccomp.system_calls import SystemCalls

SEND_SECONDS = 0.1
EVENTS_PER_MESSAGE = 200
MAX_REMEMBERED_EVENTS = 200_000
MAX_UNSENT_MESSAGES = 5000
BORROW_SECONDS = 2.0
CALLS_ALONE = 64
_FORKED_WITHOUT_EXEC = 0x40
_EMPTY_SLOT = bytes(kernel.NOTIFICATION.size)

Slot = ctypes.Array[ctypes.c_char]


class _Tree:
    """The processes under one filter."""

    def __init__(self, watch: messages.Watch, listener: int, memory: ProcessMemory) -> None:
        self.watch, self.listener = watch, listener
        self.calls = SystemCalls(watch, memory, self.report)
        self.has_started = False
        """Its first process has left the agent's memory for a program of its own."""
        self.events: list[Event] = []
        self.active_at = 0
        """Zero once the agent knows."""
        self.reported: set[object] = set()
        self.allowed: set[str] = set()
        self.held: list[tuple[Slot, list[FileChanging], set[str]]] = []
        """Each waiting call, its changes, and the paths that have no verdict yet."""
        self._caller, self._calls_in_a_row = 0, 0

    def note_caller(self, thread: int) -> None:
        """A lone thread is answered soonest on one core. A parallel build would lose its other cores."""
        if thread != self._caller:
            if self._calls_in_a_row >= CALLS_ALONE:
                kernel.share_a_core(self.listener, False)
            self._caller, self._calls_in_a_row = thread, 0
        self._calls_in_a_row += 1
        if self._calls_in_a_row == CALLS_ALONE:
            kernel.share_a_core(self.listener, True)

    def report(self, event: Event) -> None:
        self.active_at = time.time_ns()
        key: object = event
        if isinstance(event, FileOpened):
            key = event.path, event.by, event.found
        elif isinstance(event, messages.Connecting):
            key = event._replace(time=0)
        if key not in self.reported:
            if len(self.reported) >= MAX_REMEMBERED_EVENTS:
                self.reported.clear()
            if not isinstance(event, FileChanging):
                self.reported.add(key)
            self.events.append(event)

    def needs_verdict(self, path: str) -> bool:
        is_held = self.watch.holds_changes and path.startswith(self.watch.work_tree)
        return is_held and path not in self.allowed and "/.git/" not in path


class Sidecar:
    def __init__(self, agent: socket.socket, lender: socket.socket, slots: list[Slot]) -> None:
        self._agent: socket.socket | None = agent
        self._lender = lender
        self._poll = select.poll()
        self._poll.register(agent, select.POLLIN)
        self._unsent: deque[bytes] = deque()
        self._send_at: float | None = None
        self._trees: dict[int, _Tree] = {}
        self._memory = ProcessMemory(self._borrow)
        self._current: _Tree | None = None
        self._free = [slot for slot in slots if slot.raw == _EMPTY_SLOT]
        self._left_waiting = [slot for slot in slots if slot.raw != _EMPTY_SLOT]
        """What an earlier sidecar received, and never answered."""

    def serve(self) -> None:
        self._send(messages.Ready())
        while self._agent or self._trees:
            for descriptor, flags in self._poll.poll(None if self._send_at is None else SEND_SECONDS * 1000):
                if tree := self._trees.get(descriptor):
                    self._receive(tree) if flags & select.POLLIN else self._end(tree)
                elif self._agent and descriptor == self._agent.fileno():
                    self._exchange()
                    break  # a descriptor's number may have changed hands
            if self._send_at is not None and time.monotonic() >= self._send_at:
                self._send_at = None
                for tree in self._trees.values():
                    self._send_events(tree)

    def _receive(self, tree: _Tree) -> None:
        slot = self._free.pop() if self._free else messages.Slot()
        if kernel.receive(tree.listener, slot):
            self._look_at(tree, slot)
        else:
            self._free.append(slot)

    def _look_at(self, tree: _Tree, slot: Slot) -> None:
        _, thread, _, number, architecture, _, *arguments = kernel.NOTIFICATION.unpack(slot)
        tree.note_caller(thread)
        changes = []
        if self._agent and thread != tree.watch.spawner:
            self._current = tree
            try:
                changes = tree.calls.look_at(thread, architecture, number, arguments)
            except Exception as error:
                tree.report(WentUnseen(f"a call that the sidecar failed on, with {type(error).__name__}"))
        if changes and (
            asked := {change.path: change for change in changes if tree.needs_verdict(change.path)}
        ):
            tree.held.append((slot, changes, set(asked)))
            self._send_events(tree)  # the receipt is for the reads so far too
            for change in asked.values():
                self._send(messages.Held(tree.watch.tree, change))
        else:
            self._let_go(tree, slot, changes)

    def _let_go(self, tree: _Tree, slot: Slot, changes: list[FileChanging], error: int = 0) -> None:
        kernel.answer(tree.listener, kernel.NOTIFICATION.unpack(slot)[0], error)
        slot.raw = _EMPTY_SLOT
        self._free.append(slot)
        for change in changes:
            tree.report(change)
        if len(tree.events) >= EVENTS_PER_MESSAGE:
            self._send_events(tree)
        elif tree.events and self._send_at is None:
            self._send_at = time.monotonic() + SEND_SECONDS

    def _decide(self, tree: _Tree, verdict: messages.Verdict) -> None:
        if verdict.is_allowed:
            tree.allowed.add(verdict.path)
        for held in [each for each in tree.held if verdict.path in each[2]]:
            slot, changes, undecided = held
            undecided.remove(verdict.path)
            if not (verdict.is_allowed and undecided):
                tree.held.remove(held)
                self._let_go(tree, slot, *(changes, 0) if verdict.is_allowed else ([], errno.EACCES))

    def _end(self, tree: _Tree) -> None:
        self._poll.unregister(tree.listener)
        del self._trees[tree.listener]
        self._refuse_held(tree)
        os.close(tree.listener)
        self._send_events(tree)
        self._send(messages.Ended(tree.watch.tree))

    def _refuse_held(self, tree: _Tree) -> None:
        while tree.held:
            self._let_go(tree, tree.held.pop()[0], [], errno.EACCES)

    def _exchange(self) -> None:
        self._flush()
        try:
            received = self._agent and messages.receive(self._agent)
        except BlockingIOError:
            return
        if not received:
            self._lose_agent()
            return
        message, descriptors = received
        trees = {tree.watch.tree: tree for tree in self._trees.values()}
        if isinstance(message, messages.Watch):
            self._watch(message, descriptors[0])
        elif isinstance(message, messages.Drain):
            for tree in filter(None, map(trees.get, message.trees)):
                self._send_events(tree)
                tree.reported.clear()
                tree.calls.files.forget()
            self._send(messages.Drained(message.ticket))
        elif message.tree in trees:
            self._decide(trees[message.tree], message)

    def _watch(self, watch: messages.Watch, listener: int) -> None:
        tree = self._trees[listener] = _Tree(watch, listener, self._memory)
        self._poll.register(listener, select.POLLIN)
        for slot in self._left_waiting[:]:
            if kernel.is_waiting(listener, kernel.NOTIFICATION.unpack(slot)[0]):
                self._left_waiting.remove(slot)
                self._look_at(tree, slot)

    def _lose_agent(self) -> None:
        """Nobody is left to record or to give receipts, and the processes go on as they would without us."""
        if self._agent:
            self._poll.unregister(self._agent)
            self._agent = None
            self._unsent.clear()
        for tree in self._trees.values():
            self._refuse_held(tree)

    def _borrow(self, thread: int) -> int | None:
        tree = self._current
        if tree and not tree.has_started:
            with open(f"/proc/{thread}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
                    # The agent may be unable to answer before this exec, and knows what it is starting.
                    raise ProcessLookupError
            tree.has_started = True
        try:
            messages.send(self._lender, messages.MemoryRequest(thread))
            while received := messages.receive(self._lender):
                answered, descriptors = received
                if answered.thread == thread:
                    return next(iter(descriptors), None)
                for late in descriptors:
                    os.close(late)
        except OSError:
            pass
        raise Unreadable

    def _send_events(self, tree: _Tree) -> None:
        if not tree.active_at:
            return
        if len(self._unsent) >= MAX_UNSENT_MESSAGES:
            tree.events = [WentUnseen("what happened while the agent did not listen")]
            return
        parts, active_at, tree.events, tree.active_at = [tree.events], tree.active_at, [], 0
        while parts:
            part = parts.pop()
            data = pickle.dumps(messages.Events(tree.watch.tree, part, active_at))
            if len(data) > messages.MAX_MESSAGE_BYTES:
                parts += part[len(part) // 2 :], part[: len(part) // 2]
            else:
                self._send(data)

    def _send(self, message: object) -> None:
        if self._agent:
            self._unsent.append(message if isinstance(message, bytes) else pickle.dumps(message))
            self._flush()

    def _flush(self) -> None:
        if self._agent:
            with suppress(OSError):  # it is full, or the next read finds it closed
                while self._unsent:
                    self._agent.send(self._unsent[0])
                    self._unsent.popleft()
            self._poll.modify(self._agent, select.POLLIN | (select.POLLOUT if self._unsent else 0))


def main(agent: int, lender: int, slots: int) -> None:
    # Not the agent's child, or an agent that waits for all its children would wait for ever.
    if os.fork():
        os._exit(0)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError, ValueError):  # a descriptor for each tree
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    to_agent, to_lender = socket.socket(fileno=agent), socket.socket(fileno=lender)
    to_agent.setblocking(False)
    to_lender.settimeout(BORROW_SECONDS)
    Sidecar(to_agent, to_lender, messages.map_slots(slots)).serve()
