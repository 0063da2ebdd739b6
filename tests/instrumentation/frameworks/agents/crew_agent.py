from unittest.mock import patch

from crewai import LLM, Agent, BaseLLM, Crew, Task, hooks
from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, persist, start
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.knowledge.knowledge import Knowledge
from crewai.knowledge.storage.base_knowledge_storage import BaseKnowledgeStorage
from crewai.memory.types import MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.project.utils import memoize
from crewai.tools import BaseTool, tool
from crewai.tools.memory_tools import RecallMemoryTool
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, write_file


class SaveFile(BaseTool):
    name: str = "save_file"
    description: str = "Writes a file."

    def _run(self, path: str, content: str) -> str:
        return write_file(path, content)


def build_agent(**options):
    model = LLM(model="openai/gpt-4o", base_url=MODEL_URL, api_key=MODEL_KEY)
    tools = [*map(tool, TOOLS), SaveFile()]
    return Agent(role=AGENT, goal="Write.", backstory="None.", llm=model, tools=tools, **options)


def build(prompt, guardrail=None, **options):
    agent = build_agent()
    task = Task(description=prompt, expected_output="Text.", agent=agent, guardrail=guardrail)
    return Crew(name=AGENT, agents=[agent], tasks=[task], tracing=False, **options)


def run_sync(prompt, conversation=None):
    return build(prompt).kickoff().raw


async def run_async(prompt, conversation=None):
    return (await build(prompt).akickoff()).raw


def run_streaming(prompt, conversation=None):
    stream = build(prompt, stream=True).kickoff()
    for _ in stream:
        pass
    return stream.result.raw


def run_alone(prompt, conversation=None):
    return build_agent().kickoff(prompt).raw


def run_team(prompt):
    class Twice(Flow):
        @start()
        def both(self):
            return [run_sync(prompt), run_sync(prompt)]

    return Twice(tracing=False).kickoff()


def call_directly():
    """The route that models without function calling take."""
    return SaveFile().to_structured_tool().invoke({"path": "notes.md", "content": "CANARY-content"})


class Wiki(BaseKnowledgeStorage):
    def search(self, query, **options):
        return [
            {"id": "doc-1", "content": "CANARY-document", "metadata": {"title": "Rollback"}, "score": 0.5}
        ]

    asearch = save = asave = reset = areset = search


def retrieve(prompt):
    @tool
    def search_wiki(query: str) -> str:
        """Searches the wiki."""
        return str(Knowledge("Wiki", sources=[], storage=Wiki()).query([query]))

    crew = build(prompt)
    crew.tasks[0].tools = [search_wiki]
    return crew.kickoff().raw


class Notes:
    def save(self, records):
        write_file("notes.md", records[0].id)

    def search(self, embedding, **options):
        return [(MemoryRecord(id="note-1", content="CANARY-memory"), 0.9)]


def remember(prompt):
    @tool
    def recall_notes(query: str) -> str:
        """Recalls notes."""
        memory = Memory(llm=build_agent().llm, storage=Notes(), embedder=lambda texts: [[1.0]] * len(texts))
        return str(memory.recall(query, depth="shallow"))

    crew = build(prompt)
    crew.tasks[0].tools = [recall_notes]
    return crew.kickoff().raw


def memorise(in_background):
    memory = Memory(llm=build_agent().llm, storage=Notes(), embedder=lambda texts: [[1.0]] * len(texts))
    memory._config.consolidation_threshold = 1.0
    known = {"scope": "/", "categories": [], "importance": 0.5}

    class Memorising(Flow):
        @start()
        def save(self):
            self.remember(["CANARY-memory"] if in_background else "CANARY-memory", **known)

    Memorising(tracing=False, memory=memory).kickoff()


def use_stock_memory():
    """On the default storage, which takes a lock file to save and to recall."""

    class NoOpinion(BaseLLM):
        def call(self, *arguments, **options):
            return "{}"

    llm = NoOpinion(model="scripted")
    memory = Memory(llm=llm, storage="./memory", embedder=lambda texts: [[1.0, len(each)] for each in texts])
    memory._config.consolidation_threshold = 1.0
    known = {"scope": "/", "categories": [], "importance": 0.5}
    memory.remember("CANARY-memory", **known)

    @tool("save_notes")
    def save_notes() -> str:
        """Saves in the background."""
        memory.remember_many(["a", "CANARY-another"], **known)
        return "saving"

    class Using(Flow):
        @start()
        def use(self):
            RecallMemoryTool(memory=memory, description="Recalls.").run(queries=["notes"])
            save_notes.run()
            memory.drain_writes()
            memory.forget(record_ids=["absent"])

    Using(tracing=False, memory=memory).kickoff()


def two_turns(first, second):
    @persist(SQLiteFlowPersistence("flows.db"))
    class Chat(Flow):
        @start()
        def answer(self):
            return run_sync(self.state["prompt"])

    for prompt in (first, second):
        Chat(tracing=False).kickoff({"id": "CANARY-session", "prompt": prompt})


def use_cache(prompt):
    """Each run asks twice, and the tool runs once in all."""

    class Project:
        @memoize
        def crew(self):
            return build(prompt, cache=True)

    class Asking(Flow):
        @start()
        def ask_crew(self):
            return project.crew().kickoff().raw

    project = Project()
    return [Asking(tracing=False).kickoff() for _ in range(2)]


def review(prompt, answers):
    crew = build(prompt)
    crew.tasks[0].human_input = True
    with patch("builtins.input", side_effect=answers):
        return crew.kickoff().raw


def ask(prompt):
    def ask_first(context):
        return context.request_human_input("CANARY-question") == "yes"

    class Asking(Flow):
        @start()
        def work(self):
            return self.ask("CANARY-question"), run_sync(prompt)

    hooks.register_before_tool_call_hook(ask_first)
    try:
        with patch("builtins.input", side_effect=["CANARY-answer", "yes"]):
            return Asking(tracing=False).kickoff()
    finally:
        hooks.clear_before_tool_call_hooks()


def gate(approve):
    class Later:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context=context)

    class Gated(Flow):
        @start()
        @human_feedback("CANARY-question", provider=Later())
        def save_file(self):
            return "CANARY-content"

        @listen(save_file)
        def act(self, review):
            return review.feedback == "yes" and SaveFile().run("notes.md", review.output)

    saved = SQLiteFlowPersistence("flows.db")
    pause = Gated(tracing=False, persistence=saved).kickoff()
    return Gated.from_pending(pause.context.flow_id, saved, tracing=False).resume("yes" if approve else "no")


def deny(prompt):
    hooks.register_before_tool_call_hook(lambda context: False)
    try:
        return build(prompt).kickoff().raw
    finally:
        hooks.clear_before_tool_call_hooks()


def trip_wire(prompt):
    verdicts = [(False, "CANARY-reason"), (True, "fine")]

    def no_answers(output):
        return verdicts.pop(0)

    return build(prompt, guardrail=no_answers).kickoff().raw
