"""A chain's `batch`, which takes all its inputs through one step before the next.

Each input has a run from start to end. The run travels in that input's config, and is taken out of it
where a step is invoked on that input alone, so the order of the work and what a step sees stay the same.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from flight_recorder._context.scope import set_for_block
from flight_recorder.frameworks._adapter_api import RunScope, harmless
from flight_recorder.frameworks._hooks import Hook, hook_class
from flight_recorder.frameworks._wrappers import Invocation, dig, noting

# LangChain copies no key with this prefix into a trace's metadata.
_RUN = "__flight_recorder_run"
_is_batching = ContextVar("flight_recorder_langchain_batch", default=False)

RunOf = Callable[[Any, Any], RunScope | None]


def batch_hooks(run_of: RunOf) -> Iterator[Hook]:
    """`run_of` is given the chain and one input's config."""

    def batch(wrapped: Callable[..., Any], chain: Any, args: Any, kwargs: Any) -> Any:
        with _runs(Invocation(chain, args, kwargs), run_of) as call:
            call.result = wrapped(*call.args, **call.kwargs)
        return call.result

    async def abatch(wrapped: Callable[..., Any], chain: Any, args: Any, kwargs: Any) -> Any:
        with _runs(Invocation(chain, args, kwargs), run_of) as call:
            call.result = await wrapped(*call.args, **call.kwargs)
        return call.result

    one_step = noting(before=lambda call: _hook_steps([call.instance]))
    routes = noting(before=lambda call: _hook_steps(call.instance.runnables.values()))
    alternative = noting(after=lambda call: _hook_steps(call.result[:1] if call.result else ()))
    for name, whole in (("batch", batch), ("abatch", abatch)):
        yield Hook("langchain_core.runnables.base", f"RunnableSequence.{name}", whole)
        yield Hook("langchain_core.runnables.base", f"Runnable.{name}", one_step)
        yield Hook("langchain_core.runnables.router", f"RouterRunnable.{name}", routes)
    yield Hook("langchain_core.runnables.configurable", "DynamicRunnable.prepare", alternative)


@contextmanager
def _runs(call: Invocation, run_of: RunOf) -> Iterator[Invocation]:
    runs = _add_runs(call, run_of) or []
    for run in runs:
        run.begin()
    failure = None
    try:
        with set_for_block(_is_batching, bool(runs) or _is_batching.get()):
            harmless(_hook_steps)(dig(call.instance, "steps"))
            yield call
    except BaseException as error:
        failure = error
        raise
    finally:
        results = iter(call.result if isinstance(call.result, list) else ())
        for run in runs:
            result = next(results, None)
            run.finish(result if isinstance(result, Exception) else failure)


@harmless
def _add_runs(call: Invocation, run_of: RunOf) -> list[RunScope]:
    inputs, given = call.argument(0, "inputs"), call.argument(1, "config")
    if not inputs or (isinstance(given, Sequence) and len(given) != len(inputs)):
        return []
    each = given if isinstance(given, Sequence) else [given] * len(inputs)
    runs = [run for config in each if (run := run_of(call.instance, config))]
    if len(runs) < len(inputs):
        return []
    configs = sys.modules["langchain_core.runnables.config"].get_config_list(given, len(inputs))
    configs = [
        {**config, "configurable": {**config["configurable"], _RUN: run}}
        for config, run in zip(configs, runs, strict=True)
    ]
    call.args, call.kwargs = _with_config(call, configs)
    return runs


def _with_config(call: Invocation, config: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if len(call.args) > 1:
        return (call.args[0], config, *call.args[2:]), call.kwargs
    return call.args, {**call.kwargs, "config": config}


def _hook_steps(steps: Iterable[object]) -> None:
    for step in steps if _is_batching.get() else ():
        hook_class(type(step), "invoke", _invoke)
        hook_class(type(step), "ainvoke", _ainvoke)
        for name, wrapper in (("batch", _own_batch), ("abatch", _own_abatch)):
            if not getattr(type(step), name).__module__.startswith("langchain_core."):
                hook_class(type(step), name, wrapper)
        # A binding, a retry or fallbacks hand the batch on to what they wrap.
        held = getattr(step, "__dict__", {})
        inner = (held.get("bound"), held.get("runnable"), *(held.get("fallbacks") or ()))
        _hook_steps([each for each in inner if hasattr(type(each), "abatch")])


def _own_batch(wrapped: Callable[..., Any], step: Any, args: Any, kwargs: Any) -> Any:
    """A step's own `batch` may copy, send or unpack its configs, so it gets them as they were given."""
    call = Invocation(step, args, kwargs)
    configs = call.argument(1, "config")
    if isinstance(configs, list) and any(map(_run_in, configs)):
        args, kwargs = _with_config(call, list(map(_without_run, configs)))
    return wrapped(*args, **kwargs)


async def _own_abatch(wrapped: Callable[..., Any], step: Any, args: Any, kwargs: Any) -> Any:
    return await _own_batch(wrapped, step, args, kwargs)


def _invoke(wrapped: Callable[..., Any], step: Any, args: Any, kwargs: Any) -> Any:
    with _inside_its_run(call := Invocation(step, args, kwargs)):
        return wrapped(*call.args, **call.kwargs)


async def _ainvoke(wrapped: Callable[..., Any], step: Any, args: Any, kwargs: Any) -> Any:
    with _inside_its_run(call := Invocation(step, args, kwargs)):
        return await wrapped(*call.args, **call.kwargs)


def _inside_its_run(call: Invocation) -> AbstractContextManager[None]:
    config = call.argument(1, "config")
    if (run := _run_in(config)) is None:
        return nullcontext()
    call.args, call.kwargs = _with_config(call, _without_run(config))
    return run.active()


def _run_in(config: object) -> RunScope | None:
    run: RunScope | None = dig(config, f"configurable.{_RUN}")
    return run


def _without_run(config: Any) -> object:
    if _run_in(config) is None:
        return config
    own = {key: value for key, value in config["configurable"].items() if key != _RUN}
    return {**config, "configurable": own}
