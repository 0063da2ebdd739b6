"""Applies each hook once the application has imported its module, and warns of those that are missing."""

import sys
from dataclasses import replace
from functools import partial
from importlib import metadata
from types import ModuleType

from flight_recorder.frameworks import (
    _adk,
    _claude_agent_sdk,
    _crewai,
    _langchain,
    _langchain_classic,
    _langgraph,
    _llama_index,
    _mcp,
    _openai_agents,
    _pydantic_ai,
    _smolagents,
    _strands,
    _vector_stores,
)
from flight_recorder.frameworks._hooks import Adapter, Hook, module_exists, patches
from flight_recorder.frameworks._model_interfaces import MODEL_HOOKS
from flight_recorder_client.base.harmless import warn_once

_ADAPTERS = (
    _langchain.ADAPTER,
    _langchain_classic.ADAPTER,
    _langgraph.ADAPTER,
    _openai_agents.ADAPTER,
    _pydantic_ai.ADAPTER,
    _mcp.ADAPTER,
    _llama_index.ADAPTER,
    _smolagents.ADAPTER,
    _strands.ADAPTER,
    _adk.ADAPTER,
    _crewai.ADAPTER,
    _claude_agent_sdk.ADAPTER,
    _vector_stores.CHROMA,
    _vector_stores.QDRANT,
)
ADAPTERS = tuple(replace(each, hooks=each.hooks + MODEL_HOOKS.get(each.package, ())) for each in _ADAPTERS)

_is_installed = False
_first_seen: dict[str, tuple[str, list[Hook]]] = {}


def install() -> None:
    """Never raises. A second call does nothing."""
    global _is_installed
    if _is_installed:
        return
    _is_installed = True
    for adapter in ADAPTERS:
        # Importing a namespace package, as `langgraph` is, fires no hook, so its modules are watched too.
        for module in {adapter.package, *(hook.module for hook in adapter.hooks)}:
            patches.when_imported(module, partial(_attach, adapter, module))


def uninstall() -> None:
    global _is_installed
    patches.undo()
    _is_installed = False
    _first_seen.clear()


def is_installed() -> bool:
    return _is_installed


def installed_version(adapter: Adapter) -> str | None:
    try:
        return metadata.version(adapter.distribution)
    except metadata.PackageNotFoundError:
        return None


def expected_hooks(adapter: Adapter, version: str | None) -> list[Hook]:
    """The hooks for the installed version. An unknown version gets those of the newest known one."""
    majors = {hook.major_version for hook in adapter.hooks if hook.major_version is not None}
    given = (version or "").partition(".")[0]
    major = int(given) if given.isdecimal() and int(given) in majors else max(majors, default=None)
    return [hook for hook in adapter.hooks if hook.major_version in (None, major)]


def _attach(adapter: Adapter, name: str, module: ModuleType) -> None:
    """Only this module's hooks: the framework's other modules may still be half loaded."""
    if adapter.package not in _first_seen:
        _first_seen[adapter.package] = _survey(adapter)
    framework, hooks = _first_seen[adapter.package]
    for hook in hooks:
        if hook.module == name:
            try:
                hook.apply(module)
            except AttributeError:
                _warn_missing(framework, hook)


def _survey(adapter: Adapter) -> tuple[str, list[Hook]]:
    """The framework's name and hooks. A module that is gone would fire no hook, so it is looked for now."""
    package, version = sys.modules[adapter.package], installed_version(adapter)
    framework = f"{adapter.distribution} {version or '(unknown version)'}"
    hooks = expected_hooks(adapter, version)
    present = {name for name in {hook.module for hook in hooks} if module_exists(name, package)}
    if version is None and len(present) <= 1:
        return framework, []  # The application's own package of that name, such as `agents`.
    for hook in hooks:
        if hook.module not in present:
            _warn_missing(framework, hook)
    return framework, hooks


def _warn_missing(framework: str, hook: Hook) -> None:
    warn_once(
        f"{framework} has no {hook}. What passes through there is NOT RECORDED and NOT BLOCKED. "
        "Run `flight-recorder doctor`, and use a version that docs/frameworks.md lists."
    )
