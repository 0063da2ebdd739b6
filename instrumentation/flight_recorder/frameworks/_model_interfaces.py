"""What each framework hands to its model. A model in this process, or behind gRPC, shows nothing over HTTP.

Each request is put in a provider's form, so that the reader of HTTP requests reads these too.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from flight_recorder._context.scope import scope_at_work
from flight_recorder._patches import Wrapper
from flight_recorder.frameworks._adapter_api import record_gap
from flight_recorder.frameworks._hooks import Hook, hook_class
from flight_recorder.frameworks._wrappers import Invocation, dig, noting
from flight_recorder_client.context.accounting import announce, note_unaccounted
from flight_recorder_proto.model_apis.fields import Json
from flight_recorder_proto.model_apis.messages import Message
from flight_recorder_proto.model_apis.requests import parse_request

Requests = Callable[[Invocation], Iterable[Json]]

_LANGCHAIN_ROLES = {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user"}
_SMOLAGENTS_ROLES = {"tool-call": "assistant", "tool-response": "tool"}
_PYDANTIC_ROLES = {"system-prompt": "system", "user-prompt": "user"}


def _asking(requests: Requests) -> Wrapper:
    def note(call: Invocation) -> None:
        scope = scope_at_work()
        if scope is None or scope.run.is_over:
            return
        try:
            for body in requests(call):
                if request := parse_request(msgspec.to_builtins(body, str_keys=True, enc_hook=_plain)):
                    held = [Message("user", held="previous_response_id")] * bool(request.previous_reply)
                    announce(scope.run, [*request.tools, *request.messages, *held])
        except Exception as error:
            note_unaccounted(scope.run, error)

    return noting(before=note)


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(type(value), "__pydantic_fields_set__"):
        return {name: field for name, field in vars(value).items() if field is not None}
    return type(value).__name__


def _hooking(models: Callable[[Invocation], Iterable[type]], **wrappers: Wrapper) -> Callable[..., None]:
    """Every model class defines these methods anew, so each is hooked as it comes into use."""

    def hook(call: Invocation) -> None:
        for model in models(call):
            for method, wrapper in wrappers.items():
                if hasattr(model, method):
                    hook_class(model, method, wrapper)

    return hook


def _returned_model(call: Invocation) -> list[type]:
    return [type(call.result)]


def _definitions(tools: Iterable[Any] | None) -> list[object]:
    """The definitions in tool objects, without the code and the clients that those also hold."""
    return [
        tool
        if isinstance(tool, Mapping)
        else {
            "name": dig(tool, "name", "tool_name"),
            "description": dig(tool, "description", "tool_description"),
            "parameters": dig(tool, "params_json_schema", "parameters_json_schema", "inputs"),
        }
        for tool in tools or ()
    ]


def _langchain(call: Invocation) -> Iterator[Json]:
    tools = _definitions(dig(call.kwargs, "invocation_params.tools"))
    for prompt in call.argument(1, "messages") or call.argument(1, "prompts"):
        messages = prompt if isinstance(prompt, str) else list(map(_langchain_message, prompt))
        yield {"messages": messages, "tools": tools}


def _langchain_message(message: Any) -> Json:
    return {
        "role": dig(message, "role") or _LANGCHAIN_ROLES.get(message.type, message.type),
        "content": message.content,
        "tool_calls": dig(message, "tool_calls"),
        "tool_call_id": dig(message, "tool_call_id"),
    }


def _openai_agents(call: Invocation) -> Iterator[Json]:
    yield {
        "instructions": call.argument(0, "system_instructions"),
        "input": call.argument(1, "input"),
        "tools": _definitions([*call.argument(3, "tools"), *call.argument(5, "handoffs")]),
        "previous_response_id": call.kwargs.get("previous_response_id"),
        "conversation": call.kwargs.get("conversation_id"),
        "prompt": call.kwargs.get("prompt"),
    }


def _pydantic_ai(call: Invocation) -> Iterator[Json]:
    request = call.kwargs["request_context"]
    parameters = request.model_request_parameters
    yield {
        "system": [part.content for part in parameters.instruction_parts or ()]
        or dig(request.messages[-1], "instructions"),
        "messages": [
            _pydantic_part(part, message.kind) for message in request.messages for part in message.parts
        ],
        "tools": _definitions([*parameters.function_tools, *parameters.output_tools]),
    }


def _pydantic_part(part: Any, kind: str) -> Json:
    role = "assistant" if kind == "response" else _PYDANTIC_ROLES.get(part.part_kind, "tool")
    content = dig(part, "content", "args")
    if role == "user" and not isinstance(content, str):
        content = [
            each if isinstance(each, str) else dig(each, "content") or _attachment(dig(each, "data", "url"))
            for each in content
        ]
    return {"role": role, "content": content, "tool_call_id": dig(part, "tool_call_id")}


def _attachment(data: object) -> Json:
    return {"type": "file", "data": data}


def _adk(call: Invocation) -> Iterator[Json]:
    request = call.argument(0, "llm_request")
    yield {
        "contents": request.contents,
        "system_instruction": dig(request, "config.system_instruction"),
        "tools": dig(request, "config.tools"),
    }


def _strands(call: Invocation) -> Iterator[Json]:
    yield {
        "messages": call.argument(0, "messages"),
        "tools": call.argument(1, "tool_specs"),
        "system": call.argument(2, "system_prompt"),
    }


def _crewai(call: Invocation) -> Iterator[Json]:
    yield {"messages": call.argument(0, "messages"), "tools": _definitions(call.argument(1, "tools"))}


def _crewai_models(call: Invocation) -> Iterator[type]:
    """Agents, planners, converters and guardrails each call a model of their own."""
    waiting = sys.modules["crewai.llms.base_llm"].BaseLLM.__subclasses__()
    while waiting:
        yield (model := waiting.pop())
        waiting += model.__subclasses__()


def _llama_index(messages: Iterable[Any], tools: object) -> Json:
    def content(block: Any) -> object:
        attached = dig(block, "image", "audio", "video", "data", "url", "path")
        return dig(block, "text") or (block if attached is None else _attachment(attached))

    return {
        "messages": [
            {
                "role": message.role,
                "content": [content(block) for block in message.blocks if dig(block, "text") != ""],
                "tool_call_id": message.additional_kwargs.get("tool_call_id"),
            }
            for message in messages
        ],
        "tools": _definitions(tools if isinstance(tools, list) else None),
    }


def _llama_index_event(call: Invocation) -> Iterator[Json]:
    event = call.argument(0, "event")
    if type(event).__name__ == "LLMChatStartEvent":
        yield _llama_index(event.messages, event.additional_kwargs.get("tools"))
    elif type(event).__name__ == "LLMCompletionStartEvent":
        yield {"prompt": event.prompt}


def _llama_index_models(call: Invocation) -> list[type]:
    """An application's own model need not raise events."""
    return [type(agent.llm) for agent in (dig(call.instance, "agents") or {"": call.instance}).values()]


