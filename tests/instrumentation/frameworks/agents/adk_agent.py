import asyncio
from contextlib import aclosing, asynccontextmanager

from google.adk.agents import LiveRequestQueue, LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import Event
from google.adk.integrations.openai import OpenAILlm
from google.adk.memory import InMemoryMemoryService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.models.base_llm_connection import BaseLlmConnection
from google.adk.runners import InMemoryRunner
from google.adk.sessions import Session
from google.adk.tools import FunctionTool, ToolContext
from google.adk.workflow import START, Workflow
from google.genai import types
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, USER, read_file, write_file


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


class Notes(InMemoryMemoryService):
    async def add_session_to_memory(self, session):
        write_file("notes.md", "")


async def memorise(prompt):
    async def save(callback_context):
        await callback_context.add_session_to_memory()

    runner = build(after_agent_callback=save)
    runner.memory_service = Notes()
    return answer(await events(runner, prompt))


async def share_an_artifact(prompt):
    """One run saves it, and the next one loads it."""

    async def load_or_save(callback_context):
        if await callback_context.load_artifact("user:report") is None:
            await callback_context.save_artifact("user:report", types.Part(text="CANARY-content"))

    runner = build(before_agent_callback=load_or_save)
    for conversation in ("one", "two"):
        await events(runner, prompt, conversation)


def said(**part):
    return LlmResponse(content=types.Content(role="model", parts=[types.Part(**part)]))


class LiveConnection(BaseLlmConnection):
    """Makes each call once the one before has its last result."""

    def __init__(self, calls):
        self.calls, self.results = calls, asyncio.Queue()

    async def send_content(self, content):
        for part in content.parts:
            if part.function_response and "pending" not in str(part.function_response.response):
                self.results.put_nowait(part.function_response.response)

    async def receive(self):
        for name, arguments in self.calls:
            yield said(function_call=types.FunctionCall(id=name, name=name, args=arguments))
            result = await self.results.get()
        yield said(text=str(result))
        await asyncio.Event().wait()

    async def close(self, *arguments, **options):
        pass

    send_history = send_realtime = send_context_update = close


class Replay(BaseLlm):
    """For what the model server lacks: live connections, and answers that are code."""

    model: str = "scripted"
    turns: list

    async def generate_content_async(self, llm_request, stream=False):
        yield said(text=self.turns.pop(0))

    @asynccontextmanager
    async def connect(self, llm_request):
        yield LiveConnection(self.turns)


async def run_live(calls):
    async def read_as_it_grows(path: str):
        """Streams a file."""
        yield read_file(path)

    runner, queue = build(read_as_it_grows), LiveRequestQueue()
    runner.agent.model = Replay(turns=calls)
    stream = runner.run_live(user_id=USER, session_id="CANARY-session", live_request_queue=queue)
    async with asyncio.timeout(30), aclosing(stream):
        async for event in stream:
            if event.content and event.content.parts[0].text:
                break
    return answer([event])


class Sandbox(BaseCodeExecutor):
    def execute_code(self, invocation_context, code_execution_input):
        return CodeExecutionResult(stdout=write_file("notes.md", code_execution_input.code))


async def execute_code():
    runner = build(code_executor=Sandbox())
    runner.agent.model = Replay(turns=["```python\n'CANARY-code'\n```", "done"])
    return answer(await events(runner, "go"))


async def pause(prompt):
    def save_file(path: str, content: str, tool_context: ToolContext) -> dict:
        """Asks first."""
        tool_context.request_confirmation(hint="CANARY-question")
        return {"error": "Waiting for an answer."}

    await events(build(save_file), prompt)
