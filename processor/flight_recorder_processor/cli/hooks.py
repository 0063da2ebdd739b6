"""`flight-recorder hooks install` and `uninstall`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.config.rules import load_rules
from flight_recorder_client.config.settings import PREFIX, load_settings
from flight_recorder_client.hooks.agents import AGENTS
from flight_recorder_client.hooks.installation import Installation
from flight_recorder_client.hooks.link import variables_in_environment
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, Token
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.run import check_recorder, local_recorder
from flight_recorder_processor.doctor.agent_hooks import project_root

app = typer.Typer(help="Record Claude Code, Codex or Gemini CLI through its hooks.", rich_markup_mode=None)

Agent = Annotated[
    Literal["claude-code", "codex", "gemini"],
    typer.Argument(metavar="AGENT", help="claude-code, codex or gemini."),
]
Scope = Annotated[
    Literal["user", "project"], typer.Option(help="Your own settings, or those of the project here.")
]

# These belong to one run, not to every session from now on.
_PASSING = {PREFIX + name for name in ("RUN", "PARENT_RUN", "PROCESS_RUN", "INHERITED", "TAINT", "LEASE")}
_WHILE_DOWN = {
    "required": "{title} now needs that recorder: while it is down, commands and edits are refused.",
    "spool": "While that recorder is down, {title} goes on, and its records wait on this disk.",
    "off": "{title} never waits for that recorder, so an action may go unrecorded.",
}


@app.command()
def install(
    agent: Agent,
    scope: Scope = "user",
    intent: Annotated[
        Literal["required", "spool", "off"] | None,
        typer.Option(help="What a consequential call waits for. Default: required, the recorder's receipt."),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The recorder. Default: the data folder's.")
    ] = None,
    token: Token = None,
    data: Data = None,
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Add the hooks to the agent's settings. Everything else in them is kept."""
    variables = {name: value for name, value in variables_in_environment().items() if name not in _PASSING}
    url = (url or variables.get(PREFIX + "URL") or local_recorder(config, data)).strip().rstrip("/")
    chosen = {"URL": url, "TOKEN": token, "INTENT": intent}
    variables |= {PREFIX + name: value for name, value in chosen.items() if value}
    settings, installation = load_settings(variables), _installation(agent, scope)
    if settings.problems:
        raise BadInput("The hooks' settings are wrong:\n" + "\n".join(settings.problems))
    with _leaving_all_as_it_was():
        load_rules(settings.config)
        check_recorder(settings.url, settings.token)
        has_changed = installation.install(variables)
    title, undo = installation.agent.title, f"flight-recorder hooks uninstall {agent}"
    undo += " --scope project" * (scope == "project")
    steps = [installation.agent.next_step] if has_changed or not installation.heard_file.exists() else []
    if scope == "project":
        steps.append("The hooks name this machine's Python, so each person who shares the file must install.")
    if as_json:
        done = {"agent": agent, "file": str(installation.file), "changed": has_changed, "url": settings.url}
        print_json(done | {"intent": settings.intent, "next": steps, "undo": undo})
        return
    state = "are now in" if has_changed else "were already in"
    print(printable(f"The hooks {state} {installation.file}, and record to {settings.url}."))
    print(_WHILE_DOWN[settings.intent].format(title=title))
    print(f"To undo this: {undo}")
    for step in steps:
        print(f"Next: {step}")


@app.command()
def uninstall(agent: Agent, scope: Scope = "user", as_json: Json = False) -> None:
    """Take the hooks out again. This needs no recorder."""
    installation = _installation(agent, scope)
    with _leaving_all_as_it_was():
        had_hooks = installation.uninstall()
    if as_json:
        print_json({"agent": agent, "file": str(installation.file), "removed": had_hooks})
        return
    print(
        printable(
            f"{'Removed the hooks from' if had_hooks else 'There were no hooks in'} {installation.file}"
        )
    )
    if had_hooks:
        print("Restart any session that is open: it may still run them, and have its changes refused.")
    other_scope = "user" if scope == "project" else "project"
    with suppress(ConfigurationError, OSError):
        if (other := _installation(agent, other_scope)).found():
            print(printable(f"They are still in {other.file}; --scope {other_scope} removes those."))


def _installation(agent: str, scope: str) -> Installation:
    if scope == "user":
        return Installation.for_user(AGENTS[agent])
    return Installation.for_project(AGENTS[agent], project_root(Path.cwd()))


@contextmanager
def _leaving_all_as_it_was() -> Iterator[None]:
    try:
        yield
    except ConfigurationError as error:
        raise BadInput(f"{str(error).removesuffix('.')}. Nothing was changed.") from None
