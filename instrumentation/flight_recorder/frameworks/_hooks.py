"""What an adapter is made of, and how one hook is put in place."""

import functools
import inspect
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from types import FunctionType, ModuleType
from typing import Any

from flight_recorder._patches import Patches, Wrapper

patches = Patches()
"""Of every adapter."""
_hooked_methods: set[tuple[type, str]] = set()


@dataclass(frozen=True)
class Hook:
    """One function or method of a framework, and the wrapper to put around it."""

    module: str
    name: str
    """A function's, or `Class.method`."""
    wrapper: Wrapper
    major_version: int | None = None
    """If only that one has the hook point."""
    is_optional: bool = False
    """Some versions lack the method altogether, so nothing passes through it."""

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    def apply(self, module: ModuleType) -> None:
        """Raises AttributeError if the module lacks the hook point."""
        owner, _, method = self.name.partition(".")
        if self.is_optional and not hasattr(getattr(module, owner), method):
            return
        original = vars(module).get(self.name)
        patches.wrap(module, self.name, self.wrapper)
        if original is not None:
            wrapped = vars(module)[self.name]
            _rebind(self.name, original, wrapped)
            patches.on_undo(lambda: _rebind(self.name, wrapped, original))


@dataclass(frozen=True)
class Adapter:
    """All the hooks for one framework."""

    distribution: str
    package: str
    hooks: tuple[Hook, ...]
    """Of two on one hook point, the later is outside the earlier."""


def hook_class(kind: type, name: str, wrapper: Wrapper) -> None:
    """For a method that each of the application's classes defines anew. A second call does nothing."""
    owner = next(each for each in kind.__mro__ if name in vars(each))
    if (owner, name) not in _hooked_methods:
        original = vars(owner)[name]
        patches.wrap(owner, name, wrapper)
        if type(original) is FunctionType:
            patches.replace(owner, name, _as_function(vars(owner)[name], original))
        patches.on_undo(_hooked_methods.clear)
        _hooked_methods.add((owner, name))


def _as_function(hooked: Any, original: FunctionType) -> object:
    """Frameworks test `type(tool).method is Base.method`, and wrapt gives a new object at each access."""

    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return hooked.__get__(self, type(self))(*args, **kwargs)

    async def async_method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return await method(self, *args, **kwargs)

    return functools.wraps(original)(async_method if inspect.iscoroutinefunction(original) else method)


def _rebind(name: str, old: object, new: object) -> None:
    """`from module import function` leaves a copy of the name in each importer."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Plain attribute access would load a lazy module.
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is old:
                names[name] = new


def module_exists(name: str, package: ModuleType) -> bool:
    """Looks on disk for one of the package's modules, without importing it or its parents."""
    if name in sys.modules:
        return True
    folders = list(getattr(package, "__path__", ()))
    for part in name.removeprefix(f"{package.__name__}.").split("."):
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return False
        folders = list(spec.submodule_search_locations or ())
    return True
