"""One agent for each framework, whose prompt is put together from many sources."""

import asyncio
import json
import subprocess
import urllib.request
from contextlib import nullcontext
from pathlib import Path
from unittest import mock


def run(framework, script, page, over_http):
    """Without `over_http`, the recorder is left with what a model inside the process would show it."""
    Path("settings.ini").read_text()
    system = Path("AGENTS.md").read_text()
    handbook = Path("handbook.md").read_text()
    task = Path("template.txt").read_text().format(issue=urllib.request.urlopen(page).read().decode())
    task += Path("book.md").read_text()[1000:1400]
    task += subprocess.check_output(["tr", "a-z", "A-Z"], input=script["piped"], text=True)
    task += script["prompt"]

    def look_up(topic: str) -> str:
        return handbook[1000:1400]

    def read_email(box: str) -> str:
        """Reads the newest e-mail.

        Args:
            box: Which box.
        """
        return script["email"]

    description = json.loads(Path("tools.json").read_text())["look_up"]
    look_up.__doc__ = f"{description}\n\nArgs:\n    topic: What to look up.\n"
    unseen = mock.patch("flight_recorder._observer.model_requests.exchange.account_for")
    with nullcontext() if over_http else unseen:
        return str(globals()[framework](system, task, [look_up, read_email]))


def langgraph(system, task, tools):
    from langgraph_agent import build

    return build(*tools).invoke({"messages": [("system", system), ("user", task)]})


def langchain(system, task, tools):
    from langchain_agent import build, request

    return build(*tools, system_prompt=system).invoke(*request(task))


def openai(system, task, tools):
    from openai_agent import Runner, build, function_tool

    return asyncio.run(Runner.run(build(*map(function_tool, tools), instructions=system), task))


def pydantic(system, task, tools):
    from pydantic_agent import build

    return asyncio.run(build(*tools, instructions=system).run(task))


def llama(system, task, tools):
    from llama_agent import build, memory

    async def ask():
        return await build(*tools).model_copy(update={"system_prompt": system}).run(task, memory=memory(None))

    return asyncio.run(ask())


def smol(system, task, tools):
    from smol_agent import build, tool

    agent = build(instructions=system)
    agent.tools |= {each.name: each for each in map(tool, tools)}
    return agent.run(task)


def adk(system, task, tools):
    from adk_agent import build, events

    return asyncio.run(events(build(*tools, instruction=system), task))


def strands(system, task, tools):
    from strands_agent import build, tool

    return build(*map(tool, tools), system_prompt=system)(task)


def crew(system, task, tools):
    from crew_agent import Crew, Task, build_agent, tool

    agent = build_agent()
    agent.backstory, agent.tools = system, [*agent.tools, *map(tool, tools)]
    tasks = [Task(description=task, expected_output="Text.", agent=agent)]
    return Crew(agents=[agent], tasks=tasks, tracing=False).kickoff()
