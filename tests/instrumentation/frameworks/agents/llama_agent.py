from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock, Memory, StaticMemoryBlock
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.workflow import (
    Context,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llama_index.llms.openai_like import OpenAILike
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, read_file, write_file


def build(*extra_tools, streaming=False):
    model = OpenAILike(
        model="scripted",
        api_base=MODEL_URL,
        api_key=MODEL_KEY,
        is_chat_model=True,
        is_function_calling_model=True,
        context_window=100_000,
    )
    return FunctionAgent(name=AGENT, llm=model, tools=[*TOOLS, *extra_tools], streaming=streaming)


def memory(conversation):
    return Memory.from_defaults(session_id=conversation, tokenizer_fn=str.split)


async def run_async(prompt, conversation=None):
    return str(await build().run(prompt, memory=memory(conversation)))


async def run_streaming(prompt, conversation=None):
    handler = build(streaming=True).run(prompt, memory=memory(conversation))
    async for _ in handler.stream_events():
        pass
    return str(await handler)


async def run_team(prompt):
    lead = FunctionAgent(name="lead", description="Leads.", llm=build().llm, streaming=False)
    scribe = build().model_copy(update={"description": "Writes."})
    return str(await AgentWorkflow([lead, scribe], root_agent="lead").run(prompt, memory=memory(None)))


def call_directly():
    """Its agents are async only, but a tool can be called without one."""
    return str(FunctionTool.from_defaults(write_file)("notes.md", content="CANARY-content"))


class Wiki(BaseRetriever):
    def _retrieve(self, query_bundle):
        node = TextNode(text="CANARY-document", id_="doc-1", metadata={"title": "Rollback"})
        return [NodeWithScore(node=node, score=0.5)]


async def retrieve(prompt):
    tool = RetrieverTool.from_defaults(Wiki(), name="search_wiki", description="Searches the wiki.")
    return str(await build(tool).run(prompt, memory=memory(None)))


async def remember(prompt):
    earlier = memory("CANARY-session")
    await earlier.aput(ChatMessage("CANARY-memory"))
    return str(await build().run(prompt, memory=earlier))


class Facts(BaseMemoryBlock[str]):
    async def _aget(self, messages=None, **options):
        return "CANARY-memory"

    async def _aput(self, messages):
        write_file("notes.md", str(messages))


async def use_memory_blocks(prompt):
    """The earlier turn no longer fits once the run adds its own, and moves to the blocks."""
    blocks = [Facts(name="facts"), StaticMemoryBlock(name="rules", static_content="CANARY-rules")]
    limits = {"token_limit": 100, "token_flush_size": 10, "chat_history_token_ratio": 0.5}
    remembered = Memory.from_defaults(memory_blocks=blocks, tokenizer_fn=str.split, **limits)
    await remembered.aset([ChatMessage("word " * 49), ChatMessage("fine", role="assistant")])
    return str(await build().run(prompt, memory=remembered))


async def gate(prompt, approve):
    async def save_file(ctx: Context, path: str, content: str) -> str:
        """Writes a file, if a person agrees."""
        question = InputRequiredEvent(prefix="CANARY-question")
        answer = await ctx.wait_for_event(HumanResponseEvent, waiter_event=question, waiter_id="CANARY-id")
        return write_file(path, content) if answer.response == "yes" else "refused"

    handler = build(save_file).run(prompt, memory=memory(None))
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(HumanResponseEvent(response="yes" if approve else "no"))
    return str(await handler)


async def two_turns(first, second):
    agent = build()
    context, remembered = Context(agent), memory("one")
    for prompt in (first, second):
        await agent.run(prompt, ctx=context, memory=remembered)


class Copying(Workflow):
    @step
    async def copy(self, event: StartEvent) -> StopEvent:
        text = str(await FunctionTool.from_defaults(read_file).acall("plan.md"))
        return StopEvent(str(await FunctionTool.from_defaults(write_file).acall("notes.md", text)))


async def run_workflow():
    return await Copying(timeout=None).run()
