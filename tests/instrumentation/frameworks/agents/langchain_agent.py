from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from toolbox import AGENT, MODEL_KEY, MODEL_URL, SYNC_TOOLS, USER, read_file, read_slowly, write_file


def chat_model():
    return ChatOpenAI(model="scripted", base_url=MODEL_URL, api_key=MODEL_KEY, use_responses_api=False)


def build(*extra_tools, **options):
    either_way = StructuredTool.from_function(read_file, read_slowly, name="read_slowly")
    return create_agent(chat_model(), [*SYNC_TOOLS, either_way, *extra_tools], name=AGENT, **options)


def request(prompt, conversation=None):
    config = {"configurable": {"thread_id": conversation}, "metadata": {"user_id": USER}}
    return {"messages": [("user", prompt)]}, config


def run_sync(prompt, conversation=None):
    return build().invoke(*request(prompt, conversation))["messages"][-1].content


async def run_async(prompt, conversation=None):
    return (await build().ainvoke(*request(prompt, conversation)))["messages"][-1].content


async def run_streaming(prompt, conversation=None):
    events = [event async for event in build().astream_events(*request(prompt, conversation), version="v2")]
    return events[-1]["data"]["output"]["messages"][-1].content


def gate(prompt, approve):
    agent = build(
        StructuredTool.from_function(write_file, name="save_file"),
        middleware=[HumanInTheLoopMiddleware({"save_file": True})],
        checkpointer=InMemorySaver(),
    )
    start, config = request(prompt, "gated")
    agent.invoke(start, config)
    decision = {"type": "approve"} if approve else {"type": "reject", "message": "CANARY-reason"}
    return agent.invoke(Command(resume={"decisions": [decision]}), config)["messages"][-1].content


def search_the_web(prompt):
    return build({"type": "web_search"}).invoke(*request(prompt))["messages"][-1].content


async def summarise_in_a_tool(prompt, inner_prompt):
    async def summarise(path: str) -> str:
        """Reads a file, and asks a model."""
        return read_file(path) + (await chat_model().ainvoke(inner_prompt)).content

    return (await build(summarise).ainvoke(*request(prompt)))["messages"][-1].content
