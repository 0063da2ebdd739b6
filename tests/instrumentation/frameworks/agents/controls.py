"""What a test changes in a running worker. Only this file may import the recorder."""

import asyncio
import importlib
import os
import sys


def set_intent_timeout(seconds):
    from flight_recorder_client.config.current import use_configuration

    os.environ["FLIGHT_RECORDER_INTENT_TIMEOUT"] = str(seconds)
    use_configuration(None)


def use_settings(**changes):
    """With none, the environment's again."""
    from flight_recorder_client.config.current import load_configuration, use_configuration

    loaded = load_configuration()
    use_configuration(loaded._replace(settings=loaded.settings._replace(**changes)))


def flush_spans():
    from opentelemetry import trace

    return trace.get_tracer_provider().force_flush()


def hook_points():
    """Which loaded hook points hold our wrapper: before uninstrumenting, after it, and once restored."""
    import inspect

    from flight_recorder._instrumentor import FlightRecorderInstrumentor
    from flight_recorder.frameworks._installation import ADAPTERS, expected_hooks, installed_version

    hooks = [hook for adapter in ADAPTERS for hook in expected_hooks(adapter, installed_version(adapter))]
    loaded = [hook for hook in hooks if hook.module in sys.modules]

    def is_wrapped(hook):
        owner, _, name = hook.name.rpartition(".")
        module = sys.modules[hook.module]
        found = inspect.getattr_static(getattr(module, owner) if owner else module, name)
        while hasattr(found, "_self_wrapper") and found._self_wrapper is not hook.wrapper:
            found = found.__wrapped__
        return hasattr(found, "_self_wrapper")

    before = sum(map(is_wrapped, loaded))
    FlightRecorderInstrumentor().uninstrument()
    left = [str(hook) for hook in loaded if is_wrapped(hook)]
    FlightRecorderInstrumentor().instrument()
    return {"loaded": len(loaded), "before": before, "left": left, "again": sum(map(is_wrapped, loaded))}


def switch(on):
    from flight_recorder._instrumentor import FlightRecorderInstrumentor

    FlightRecorderInstrumentor().instrument() if on else FlightRecorderInstrumentor().uninstrument()


def switch_openinference(on):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument() if on else LangChainInstrumentor().uninstrument()


def converse_in_a_run(**request):
    import mcp_client

    import flight_recorder as fr

    return mcp_client.converse(**request, around=lambda: fr.run(on_behalf_of="usr_42"))


def ponder(path: str) -> str:
    """Only its declaration says that it changes nothing.

    Args:
        path: Which file.
    """
    with open(path) as file:
        return file.read()


def with_a_declared_tool(agent, entry, prompt):
    import toolbox

    import flight_recorder as fr

    module, lists = importlib.import_module(f"{agent}_agent"), (toolbox.TOOLS, toolbox.SYNC_TOOLS)
    for tools in lists:
        tools.append(fr.tool(effect="read")(ponder))
    try:
        result = getattr(module, entry)(prompt)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result
    finally:
        for tools in lists:
            tools.pop()
