"""Hits in the caches that libraries provide. The reads behind a cached result may be another run's."""

import functools
import gc
from collections.abc import Callable
from types import ModuleType
from typing import Any

from flight_recorder._context.scope import current_observation
from flight_recorder._patches import Patches, Wrapper
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls import cached_functions

_CACHETOOLS = ("Cache", "FIFOCache", "LFUCache", "LRUCache", "RRCache", "TTLCache", "TLRUCache")


def install(patches: Patches) -> None:
    def patch_cachetools(module: ModuleType) -> None:
        for kind in (getattr(module, name) for name in _CACHETOOLS if hasattr(module, name)):
            for method, wrapper in (("__setitem__", _storing(id)), ("__getitem__", _loading_from_memory)):
                if method in vars(kind):
                    patches.wrap(kind, method, wrapper)

    def patch_diskcache(module: ModuleType) -> None:
        for method in ("set", "add"):
            patches.wrap(module.Cache, method, _storing(lambda cache: cache.directory))
        patches.wrap(module.Cache, "get", _loading_from_disk)

    patches.wrap(functools, "lru_cache", _lru_cache)
    for earlier in gc.get_referrers(functools._lru_cache_wrapper):
        _register(earlier)
    patches.when_imported("cachetools", patch_cachetools)
    patches.when_imported("diskcache", patch_diskcache)


def _lru_cache(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    """The cached function itself is left as it is, at its full speed."""
    made = wrapped(*args, **kwargs)
    return _register(made) if hasattr(made, "cache_info") else lambda function: _register(made(function))


def _register(function: Any) -> Any:
    if type(function) is functools._lru_cache_wrapper:
        harmless(cached_functions.register)(function)
    return function


def _key(cache: object, args: Any, kwargs: Any) -> tuple[object, str]:
    return cache, repr(args[0] if args else kwargs.get("key"))


def _storing(name_of: Callable[[Any], object]) -> Wrapper:
    @harmless
    def note(cache: Any, args: Any, kwargs: Any) -> None:
        if (observation := current_observation()) and not own_work.depth:
            observation.reuse.stored(_key(name_of(cache), args, kwargs))

    def store(wrapped: Callable[..., Any], cache: Any, args: Any, kwargs: Any) -> Any:
        note(cache, args, kwargs)
        return wrapped(*args, **kwargs)

    return store


def _loading_from_memory(wrapped: Callable[..., Any], cache: Any, args: Any, kwargs: Any) -> Any:
    value = wrapped(*args, **kwargs)
    _note_hit(id(cache), args, kwargs, is_shared=False)
    return value


def _loading_from_disk(wrapped: Callable[..., Any], cache: Any, args: Any, kwargs: Any) -> Any:
    value = wrapped(*args, **kwargs)
    if value is not (args[1] if len(args) > 1 else kwargs.get("default")):
        _note_hit(cache.directory, args, kwargs, is_shared=True)
    return value


@harmless
def _note_hit(cache: object, args: Any, kwargs: Any, *, is_shared: bool) -> None:
    if (observation := current_observation()) and not own_work.depth:
        observation.reuse.loaded(_key(cache, args, kwargs), is_shared=is_shared)
