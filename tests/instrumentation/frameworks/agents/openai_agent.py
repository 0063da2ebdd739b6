import asyncio
import subprocess
from pathlib import Path

import agents
from agents import Agent, Runner, function_tool
from agents.items import ModelResponse
from openai import AsyncOpenAI
from openai.types import responses
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, USER, write_file

agents.set_trace_processors([])


def build(*extra_tools, **options):
    model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=MODEL_URL, api_key=MODEL_KEY))
    return Agent(name=AGENT, model=model, tools=[*map(function_tool, TOOLS), *extra_tools], **options)


def config(conversation=None):
    return agents.RunConfig(group_id=conversation, trace_metadata={"user_id": USER})


def run_sync(prompt, conversation=None):
    asyncio.set_event_loop(asyncio.new_event_loop())
    return Runner.run_sync(build(), prompt, run_config=config(conversation)).final_output


async def run_async(prompt, conversation=None):
    session = agents.SQLiteSession(conversation) if conversation else None
    return (await Runner.run(build(), prompt, session=session, run_config=config())).final_output


async def run_streaming(prompt, conversation=None):
    result = Runner.run_streamed(build(), prompt, run_config=config(conversation))
    async for _ in result.stream_events():
        pass
    return result.final_output


async def remember(prompt):
    session = agents.SQLiteSession("CANARY-session")
    await session.add_items([{"role": "user", "content": "CANARY-memory"}])
    return (await Runner.run(build(), prompt, session=session)).final_output


async def gate(prompt, approve):
    agent = build(function_tool(write_file, name_override="save_file", needs_approval=True))
    paused = await Runner.run(agent, prompt)
    state = paused.to_state()
    (state.approve if approve else state.reject)(paused.interruptions[0])
    return (await Runner.run(agent, state)).final_output


async def deny(prompt):
    @agents.tool_input_guardrail
    def no_writes(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("CANARY-reason")

    tool = function_tool(write_file, name_override="save_file", tool_input_guardrails=[no_writes])
    return (await Runner.run(build(tool), prompt)).final_output


async def trip_wire(prompt):
    @agents.output_guardrail
    def no_answers(context, agent, output):
        return agents.GuardrailFunctionOutput("CANARY-reason", tripwire_triggered=True)

    await Runner.run(build(output_guardrails=[no_answers]), prompt)


async def refuse_input(prompt):
    @agents.input_guardrail
    def no_questions(context, agent, given):
        return agents.GuardrailFunctionOutput("CANARY-reason", tripwire_triggered=True)

    await Runner.run(build(input_guardrails=[no_questions]), prompt)


async def use_mcp(prompt, command, environment):
    from agents.mcp import MCPServerStdio

    parameters = {"command": command[0], "args": command[1:], "env": environment}
    async with MCPServerStdio(parameters, client_session_timeout_seconds=120) as server:
        return (await Runner.run(build().clone(tools=[], mcp_servers=[server]), prompt)).final_output


class Replay(agents.Model):
    """Shell, patch and custom tools exist only in the Responses API, which the model server lacks."""

    def __init__(self, *calls):
        text = responses.ResponseOutputText(type="output_text", text="done", annotations=[])
        done = {"id": "m", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
        self.outputs = [*calls, responses.ResponseOutputMessage(**done)]

    async def get_response(self, *args, **kwargs):
        action = {"type": "search", "query": "CANARY-query"}
        hosted = responses.ResponseFunctionWebSearch(
            type="web_search_call", id=f"w{len(self.outputs)}", status="completed", action=action
        )
        return ModelResponse([hosted, self.outputs.pop(0)], agents.Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


class Editor:
    def create_file(self, operation):
        Path(operation.path).write_text(operation.diff)


async def use_native_tools():
    def shell(request):
        return subprocess.check_output(request.data.action.commands[0], shell=True, text=True)

    model = Replay(
        responses.ResponseFunctionShellToolCall(
            type="shell_call",
            id="1",
            call_id="call_1",
            status="completed",
            action={"commands": ["cat plan.md; touch by-shell"]},
        ),
        responses.ResponseApplyPatchToolCall(
            type="apply_patch_call",
            id="2",
            call_id="call_2",
            status="completed",
            operation={"type": "create_file", "path": "by-patch", "diff": "CANARY-diff"},
        ),
        responses.ResponseCustomToolCall(
            type="custom_tool_call", call_id="call_3", name="stamp", input="CANARY-input"
        ),
    )
    tools = [
        agents.ShellTool(executor=shell),
        agents.ApplyPatchTool(editor=Editor()),
        agents.CustomTool("stamp", "Stamps.", lambda context, text: write_file("by-custom", text)),
    ]
    return (await Runner.run(Agent(name=AGENT, model=model, tools=tools), "go")).final_output


async def use_local_shell():
    action = {"type": "exec", "command": ["sh", "-c", "cat plan.md; touch notes.md"], "env": {}}
    call = responses.response_output_item.LocalShellCall(
        type="local_shell_call", id="1", call_id="call_1", status="completed", action=action
    )
    tool = agents.LocalShellTool(
        lambda request: subprocess.check_output(request.data.action.command, text=True)
    )
    return (await Runner.run(Agent(name=AGENT, model=Replay(call), tools=[tool]), "go")).final_output


class Screen(agents.Computer):
    def type(self, text):
        write_file("notes.md", text)

    def screenshot(self):
        return "CANARY-screen"

    click = double_click = drag = keypress = move = scroll = wait = None


async def use_computer():
    call = responses.ResponseComputerToolCall(
        type="computer_call",
        id="1",
        call_id="call_1",
        status="completed",
        pending_safety_checks=[],
        action={"type": "type", "text": "CANARY-content"},
    )
    agent = Agent(name=AGENT, model=Replay(call), tools=[agents.ComputerTool(Screen())])
    return (await Runner.run(agent, "go")).final_output


async def continue_at_the_provider(**options):
    return (await Runner.run(Agent(name=AGENT, model=Replay()), "go", **options)).final_output


async def two_turns(first, second):
    earlier = (await Runner.run(build(), first)).to_input_list()
    await Runner.run(build(), [*earlier, {"role": "user", "content": second}])


async def gate_inline(approve):
    call = responses.ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="save_file", input="x")
    tool = agents.CustomTool(
        "save_file",
        "Saves.",
        lambda context, text: write_file("notes.md", text),
        needs_approval=True,
        on_approval=lambda context, item: {"approve": approve},
    )
    return (await Runner.run(Agent(name=AGENT, model=Replay(call), tools=[tool]), "go")).final_output
