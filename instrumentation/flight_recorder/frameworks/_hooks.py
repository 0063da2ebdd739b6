"""What an adapter is made of, and how one hook is put in place and taken out again."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

import wrapt

# wrapt's signature: (wrapped, instance, args, kwargs).
Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


@dataclass(frozen=True)
class Hook:
    module: str
    name: str  # "function" or "Class.method"
    wrapper: Wrapper
    major_version: int | None = None  # if only that one has it

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(frozen=True)
class Adapter:
    distribution: str
    package: str
    hooks: tuple[Hook, ...]


class Patch:
    """One hook, in place. Raises AttributeError if the module lacks the hook point."""

    def __init__(self, hook: Hook, module: ModuleType) -> None:
        class_name, _, self._name = hook.name.rpartition(".")
        self._owner = getattr(module, class_name) if class_name else module
        self._original = inspect.getattr_static(self._owner, self._name)
        self._inherited = self._name not in vars(self._owner)
        self._active = True
        self._wrapped = wrapt.FunctionWrapper(self._original, hook.wrapper, enabled=lambda: self._active)
        self._replace(self._original, self._wrapped)

    def undo(self) -> None:
        # Where someone else has since wrapped our wrapper, theirs must stay, so ours only stands aside.
        self._active = False
        if self._inherited and vars(self._owner).get(self._name) is self._wrapped:
            delattr(self._owner, self._name)
        else:
            self._replace(self._wrapped, self._original)

    def _replace(self, old: object, new: object) -> None:
        if isinstance(self._owner, type):
            if inspect.getattr_static(self._owner, self._name) is old:
                setattr(self._owner, self._name, new)
            return
        # `from module import function` leaves a copy of the name in each importer.
        for module in list(sys.modules.values()):
            if issubclass(type(module), ModuleType):
                # Plain attribute access would load a lazy module.
                names = object.__getattribute__(module, "__dict__")
                if names.get(self._name) is old:
                    names[self._name] = new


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
