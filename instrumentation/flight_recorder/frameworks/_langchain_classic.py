"""`AgentExecutor` and the other chains of langchain-classic. Their tools are LangChain's."""

from typing import Any

from flight_recorder.frameworks._adapter_api import RunScope
from flight_recorder.frameworks._facts import is_top_level, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._langchain import configured_run, is_outermost
from flight_recorder.frameworks._wrappers import Invocation, as_run, dig, noting


def _run(chain: Any, config: object) -> RunScope:
    return configured_run(dig(config, "run_name") or chain.name, [config, {"metadata": chain.metadata}])


def _invoked(call: Invocation) -> RunScope | None:
    config = call.argument(1, "config")
    is_agent = any(kind.__name__ == "AgentExecutor" for kind in type(call.instance).__mro__)
    return _run(call.instance, config) if is_agent or is_outermost(config) else None


def _iterated(call: Invocation) -> RunScope | None:
    """For `AgentExecutor.iter`. A `stream` has opened its run by now."""
    steps = call.instance
    config = {"run_name": steps.run_name, "metadata": steps.metadata}
    return _run(steps.agent_executor, config) if is_top_level() else None


def _note_memory(chain: Any, inputs: Any, began: int) -> None:
    loaded = [inputs.get(name) for name in chain.memory.memory_variables] if chain.memory and inputs else []
    record_history(sum(len(value) if isinstance(value, list) else bool(value) for value in loaded), began)


_loaded = noting(after=lambda call: _note_memory(call.instance, call.result, call.began))
# An iterator loads the memory when it is made, before its run.
_loaded_earlier = noting(
    before=lambda call: _note_memory(call.instance.agent_executor, call.instance.inputs, call.began)
)

_CHAINS, _AGENTS = "langchain_classic.chains.base", "langchain_classic.agents.agent"
_ITERATORS = "langchain_classic.agents.agent_iterator"

ADAPTER = Adapter(
    "langchain-classic",
    "langchain_classic",
    (
        Hook(_CHAINS, "Chain.invoke", as_run(_invoked, "call")),
        Hook(_CHAINS, "Chain.ainvoke", as_run(_invoked, "call_async")),
        Hook(_CHAINS, "Chain.prep_inputs", _loaded),
        Hook(_CHAINS, "Chain.aprep_inputs", _loaded),
        Hook(_AGENTS, "AgentExecutor.stream", as_run(_invoked, "iterate")),
        Hook(_AGENTS, "AgentExecutor.astream", as_run(_invoked, "iterate_async")),
        Hook(_ITERATORS, "AgentExecutorIterator.__iter__", _loaded_earlier),
        Hook(_ITERATORS, "AgentExecutorIterator.__iter__", as_run(_iterated, "iterate")),
        Hook(_ITERATORS, "AgentExecutorIterator.__aiter__", _loaded_earlier),
        Hook(_ITERATORS, "AgentExecutorIterator.__aiter__", as_run(_iterated, "iterate_async")),
    ),
)
