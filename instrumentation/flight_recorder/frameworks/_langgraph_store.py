"""LangGraph's store. Its methods are made of `batch`, which can be called directly too."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any
from urllib.parse import quote

from flight_recorder._context.scope import set_for_block
from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._adapter_api import ReportedHit, record_retrieval
from flight_recorder.frameworks._hooks import Hook, hook_class
from flight_recorder.frameworks._memories import Changes, MemoryChange, changing_memory, changing_memory_async
from flight_recorder.frameworks._wrappers import Invocation, dig, noting

_STORE = "memory://langgraph"

# What a method records is not recorded again by the `batch` that it leads to.
_is_inside = ContextVar("flight_recorder_in_store", default=False)


def hook_batches(loop: Invocation) -> None:
    if (store := loop.instance.store) is not None:
        hook_class(type(store), "batch", _batch)
        hook_class(type(store), "abatch", _abatch)


def _address(*labels: object) -> str:
    return "/".join([_STORE, *(quote(str(label), safe="@") for label in labels)])


def _hit(item: Any) -> ReportedHit:
    return ReportedHit(_address(*item.namespace, item.key), score=dig(item, "score"))


def _opened(call: Invocation, key: object, item: object) -> None:
    hits = None if call.error else [] if item is None else [_hit(item)]
    record_retrieval("open", source=_STORE, query=key, hits=hits, began=call.began)


def _searched(call: Invocation, query: object, items: Any) -> None:
    hits = None if call.error else map(_hit, items)
    record_retrieval("recall", source=_STORE, query=query, hits=hits, began=call.began)


def _note_batch(call: Invocation) -> None:
    operations = call.args[0]
    for operation, result in zip(operations, call.result or [None] * len(operations), strict=False):
        if type(operation).__name__ == "GetOp":
            _opened(call, operation.key, result)
        elif type(operation).__name__ == "SearchOp":
            _searched(call, operation.query, result)


def _batch_changes(call: Invocation) -> Iterator[MemoryChange]:
    for operation in call.args[0]:
        if type(operation).__name__ == "PutOp":
            tool = "delete_memory" if operation.value is None else "put_memory"
            yield MemoryChange(_address(*operation.namespace, operation.key), tool)


def _one_change(tool: str) -> Changes:
    return lambda call: [
        MemoryChange(_address(*call.argument(0, "namespace"), call.argument(1, "key")), tool)
    ]


def _enter(wrapped: Callable[..., Any], store: Any, args: Any, kwargs: Any) -> Any:
    with set_for_block(_is_inside, True):
        return wrapped(*args, **kwargs)


async def _aenter(wrapped: Callable[..., Any], store: Any, args: Any, kwargs: Any) -> Any:
    with set_for_block(_is_inside, True):
        return await wrapped(*args, **kwargs)


def _direct_batch(*layers: Wrapper) -> Wrapper:
    def wrapper(wrapped: Callable[..., Any], store: Any, args: Any, kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if _is_inside.get() or len(given) != 1 or not isinstance(given[0], Iterable):
            return wrapped(*args, **kwargs)
        # They may come from a generator, which can be read only once.
        operations = list(given[0]) if isinstance(given[0], Iterator) else given[0]
        for layer in layers:
            wrapped = partial(_through, layer, wrapped, store)
        return wrapped(operations)

    return wrapper


def _through(layer: Wrapper, wrapped: Callable[..., Any], store: Any, *args: Any) -> Any:
    return layer(wrapped, store, args, {})


_batch = _direct_batch(_enter, changing_memory(_batch_changes), noting(after=_note_batch))
_abatch = _direct_batch(_aenter, changing_memory_async(_batch_changes), noting(after=_note_batch))


def _hooks(module: str, store: str, *, is_async: bool) -> Iterator[Hook]:
    changing = changing_memory_async if is_async else changing_memory
    for method, wrapper in {
        "search": noting(after=lambda call: _searched(call, call.kwargs.get("query"), call.result)),
        "get": noting(after=lambda call: _opened(call, call.argument(1, "key"), call.result)),
        "put": changing(_one_change("put_memory")),
        "delete": changing(_one_change("delete_memory")),
    }.items():
        name = f"{store}.a{method}" if is_async else f"{store}.{method}"
        yield Hook(module, name, _aenter if is_async else _enter)
        yield Hook(module, name, wrapper)


STORE_HOOKS = (
    *_hooks("langgraph.store.base", "BaseStore", is_async=False),
    *_hooks("langgraph.store.base", "BaseStore", is_async=True),
    # Its plain methods hand over to the async ones, and those to a task that serves every run.
    *_hooks("langgraph.store.base.batch", "AsyncBatchedBaseStore", is_async=True),
    Hook("langgraph.store.base.batch", "_run", _aenter),
)