def _smolagents(call: Invocation) -> Iterator[Json]:
    messages = []
    for message in call.argument(0, "messages"):
        role = dig(message, "role.value", "role")
        messages.append({"role": _SMOLAGENTS_ROLES.get(role, role), "content": dig(message, "content")})
    yield {"messages": messages, "tools": _definitions(call.kwargs.get("tools_to_call_from"))}


_ask_openai_agents, _ask_crewai, _ask_smolagents = map(_asking, (_openai_agents, _crewai, _smolagents))
_ask_llama_index = _asking(
    lambda call: [_llama_index(call.argument(0, "messages"), call.kwargs.get("tools"))]
)
_hook_openai_agents = _hooking(
    _returned_model, get_response=_ask_openai_agents, stream_response=_ask_openai_agents
)
_hook_adk = _hooking(
    _returned_model,
    generate_content_async=_asking(_adk),
    connect=noting(before=lambda call: record_gap("a live connection to a model")),
)
_hook_strands = _hooking(lambda call: [type(call.instance._model)], stream=_asking(_strands))
_hook_crewai = _hooking(_crewai_models, call=_ask_crewai, acall=_ask_crewai)
_hook_llama_index = _hooking(_llama_index_models, achat=_ask_llama_index, astream_chat=_ask_llama_index)
_hook_smolagents = _hooking(
    lambda call: [type(call.instance.model)], generate=_ask_smolagents, generate_stream=_ask_smolagents
)

# Keyed by the package of the adapter that each list of hooks is added to.
MODEL_HOOKS: dict[str, tuple[Hook, ...]] = {
    "langchain_core": tuple(
        Hook("langchain_core.callbacks.manager", f"{manager}.{method}", _asking(_langchain))
        for manager in ("CallbackManager", "AsyncCallbackManager")
        for method in ("on_chat_model_start", "on_llm_start")
    ),
    "agents": (Hook("agents.run_internal.turn_preparation", "get_model", noting(after=_hook_openai_agents)),),
    "pydantic_ai": tuple(
        Hook("pydantic_ai._agent_graph", name, _asking(_pydantic_ai))
        for name in ("model_request", "model_request_stream")
    ),
    "google.adk": (
        Hook("google.adk.flows.llm_flows.base_llm_flow", "BaseLlmFlow._get_llm", noting(after=_hook_adk)),
    ),
    "strands": (Hook("strands.models._model_proxy", "ModelProxy.stream", noting(before=_hook_strands)),),
    "crewai": tuple(
        Hook(module, name, noting(before=_hook_crewai))
        for module, name in (
            ("crewai.crew", "Crew.kickoff"),
            ("crewai.crew", "Crew.akickoff"),
            ("crewai.agent.core", "Agent.kickoff"),
            ("crewai.agent.core", "Agent.kickoff_async"),
            ("crewai.flow.runtime", "Flow.kickoff_async"),
        )
    ),
    "llama_index.core": (
        Hook("llama_index.core.instrumentation", "Dispatcher.event", _asking(_llama_index_event)),
        *(
            Hook(f"llama_index.core.agent.workflow.{module}", name, noting(before=_hook_llama_index))
            for module, name in (
                ("base_agent", "BaseWorkflowAgent.run"),
                ("multi_agent_workflow", "AgentWorkflow.run"),
            )
        ),
    ),
    "smolagents": (Hook("smolagents.agents", "MultiStepAgent.run", noting(before=_hook_smolagents)),),
}
