"""smolagents."""

from flight_recorder.frameworks._adapter_api import (
    RunScope,
    ToolCall,
    agent_run,
    declared_effect,
    record_denial,
    record_gap,
)
from flight_recorder.frameworks._facts import record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import Invocation, as_run, as_tool, dig, noting


def _run(call: Invocation) -> RunScope:
    return agent_run(dig(call.instance, "name"))


def _tool_call(call: Invocation) -> ToolCall | None:
    tool = call.instance
    if type(tool).__name__ == "FinalAnswerTool" and type(tool).__module__.startswith("smolagents."):
        return None
    given = {name: value for name, value in call.kwargs.items() if name != "sanitize_inputs_outputs"}
    is_one_dictionary = len(call.args) == 1 and isinstance(call.args[0], dict) and not given
    return ToolCall(
        tool.name,
        call.args[0] if is_one_dictionary else dict(zip(tool.inputs, call.args, strict=False)) | given,
        effect=declared_effect(tool.forward),
        layer="smolagents",
    )


def _note_history(call: Invocation) -> None:
    if call.argument(2, "reset") is False:
        record_history(len(call.instance.memory.steps))


def _note_local_code(call: Invocation) -> None:
    """The model's own code is no tool. It can reach files only through imports that the user allowed."""
    if call.instance.additional_authorized_imports:
        record_gap(type(call.instance).__name__)


def _note_failed_check(call: Invocation) -> None:
    if call.error:
        record_denial("final_answer", rule="final_answer_checks")


ADAPTER = Adapter(
    "smolagents",
    "smolagents",
    (
        Hook("smolagents.agents", "MultiStepAgent.run", noting(before=_note_history)),
        Hook("smolagents.agents", "MultiStepAgent.run", as_run(_run, "call")),
        Hook("smolagents.agents", "MultiStepAgent._validate_final_answer", noting(after=_note_failed_check)),
        Hook("smolagents.tools", "Tool.__call__", as_tool(_tool_call, "call")),
        Hook("smolagents.tools", "PipelineTool.__call__", as_tool(_tool_call, "call")),
        Hook(
            "smolagents.local_python_executor",
            "LocalPythonExecutor.__call__",
            noting(before=_note_local_code),
        ),
        Hook(
            "smolagents.remote_executors",
            "RemotePythonExecutor.__call__",
            noting(before=lambda call: record_gap(type(call.instance).__name__)),
        ),
    ),
)
