"""Which run and tool call the current code belongs to."""

from contextlib import suppress
from contextvars import ContextVar
from typing import Generic, NamedTuple, TypeVar

from flight_recorder_client.calls.observation import Observation, ObservedCall
from flight_recorder_client.runs.run import Run

T = TypeVar("T")


class Scope(NamedTuple):
    run: Run
    call: ObservedCall | None = None
    agent: str = ""
    borrowed: bool = False
    """A thread took it from its starter. Such a thread may go on to serve others, so it lapses."""
    is_housekeeping: bool = False
    """A framework's own work, such as keeping a memory store's files."""


SCOPE: ContextVar[Scope | None] = ContextVar("flight_recorder_scope", default=None)


def current_scope() -> Scope | None:
    scope = SCOPE.get()
    if scope is None or (scope.borrowed and scope.run.is_over):
        return None
    if scope.run.lapses and scope.run.lapses(scope.run):
        return None
    # Nothing ends an ambient run, so what a call left running would keep its user for ever.
    return None if scope.run.is_ambient and scope.call and not scope.call.observation else scope


def scope_at_work() -> Scope | None:
    """None after a recognised run's last reply. What follows is that run's doing, but no input to it."""
    scope = current_scope()
    return None if scope and scope.run.is_recognised and not scope.call else scope


def current_observation() -> Observation | None:
    """What the observer reports to: the tool call in progress, if there is one."""
    scope = SCOPE.get()
    return scope.call.observation if scope and scope.call else None


class set_for_block(Generic[T]):
    """Gives a context variable a value inside a `with` block."""

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *exception: object) -> None:
        with suppress(ValueError):  # an abandoned coroutine is closed from another task
            self._variable.reset(self._token)
