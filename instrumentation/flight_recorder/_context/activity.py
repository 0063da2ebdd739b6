"""Runs the agent's code inside a run or a tool call, in every calling style."""

import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable
from contextvars import Token
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Self, TypeVar

from opentelemetry import context as otel_context

from flight_recorder._context.scope import SCOPE, Scope
from flight_recorder_client.base.harmless import own_work

T = TypeVar("T")

_LAZY_TYPES = (CoroutineType, GeneratorType, AsyncGeneratorType)


class Activity:
    """Something with a beginning and an end. Use one of these, once:

    - `call(function, ...)`, `await call_async(function, ...)`;
    - `iterate(function, ...)`, `iterate_async(function, ...)`, which are generators;
    - `with` or `async with`, but not around a `yield`, which would leak it to the consumer;
    - `begin()` or `await begin_async()`, then any number of `with active():`, then `finish()`.

    Results and exceptions pass through unchanged. Only beginning raises, and only IntentNotRecorded.
    """

    result: Any = None
    """Set it before the end of a `with` block, so that hits and hashes can be taken from it."""
    _scope: Scope | None = None
    _context: otel_context.Context | None = None
    _is_driven = False

    def begin(self) -> None:
        raise NotImplementedError

    def finish(self, error: BaseException | None = None) -> None:
        """A second call does nothing."""
        raise NotImplementedError

    async def begin_async(self) -> None:
        self.begin()

    async def finish_async(self, error: BaseException | None = None) -> None:
        self.finish(error)

    def yielded(self, item: object) -> None:
        """Told of each item of a generator."""

    def active(self) -> "Active":
        """While this is entered, the code that runs and the tasks that it creates are inside."""
        return Active(self._scope, self._context)

    def __enter__(self) -> Self:
        self.begin()
        self._entered = self.active()
        self._entered.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._entered.__exit__()
        self.finish(error)

    async def __aenter__(self) -> Self:
        await self.begin_async()
        self._entered = self.active()
        self._entered.__enter__()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._entered.__exit__()
        await self.finish_async(error)

    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """If the function returns a coroutine or a generator, the activity lasts until that ends."""
        self.begin()
        try:
            with self.active():
                result = function(*args, **kwargs)
        except BaseException as error:
            self.finish(error)
            raise
        if type(result) in _LAZY_TYPES:
            followed: T = self.follow(result)
            return followed
        self.result = result
        self.finish()
        return result

    async def call_async(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        await self.begin_async()
        return await self._await(lambda: function(*args, **kwargs))

    def iterate(
        self, function: Callable[..., Iterable[T]], /, *args: Any, **kwargs: Any
    ) -> Generator[T, Any, Any]:
        """Begins at the first item, and is active only while the generator itself runs."""
        self.begin()
        return (yield from self._drive(lambda: function(*args, **kwargs)))

    def iterate_async(
        self, function: Callable[..., AsyncIterable[T]], /, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[T, Any]:
        return self._drive_async(lambda: function(*args, **kwargs), begin=True)

    def follow(self, lazy: Any) -> Any:
        """After `begin`: wraps a coroutine or a generator, so that the activity ends when that does."""

        def start() -> Any:
            self._is_driven = True
            return lazy

        wrapper: Any
        if inspect.iscoroutine(lazy):
            wrapper = self._await(start)
        else:
            wrapper = (
                self._drive_async(start, begin=False) if inspect.isasyncgen(lazy) else self._drive(start)
            )
        weakref.finalize(wrapper, self._dropped).atexit = False
        return wrapper

    def _dropped(self) -> None:
        """A wrapper that never started runs none of its code, and would hold its run open for ever."""
        if not self._is_driven:
            with own_work:  # a collection can happen anywhere, so no waiting
                self.finish(GeneratorExit())

    async def _await(self, start: Callable[[], Awaitable[T]]) -> T:
        try:
            with self.active():
                result = await start()
        except BaseException as error:
            await self.finish_async(error)
            raise
        if type(result) in (GeneratorType, AsyncGeneratorType):
            followed: T = self.follow(result)
            return followed
        self.result = result
        await self.finish_async()
        return result

    def _drive(self, start: Callable[[], Iterable[T]]) -> Generator[T, Any, Any]:
        active = self.active()
        try:
            with active:
                inner: Any = iter(start())
            step, value = next, inner
            while True:
                with active:
                    item = step(value)
                self.yielded(item)
                try:
                    sent = yield item
                except BaseException as thrown:
                    if isinstance(thrown, GeneratorExit) or not hasattr(inner, "throw"):
                        with active:
                            getattr(inner, "close", tuple)()
                        raise
                    step, value = inner.throw, thrown
                else:
                    step, value = (next, inner) if sent is None else (inner.send, sent)
        except StopIteration as stop:
            self.finish()
            return stop.value
        except BaseException as error:
            self.finish(error)
            raise

    async def _drive_async(
        self, start: Callable[[], AsyncIterable[T]], *, begin: bool
    ) -> AsyncGenerator[T, Any]:
        if begin:
            await self.begin_async()
        active = self.active()
        try:
            with active:
                inner: Any = aiter(start())
                step = first_step(inner)
            while True:
                with active:
                    item = await step
                self.yielded(item)
                try:
                    sent = yield item
                except BaseException as thrown:
                    if isinstance(thrown, GeneratorExit) or not hasattr(inner, "athrow"):
                        if hasattr(inner, "aclose"):
                            with active:
                                await inner.aclose()
                        raise
                    step = inner.athrow(thrown)
                else:
                    step = anext(inner) if sent is None else inner.asend(sent)
        except StopAsyncIteration:
            await self.finish_async()
        except BaseException as error:
            await self.finish_async(error)
            raise


class Active:
    """Can be entered again, and then resumes with whatever the code inside had made current."""

    __slots__ = ("_context", "_context_token", "_scope", "_scope_token")
    _scope_token: Token[Scope | None]

    def __init__(self, scope: Scope | None, context: otel_context.Context | None) -> None:
        self._scope, self._context = scope, context

    def __enter__(self) -> None:
        self._scope_token = SCOPE.set(self._scope or SCOPE.get())
        self._context_token = None if self._context is None else otel_context.attach(self._context)

    def __exit__(self, *exception: object) -> None:
        self._scope = SCOPE.get()
        try:
            SCOPE.reset(self._scope_token)
        except ValueError:  # closed from another task, where nothing was ever set
            return
        if self._context_token is not None:
            self._context = otel_context.get_current()
            otel_context.detach(self._context_token)


def first_step(inner: Any) -> Awaitable[Any]:
    """Starts an async generator that its wrapper closes.

    It is hidden from the event loop, which would otherwise close both at once and report an error.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        step: Awaitable[Any] = anext(inner)
        return step
    finally:
        sys.set_asyncgen_hooks(*hooks)
