"""Every change that we make to someone else's code, each with its undo."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from flight_recorder._harmless import harmless, own_work

Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


class Patches:
    """A set of patches that are undone together. It can be used again afterwards."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        """Calls `wrapper(wrapped, instance, args, kwargs)` in place of a function or method.

        `owner` is a module or a class, and `name` may be dotted. Raises AttributeError if it is missing.
        """
        parent, attribute, original = wrapt.resolve_path(owner, name)
        is_live = self._switch()
        self.replace(parent, attribute, wrapt.FunctionWrapper(original, wrapper, enabled=is_live))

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
