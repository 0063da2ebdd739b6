from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from toolbox import AGENT, MODEL_KEY, MODEL_URL, SYNC_TOOLS, USER, read_file, read_slowly, write_file


def build(*extra_tools, **options):
    model = ChatOpenAI(model="scripted", base_url=MODEL_URL, api_key=MODEL_KEY)
    either_way = StructuredTool.from_function(read_file, read_slowly, name="read_slowly")
    return create_agent(model, [*SYNC_TOOLS, either_way, *extra_tools], name=AGENT, **options)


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
