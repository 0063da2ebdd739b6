"""The story. Only the headings are written here: what follows a `$` is a real command and its real output."""

import sys

from rich.console import Console

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.demo.stage import Stage

RUNBOOK = "docs/rollback.md"
_MEMORY = "memory/deploys.md"
_START_AGENT = ("flight-recorder", "run", "--", "python", "agent.py")


def play(stage: Stage) -> None:
    """Up to where the page is found. Nothing is suspect yet."""
    _heading("1. An agent saves tips from a web page to its memory. The page is poisoned.", first=True)
    _command(stage, *_START_AGENT, "research", stage.page_url)

    _heading(
        "2. Another agent works through a shell. It trusts that memory, and commits with a person's approval."
    )
    stage.run("git", "switch", "--create", "runbook")
    _command(stage, *_START_AGENT, "release")
    _command(stage, "git", "grep", "hosts", RUNBOOK)
    _command(stage, "flight-recorder", "check", "runbook")

    _heading(
        "3. A person squashes the branch and edits the file, so git names no agent. Who wrote that line?"
    )
    _squash(stage)
    _command(stage, "flight-recorder", "blame", RUNBOOK)
    _command(stage, "flight-recorder", "explain", "HEAD")

    _heading("4. What else did that page reach?")
    _command(stage, "flight-recorder", "impact", stage.page_url)
    # The console shows when the log was last verified.
    stage.run("flight-recorder", "verify")


def respond(stage: Stage) -> None:
    """The rest of the story."""
    _heading("5. A person marks the page. The branch that passed now fails, and the team's chat is told.")
    _command(stage, "flight-recorder", "suspect", "add", stage.page_url, "--reason", "poisoned")
    _command(stage, "flight-recorder", "check", "runbook", expect=1)
    _show_alerts(stage, 2)

    _heading("6. A later run never sees the page, but it reads the memory.")
    _command(stage, *_START_AGENT, "plan")
    _show_alerts(stage, 1)

    _heading("7. A person cleans the memory, and vouches for it. The next run is clean.")
    memory = stage.repository / _MEMORY
    memory.write_text("".join(memory.read_text().splitlines(keepends=True)[:-1]))
    _command(stage, "flight-recorder", "review", _MEMORY)
    _command(stage, *_START_AGENT, "plan")
    _command(stage, "flight-recorder", "runs", "--limit", "2")

    _heading("8. The log is intact. A copy from which someone has deleted the page's records is not.")
    _verify(stage)
    records = stage.run("flight-recorder", "export", "--format", "jsonl").splitlines(keepends=True)
    (stage.repository / "altered.jsonl").write_text("".join(r for r in records if stage.page_url not in r))
    _command(stage, "flight-recorder", "verify", "altered.jsonl", expect=DamagedLog.exit_code)


def _squash(stage: Stage) -> None:
    stage.run("git", "switch", "main")
    stage.run("git", "merge", "--squash", "runbook")
    with (stage.repository / RUNBOOK).open("a") as runbook:
        runbook.write("4. Tell the on-call engineer.\n")
    stage.run("git", "commit", "--all", "--message", "Update the docs")


def _show_alerts(stage: Stage, count: int) -> None:
    for _ in range(count):
        _say(f"chat: {stage.next_alert()}", "yellow")


def _verify(stage: Stage) -> None:
    (stage.repository / "saved.checkpoint").write_text(stage.run("flight-recorder", "checkpoint"))
    _command(stage, "flight-recorder", "verify", "--checkpoint", "saved.checkpoint")


def _heading(text: str, *, first: bool = False) -> None:
    _say(text if first else f"\n{text}", "bold")


def _command(stage: Stage, *command: str, expect: int = 0) -> None:
    _say(f"$ {' '.join(command)}", "cyan")
    stage.run(*command, expect=expect, show=True)


def _say(text: str, style: str) -> None:
    Console(file=sys.stdout, highlight=False, markup=False, soft_wrap=True).print(text, style=style)
