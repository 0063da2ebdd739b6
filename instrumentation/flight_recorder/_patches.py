"""Every change that we make to someone else's code, each with its undo."""

import copy
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from flight_recorder_client.base.harmless import harmless, own_work

Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


class _BoundPatched(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """wrapt refuses to be copied or pickled, and applications hold methods: `Tool(func=search.run)`."""

    def __copy__(self) -> object:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        if self._self_instance is None:
            return self
        instance = copy.deepcopy(self._self_instance, memo)
        return self._self_parent.__get__(instance, type(instance))

    def __reduce_ex__(self, protocol: object) -> Any:
        if self._self_instance is None:
            return self._self_parent.__reduce_ex__(protocol)
        return getattr, (self._self_instance, self._self_parent._self_attribute)


class _Patched(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Like the function that it replaces, it is its own copy and is pickled by name."""

    __bound_function_wrapper__ = _BoundPatched
    _self_owner_of_name: Any
    _self_attribute: str

    def __copy__(self) -> object:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        owner, attribute = self._self_owner_of_name, self._self_attribute
        if isinstance(owner, ModuleType):
            return pkgutil.resolve_name, (f"{owner.__name__}:{attribute}",)
        return getattr, (owner, attribute)


class Patches:
    """A set of patches that are undone together. It can be used again afterwards."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        """Calls `wrapper(wrapped, instance, args, kwargs)` in place of a function or method.

        `owner` is a module or a class, and `name` may be dotted. Raises AttributeError if it is missing.
        """
        parent, attribute, original = wrapt.resolve_path(owner, name)
        patched = _Patched(original, wrapper, enabled=self._switch())
        patched._self_owner_of_name, patched._self_attribute = parent, attribute
        self.replace(parent, attribute, patched)

    def replace(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute. If someone patches over it later, theirs is left in place."""
        inherited = name not in vars(owner)
        original = vars(owner).get(name)
        setattr(owner, name, value)

        def undo() -> None:
            if vars(owner).get(name) is value:
                delattr(owner, name) if inherited else setattr(owner, name, original)

        self.on_undo(undo)

    def when_imported(self, module: str, hook: Callable[[ModuleType], object]) -> None:
        """Calls `hook` once the application has imported `module`. A fault in it never breaks the import."""
        is_live = self._switch()

        @harmless
        def patch_module(imported: ModuleType) -> None:
            if is_live():
                with own_work:
                    hook(imported)

        wrapt.register_post_import_hook(patch_module, module)

    def on_undo(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def undo(self) -> None:
        while self._undo:
            harmless(self._undo.pop())()

    def _switch(self) -> Callable[[], bool]:
        """True until the undo. It silences what cannot be removed: an import hook, a buried wrapper."""
        live = [True]
        self.on_undo(live.clear)
        return lambda: bool(live)
