"""langchain-classic's AgentExecutor."""

from langchain_agent import chat_model
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import StructuredTool, tool
from toolbox import AGENT, SYNC_TOOLS, USER, read_file, read_slowly

PROMPT = ChatPromptTemplate(
    [("placeholder", "{history}"), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
)


def build(**options):
    tools = [*map(tool, SYNC_TOOLS), StructuredTool.from_function(read_file, read_slowly, name="read_slowly")]
    agent = create_tool_calling_agent(chat_model(), tools, PROMPT)
    return AgentExecutor(name=AGENT, agent=agent, tools=tools, **options)


def config(conversation=None, user=USER):
    return {"configurable": {"session_id": conversation}, "metadata": {"user_id": user}}


def run_sync(prompt, conversation=None):
    return build().invoke({"input": prompt}, config(conversation))["output"]


async def run_async(prompt, conversation=None):
    return (await build().ainvoke({"input": prompt}, config(conversation)))["output"]


def run_streaming(prompt, conversation=None):
    return list(build().stream({"input": prompt}, config(conversation)))[-1]["output"]


async def run_events(prompt, conversation=None):
    events = [event async for event in build().astream_events({"input": prompt}, config(conversation))]
    return [event for event in events if event["event"] == "on_chain_end"][-1]["data"]["output"]["output"]


async def run_batch(prompts, style):
    request = [{"input": prompt} for prompt in prompts.values()], [config(user, user) for user in prompts]
    answers = build().batch(*request) if style == "sync" else await build().abatch(*request)
    return [answer["output"] for answer in answers]


def two_turns(first, second, kept_by):
    if kept_by == "wrapper":
        history = InMemoryChatMessageHistory()
        keys = {"input_messages_key": "input", "history_messages_key": "history"}
        agent = RunnableWithMessageHistory(build(), lambda session_id: history, **keys)
    else:
        agent = build(memory=ConversationBufferMemory(return_messages=True))
    for prompt in (first, second):
        if kept_by == "iterator":
            list(agent.iter({"input": prompt}))
        else:
            agent.invoke({"input": prompt}, config("one"))
