"""LangGraph and LangChain as their tutorials use them. Each case reads plan.md and then writes notes.md."""

import uuid
from typing import Annotated

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime, create_react_agent
from langgraph.types import Command
from toolbox import MODEL_URL, read_file, write_file

PLAN = {"path": "plan.md"}
NOTES = {"path": "notes.md", "content": "CANARY-content"}
GO = {"messages": [("user", "go")]}
READ, WRITE = [("read_file", PLAN)], [("write_file", NOTES)]


class Model(GenericFakeChatModel):
    disable_streaming: bool = True

    def bind_tools(self, tools, **options):
        return self


def agent(*turns, tools=(read_file, write_file), **options):
    """Each turn is the calls that the model makes at once, or its answer."""

    def reply(number, turn):
        if isinstance(turn, str):
            return AIMessage(turn)
        calls = [{"name": name, "args": args, "id": f"{number}-{i}"} for i, (name, args) in enumerate(turn)]
        return AIMessage("", tool_calls=calls)

    model = Model(messages=iter([reply(*turn) for turn in enumerate([*turns, "done"])]))
    return create_react_agent(model, tools, **options)


def said(state):
    return [message.content for message in state["messages"]]


def parallel_calls():
    return said(agent(READ * 4, WRITE).invoke(GO))


async def parallel_async_calls():
    return said(await agent(READ * 4, WRITE).ainvoke(GO))


def swallowed_errors():
    return said(
        agent(READ, WRITE, tools=ToolNode([read_file, write_file], handle_tool_errors=True)).invoke(GO)
    )


def invalid_arguments():
    return said(agent([("write_file", {"path": "other.md"})], READ, WRITE).invoke(GO))


def streamed_messages():
    return [message.content for message, _ in agent(READ, WRITE).stream(GO, stream_mode="messages")]


def checkpointer():
    config = {"configurable": {"thread_id": uuid.uuid4()}}
    return said(agent(READ, WRITE, checkpointer=InMemorySaver()).invoke(GO, config))


def subgraphs():
    graph = StateGraph(MessagesState)
    graph.add_sequence([("reader", agent(READ, name="reader")), ("writer", agent(WRITE, name="writer"))])
    return said(graph.add_edge(START, "reader").compile(InMemorySaver()).invoke(GO, {"thread_id": "one"}))


def injected_arguments():
    @tool("read_file")
    def read(path: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Reads a file."""
        return f"{len(state['messages'])} {runtime.tool_call_id} {read_file(path)}"

    @tool("write_file")
    def write(path: str, content: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Writes a file."""
        return Command(update={"messages": [ToolMessage(write_file(path, content), tool_call_id=call_id)]})

    return said(agent(READ, WRITE, tools=[read, write]).invoke(GO))


async def tool_class():
    class Write(BaseTool):
        name: str = "write_file"
        description: str = "Writes a file."

        def _run(self, path: str, content: str, config: RunnableConfig, run_manager=None) -> str:
            return f"{write_file(path, content)} {config['metadata']['langgraph_node']} {bool(run_manager)}"

    return said(await agent(READ, WRITE, tools=[read_file, Write()]).ainvoke(GO))


def functional_api():
    @task
    def use(function, arguments):
        return tool(function).invoke(arguments)

    @entrypoint()
    def workflow(_):
        return [use(read_file, PLAN).result(), use(write_file, NOTES).result()]

    return workflow.invoke("go")


def _chain():
    return tool(read_file) | RunnableLambda(lambda text: NOTES) | tool(write_file)


def chain():
    return _chain().invoke(PLAN)


def streamed_chain():
    return list(_chain().stream(PLAN))


async def async_chain():
    return await _chain().ainvoke(PLAN)


async def async_streamed_chain():
    return [chunk async for chunk in _chain().astream(PLAN)]


def static_interrupt():
    graph = agent(READ, WRITE, checkpointer=InMemorySaver(), interrupt_before=["tools"])
    config = {"configurable": {"thread_id": "one"}}
    graph.invoke(GO, config)
    graph.invoke(None, config)
    return said(graph.invoke(None, config))


async def batch():
    return said((await agent(READ, WRITE).abatch([GO]))[0])


async def ask_with_each_client(prompt):
    import aiohttp
    import httpx
    import requests

    url, body = (
        f"{MODEL_URL}/chat/completions",
        {"model": "m", "messages": [{"role": "user", "content": prompt}]},
    )

    async def get_opinions() -> str:
        """Asks a model, and fetches a page."""
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            statuses = [response.status, requests.post(url, json=body).status_code]
        return str([*statuses, httpx.post(url, json=body).status_code, httpx.get(f"{MODEL_URL}/page").text])

    return said(await agent([("get_opinions", {})], tools=[get_opinions]).ainvoke(GO))[2]
