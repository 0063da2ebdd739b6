import asyncio
import json
import sys
import urllib.request
from contextlib import suppress

from langchain_core.documents import Document
from langchain_core.messages import convert_to_messages, convert_to_openai_messages
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import StructuredTool, ToolException, create_retriever_tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.base import GetOp, PutOp, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from toolbox import AGENT, MODEL_URL, SYNC_TOOLS, USER, read_file, read_slowly, write_file


def ask_model(state):
    body = json.dumps(
        {"model": "scripted", "messages": convert_to_openai_messages(state["messages"])}
    ).encode()
    with urllib.request.urlopen(f"{MODEL_URL}/chat/completions", body) as response:
        return {"messages": convert_to_messages([json.load(response)["choices"][0]["message"]])}


def build(*extra_tools, **options):
    either_way = StructuredTool.from_function(read_file, read_slowly, name="read_slowly")
    graph = StateGraph(MessagesState)
    graph.add_node("model", ask_model)
    graph.add_node("tools", ToolNode([*SYNC_TOOLS, either_way, *extra_tools]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(name=AGENT, **options)


def request(prompt, conversation=None, user=USER):
    return {"messages": [("user", prompt)]}, {"configurable": {"thread_id": conversation, "user_id": user}}


def run_sync(prompt, conversation=None):
    return build().invoke(*request(prompt, conversation))["messages"][-1].content


async def run_async(prompt, conversation=None, user=USER):
    return (await build().ainvoke(*request(prompt, conversation, user)))["messages"][-1].content


async def run_streaming(prompt, conversation=None):
    states = [state async for state in build().astream(*request(prompt, conversation), stream_mode="values")]
    return states[-1]["messages"][-1].content


def interleave(prompts):
    """Two streams, advanced in turn by one thread."""
    streams = [build().stream(*request(prompt, user=user)) for user, prompt in prompts.items()]
    return len(list(zip(*streams, strict=True)))


async def run_at_once(prompts):
    await asyncio.gather(*(run_async(prompt, user=user) for user, prompt in prompts.items()))


async def abandon(prompt):
    stream = build().astream(*request(prompt))
    async for update in stream:
        if "tools" in update:
            break
    await stream.aclose()


class Wiki(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("CANARY-document", id="doc-1", metadata={"title": "Rollback"})]


def retrieve(prompt):
    graph = build(create_retriever_tool(Wiki(), "search_wiki", "Searches the wiki."))
    return graph.invoke(*request(prompt))["messages"][-1].content


async def retrieve_async(prompt):
    graph = build(create_retriever_tool(Wiki(), "search_wiki", "Searches the wiki."))
    return (await graph.ainvoke(*request(prompt)))["messages"][-1].content


def two_turns(first, second, kept_by="checkpointer"):
    if kept_by == "application":
        earlier = build().invoke(*request(first))["messages"]
        build().invoke({"messages": [*earlier, ("user", second)]})
        return
    graph = build(checkpointer=InMemorySaver())
    for prompt in (first, second):
        graph.invoke(*request(prompt, "one"))


def remember(prompt):
    store = InMemoryStore()
    store.put(("notes",), "note-1", {"text": "CANARY-memory"})

    def recall_notes(query: str) -> str:
        """Recalls notes."""
        return str([item.value for item in get_store().search(("notes",), query=query)])

    return build(recall_notes, store=store).invoke(*request(prompt))["messages"][-1].content


def change_many_memories(prompt):
    def delete_memory(key: str) -> str:
        """Saves three, and forgets one of them."""
        saved = [PutOp(("all",), str(number), {"a": 1}) for number in range(3)]
        get_store().batch([*saved, PutOp(("all",), key, None)])
        return "done"

    build(delete_memory, store=InMemoryStore()).invoke(*request(prompt))


def share_a_memory():
    """One run saves a memory, and the next one reads it."""

    def node(state):
        if get_store().get(("shared",), "fact") is None:
            get_store().put(("shared",), "fact", {"text": "CANARY-memory"})

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(store=InMemoryStore())
    for _ in range(2):
        graph.invoke({"messages": []})


async def share_a_batched_memory():
    """The async PostgreSQL and SQLite stores are built like this."""
    inner = InMemoryStore()

    class Batched(AsyncBatchedBaseStore):
        async def abatch(self, operations):
            return await inner.abatch(operations)

    def node(state):
        if get_store().get(("shared",), "fact") is None:
            get_store().put(("shared",), "fact", {"text": "CANARY-memory"})

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(store=Batched())
    for _ in range(2):
        await graph.ainvoke({"messages": []})


async def use_store_batch(style):
    """It reads one memory, finds another, and saves a third."""
    store = InMemoryStore()
    for key in ("known", "found"):
        store.put((key,), "fact", {"text": "CANARY-memory"})
    operations = iter([GetOp(("known",), "fact"), SearchOp(("found",)), PutOp(("new",), "fact", {"a": 1})])

    async def node(state):
        store.batch(operations) if style == "sync" else await store.abatch(ops=operations)

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(store=store)
    with suppress(Exception):
        await graph.ainvoke({"messages": []})
    if store.list_namespaces(prefix=("new",)):
        write_file("notes.md", "")


def gate(prompt, approve):
    @tool("save_file")
    def ask_then_write(path: str, content: str) -> str:
        """Writes a file, if a person agrees."""
        return write_file(path, content) if interrupt("CANARY-question") else "refused"

    graph = build(ask_then_write, checkpointer=InMemorySaver())
    start, config = request(prompt, "gated")
    [pause] = graph.invoke(start, config)["__interrupt__"]
    return graph.invoke(Command(resume={pause.id: approve}), config)["messages"][-1].content


def handled_failure(prompt):
    def read_report(path: str) -> str:
        """Fails, and LangChain hands the failure to the model."""
        raise ToolException("CANARY-error")

    graph = build(StructuredTool.from_function(read_report, handle_tool_error=True))
    return graph.invoke(*request(prompt))["messages"][-1].content


def delegate(prompt, inner_prompt):
    def ask_researcher() -> str:
        """Runs another agent."""
        return run_sync(inner_prompt)

    return build(ask_researcher).invoke(*request(prompt))["messages"][-1].content


if __name__ == "__main__":
    print(run_sync(sys.argv[1]))
