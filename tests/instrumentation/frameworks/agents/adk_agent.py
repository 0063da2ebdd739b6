from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.events import Event
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.adk.sessions import Session
from google.adk.tools import FunctionTool, ToolContext
from google.adk.workflow import START, Workflow
from google.genai import types
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, USER, write_file


def build(*extra_tools, **options):
    model = OpenAILlm(model="scripted", base_url=MODEL_URL, api_key=MODEL_KEY)
    runner = InMemoryRunner(LlmAgent(name=AGENT, model=model, tools=[*TOOLS, *extra_tools], **options))
    runner.auto_create_session = True
    return runner


def request(prompt, conversation=None):
    part = types.Part(text=prompt) if isinstance(prompt, str) else prompt
    message = types.Content(role="user", parts=[part])
    return {"user_id": USER, "session_id": conversation or "one", "new_message": message}


async def events(runner, prompt, conversation=None, **options):
    return [event async for event in runner.run_async(**request(prompt, conversation), **options)]


def answer(events):
    return events[-1].content.parts[0].text


def run_sync(prompt, conversation=None):
    return answer(list(build().run(**request(prompt, conversation))))


async def run_async(prompt, conversation=None):
    return answer(await events(build(), prompt, conversation))


async def run_streaming(prompt, conversation=None):
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    return answer(await events(build(), prompt, conversation, run_config=config))


async def remember(prompt):
    async def recall_notes(query: str, tool_context: ToolContext) -> str:
        """Recalls notes."""
        return str((await tool_context.search_memory(query)).memories)

    runner = build(recall_notes)
    said = Event(author="user", content=types.Content(parts=[types.Part(text="rollback CANARY-memory")]))
    earlier = Session(id="earlier", app_name=runner.app_name, user_id=USER, events=[said])
    await runner.memory_service.add_session_to_memory(earlier)
    return answer(await events(runner, prompt))


async def run_tool_node():
    def arguments():
        return {"path": "notes.md", "content": "CANARY-content"}

    runner = InMemoryRunner(node=Workflow(name=AGENT, edges=[(START, arguments, FunctionTool(write_file))]))
    runner.auto_create_session = True
    return (await events(runner, "go"))[-1].output


def save_file(path: str, content: str) -> str:
    """Writes a file."""
    return write_file(path, content)


async def gate(prompt, approve):
    runner = build(FunctionTool(save_file, require_confirmation=True))
    calls = [call for event in await events(runner, prompt) for call in event.get_function_calls()]
    question = calls[-1]
    reply = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": approve})
    return answer(await events(runner, types.Part(function_response=reply)))


async def two_turns(first, second):
    runner = build()
    for prompt in (first, second):
        await events(runner, prompt)


async def use_mcp(prompt, command, environment):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    server = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    toolset = McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=120))
    runner = build()
    runner.agent.tools = [toolset]
    try:
        return answer(await events(runner, prompt))
    finally:
        await toolset.close()
