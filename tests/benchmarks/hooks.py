"""What a coding agent waits for each hook, from starting its command until that has ended."""

import statistics
import subprocess
import sys
from collections import defaultdict

from tests.benchmarks.report import duration, row, timed
from tests.support.coding_agents import ClaudeCode
from tests.support.hooked_sessions import HookedSession
from tests.support.server import Server
from tests.support.work_tree import make_work_tree

ROUNDS = 21
LIMIT = 6


def measure(folder):
    work, agent, times = make_work_tree(folder / "work"), ClaudeCode(folder / "home"), defaultdict(list)
    with Server(folder / "data") as server:
        agent.flight_recorder("hooks", "install", agent.name, "--url", server.url).check_returncode()
        session = HookedSession(agent.name, agent.home, work)

        def hook(event, **fields):
            return timed(lambda: session.send(event, **fields).check_returncode())

        first = hook("SessionStart")
        for number in range(ROUNDS):
            times["bare"].append(
                timed(subprocess.run, [sys.executable, "-c", "pass"], env=session.environment)
            )
            file = work / f"{number}.md"
            for tool, arguments in (
                ("Write", {"file_path": str(file), "content": "text\n" * 800}),
                ("Read", {"file_path": str(file)}),
                ("Bash", {"command": f"cat {file.name}"}),
            ):
                call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"{tool}{number}"}
                times[f"before {tool}"].append(hook("PreToolUse", **call))
                if tool == "Write":
                    file.write_text(arguments["content"])
                times[f"after {tool}"].append(hook("PostToolUse", **call, tool_response="text\n" * 800))
        session.send("SessionEnd")
    bare = statistics.median(times.pop("bare"))
    compared = f"Python's start {duration(bare)}"
    for name, taken in times.items():
        median = statistics.median(taken)
        row(f"A coding agent's hook, {name}", duration(median), compared, median / bare, LIMIT)
    row("The first hook, which starts the host", duration(first), compared, first / bare)
