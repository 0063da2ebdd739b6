from strands import Agent, tool
from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent, BeforeToolCallEvent
from strands.memory import ExtractionConfig, MemoryEntry, MemoryManager
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder, Swarm
from strands.session import FileSessionManager
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, USER, write_file

save_file = tool(name="save_file")(write_file)


def build(*extra_tools, conversation=None, **options):
    return Agent(
        OpenAIModel(client_args={"base_url": MODEL_URL, "api_key": MODEL_KEY}, model_id="scripted"),
        tools=[*map(tool, TOOLS), *extra_tools],
        name=AGENT,
        callback_handler=None,
        trace_attributes={"user.id": USER},
        session_manager=FileSessionManager(conversation, "sessions") if conversation else None,
        **options,
    )


def run_sync(prompt, conversation=None):
    return str(build(conversation=conversation)(prompt))


async def run_async(prompt, conversation=None):
    return str(await build(conversation=conversation).invoke_async(prompt))


async def run_streaming(prompt, conversation=None):
    events = [event async for event in build(conversation=conversation).stream_async(prompt)]
    return str(events[-1]["result"])


def run_team(prompt):
    graph = GraphBuilder()
    graph.add_edge(graph.add_node(build(), "first"), graph.add_node(build(), "second"))
    return str(graph.build()(prompt).status)


def run_swarm(prompt, second_prompt):
    lead, scribe = build(), build()
    lead.name = "lead"
    scribe.hooks.add_callback(
        BeforeInvocationEvent, lambda event: event.messages[-1].update(content=[{"text": second_prompt}])
    )
    result = Swarm([lead, scribe], trace_attributes={"user.id": USER, "session.id": "one"})(prompt)
    return [node.node_id for node in result.node_history]


class Notes:
    name = "notes"
    description = max_search_results = extraction = None
    writable = False

    async def search(self, query, options=None):
        return [MemoryEntry("CANARY-memory", metadata={"id": "note-1"})]


def remember(prompt):
    return str(build(memory_manager=MemoryManager([Notes()], injection=False))(prompt))


class WritableNotes(Notes):
    writable = True

    async def add(self, content, metadata=None):
        write_file("notes.md", content)


class ExtractedNotes(Notes):
    writable = True
    extraction = True

    async def add_messages(self, messages, context=None):
        write_file("notes.md", str(messages))


def extract_nothing(prompt):
    class Extractor:
        async def extract(self, messages, context=None):
            return []

    notes = WritableNotes()
    notes.extraction = ExtractionConfig(extractor=Extractor())
    return str(build(memory_manager=MemoryManager([notes], injection=False))(prompt))


def memorise(prompt, by):
    memory = MemoryManager([WritableNotes() if by == "hook" else ExtractedNotes()], injection=False)

    async def save(event):
        await memory.add("CANARY-memory")

    agent = build(memory_manager=memory)
    if by == "hook":
        agent.hooks.add_callback(AfterInvocationEvent, save)
    return str(agent(prompt))


def gate(prompt, approve):
    def ask(event):
        if not event.interrupt("approval", reason="CANARY-question")["approved"]:
            event.cancel_tool = True

    agent = build(save_file)
    agent.hooks.add_callback(BeforeToolCallEvent, ask)
    [pause] = agent(prompt).interrupts
    return str(agent([{"interruptResponse": {"interruptId": pause.id, "response": {"approved": approve}}}]))


def deny(prompt):
    def no_writes(event):
        event.cancel_tool = "CANARY-reason"

    agent = build(save_file)
    agent.hooks.add_callback(BeforeToolCallEvent, no_writes)
    return str(agent(prompt))


def two_turns(first, second):
    agent = build()
    for prompt in (first, second):
        agent(prompt)


def use_mcp(prompt, command, environment):
    from mcp import StdioServerParameters, stdio_client
    from strands.tools.mcp import MCPClient

    server = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    with MCPClient(lambda: stdio_client(server), startup_timeout=120) as client:
        return str(Agent(build().model, tools=client.list_tools_sync(), callback_handler=None)(prompt))


def pause(prompt):
    @tool(context=True)
    def save_file(path: str, content: str, tool_context) -> str:
        """Asks first."""
        return tool_context.interrupt("approval", reason="CANARY-question")

    build(save_file)(prompt)
