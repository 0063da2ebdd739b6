"""The OpenAI Agents SDK."""

from functools import partial
from typing import Any

from flight_recorder.frameworks._adapter_api import (
    RunScope,
    ToolCall,
    agent_run,
    current_tool_call,
    declared_effect,
    record_denial,
    record_gap,
    record_gate_decision,
    record_gate_request,
)
from flight_recorder.frameworks._facts import effect_of, record_history
from flight_recorder.frameworks._hooks import Adapter, Hook
from flight_recorder.frameworks._wrappers import (
    Invocation,
    as_background_run,
    as_run,
    as_tool,
    dig,
    noting,
    text_of,
)
from flight_recorder_proto.vocabulary.pauses import AWAITING_APPROVAL

# Each action that is not a function tool, and where its call keeps the tool.
_ACTIONS = {
    "ShellAction": "shell_tool",
    "LocalShellAction": "local_shell_tool",
    "ApplyPatchAction": "apply_patch_tool",
    "CustomToolAction": "custom_tool",
    "ComputerAction": "computer_tool",
}
_HOSTED = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "shell_call_output")


def _run(call: Invocation) -> RunScope:
    return agent_run(
        dig(call.argument(0, "starting_agent"), "name"),
        conversation_id=dig(call.kwargs, "conversation_id", "session.session_id", "run_config.group_id"),
        user_id=dig(call.kwargs, "run_config.trace_metadata.user_id", "context.user_id"),
    )


def _function_call(call: Invocation) -> ToolCall:
    tool = call.kwargs["function_tool"]
    return ToolCall(
        tool.name,
        call.kwargs["arguments"],
        call_id=dig(call.kwargs, "context.tool_call_id"),
        effect=declared_effect(dig(tool, "__wrapped__")),
        annotations=dig(tool, "mcp_annotations"),
        failed=lambda result: result.is_sdk_generated_error,
        unwrap=lambda result: text_of(result.output),
        layer="openai-agents",
    )


def _action(tool_field: str, call: Invocation) -> ToolCall:
    request = dig(call.kwargs, "call", "action")
    name, raw = getattr(request, tool_field).name, request.tool_call
    call_id, commands = dig(raw, "call_id"), dig(raw, "action.commands")
    arguments = {
        "command": "\n".join(commands) if commands else dig(raw, "action.command"),
        "path": dig(raw, "operation.path"),
        "input": dig(raw, "input"),
    }

    def failed(item: Any) -> str | bool:
        if item.type == "tool_approval_item":
            return AWAITING_APPROVAL
        return call.kwargs["context_wrapper"].is_tool_approved(name, call_id) is False and "rejected"

    if is_computer := tool_field == "computer_tool":
        record_gap(name)  # What a computer tool saw on the screen cannot be known.
    given = {key: value for key, value in arguments.items() if value is not None}
    return ToolCall(
        name,
        given,
        call_id=call_id,
        external=is_computer,
        failed=failed,
        unwrap=lambda item: dig(item, "output"),
    )


def _handed_to_model(position: int, name: str, call: Invocation) -> None:
    """The SDK turns a tool's exception into text, so the call itself seems to succeed."""
    if tool_call := current_tool_call():
        tool_call.mark_failed(type(call.argument(position, name)).__qualname__)


def _note_hosted_tools(call: Invocation) -> None:
    for item in call.kwargs["response"].output:
        if (kind := dig(item, "type")) in _HOSTED:
            record_gap(kind)


def _note_requests(call: Invocation) -> None:
    for item in dig(call.result, "interruptions") or ():
        record_gate_request(item.name, gate=item.call_id, call_id=item.call_id)


def _note_what_it_resumes(call: Invocation) -> None:
    given = call.argument(1, "input")
    if hasattr(given, "get_interruptions"):
        record_history(1)
        # Decisions are made between two runs, perhaps elsewhere, and belong to the run that acts on them.
        for item in given.get_interruptions():
            status = given._context.get_approval_status(item.name, item.call_id, existing_pending=item)
            _note_decision(item, status)
    elif dig(call.kwargs, "previous_response_id", "conversation_id"):  # The provider keeps the history.
        record_history(1)
    elif isinstance(given, list):  # as from `to_input_list`
        record_history(sum(str(dig(item, "type")).endswith("_call_output") for item in given))


def _note_inline_approval(call: Invocation) -> None:
    if call.result and call.kwargs.get("on_approval") and call.result[0] is not None:
        approved, item = call.result
        record_gate_request(item.name, gate=item.call_id, call_id=item.call_id)
        _note_decision(item, approved)


def _note_decision(item: Any, approved: bool | None) -> None:
    if approved is not None:
        record_gate_decision(item.call_id, effect=effect_of(approved), action=item.name, call_id=item.call_id)


def _note_tripwire(action: str, call: Invocation) -> None:
    if dig(call.result, "output.tripwire_triggered"):
        record_denial(action, rule=call.instance.get_name())


def _note_tool_guardrail(call: Invocation) -> None:
    if dig(call.result, "behavior.type") in ("reject_content", "raise_exception"):
        context = call.argument(0, "data").context
        record_denial(context.tool_name, rule=call.instance.get_name(), call_id=context.tool_call_id)


def _note_history(call: Invocation) -> None:
    if call.result and call.kwargs.get("limit") != 1:  # That is the SDK checking its own last write.
        record_history(len(call.result), call.began)


_EXECUTION = "agents.run_internal.tool_execution"

ADAPTER = Adapter(
    "openai-agents",
    "agents",
    (
        Hook("agents.run", "AgentRunner.run", noting(before=_note_what_it_resumes, after=_note_requests)),
        Hook("agents.run", "AgentRunner.run", as_run(_run, "call_async")),
        Hook("agents.run", "AgentRunner.run_streamed", noting(before=_note_what_it_resumes)),
        Hook(
            "agents.run",
            "AgentRunner.run_streamed",
            as_background_run(_run, lambda result: result.run_loop_task, _note_requests),
        ),
        Hook("agents.tool", "_invoke_function_tool_with_metadata", as_tool(_function_call, "call_async")),
        *(
            Hook(
                "agents.run_internal.tool_actions",
                f"{name}.execute",
                as_tool(partial(_action, tool), "call_async"),
            )
            for name, tool in _ACTIONS.items()
        ),
        Hook(
            "agents.tool",
            "maybe_invoke_function_tool_failure_error_function",
            noting(before=partial(_handed_to_model, 2, "error")),
        ),
        Hook(_EXECUTION, "log_tool_action_error", noting(before=partial(_handed_to_model, 1, "exc"))),
        Hook(_EXECUTION, "resolve_approval_status", noting(after=_note_inline_approval)),
        Hook(
            "agents.run_internal.turn_resolution", "process_model_response", noting(before=_note_hosted_tools)
        ),
        Hook("agents.run_internal.session_persistence", "_session_get_items", noting(after=_note_history)),
        Hook("agents.guardrail", "InputGuardrail.run", noting(after=partial(_note_tripwire, "input"))),
        Hook("agents.guardrail", "OutputGuardrail.run", noting(after=partial(_note_tripwire, "output"))),
        Hook("agents.tool_guardrails", "ToolInputGuardrail.run", noting(after=_note_tool_guardrail)),
        Hook("agents.tool_guardrails", "ToolOutputGuardrail.run", noting(after=_note_tool_guardrail)),
    ),
)
