"""Functions under `functools.cache` or `lru_cache`, and which of them have read something in a call.

A hit runs no Python, so it shows only in the cache's own count of hits.
"""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any
from weakref import WeakSet

# By the id of the code, which is kept so that the id stays its own.
_registered: dict[int, tuple[CodeType, "WeakSet[Any]"]] = {}


def register(cached: Any) -> None:
    if isinstance(code := getattr(inspect.unwrap(cached), "__code__", None), CodeType):
        _registered.setdefault(id(code), (code, WeakSet()))[1].add(cached)


def being_filled() -> Iterator[tuple[Any, bool]]:
    """The cached functions on the stack, and whether each takes no arguments, so has only one result."""
    frame: FrameType | None = sys._getframe(1) if _registered else None
    while frame is not None:
        if known := _registered.get(id(frame.f_code)):
            code, functions = known
            takes_any = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
            is_constant = not (code.co_argcount or code.co_kwonlyargcount or takes_any)
            yield from ((function, is_constant and len(functions) == 1) for function in list(functions))
        frame = frame.f_back
