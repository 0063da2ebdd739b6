"""Whether the coding agents' hooks are in place, trusted, and heard from."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.hooks.agents import AGENTS
from flight_recorder_client.hooks.events import field
from flight_recorder_client.hooks.installation import Installation, InstalledHook
from flight_recorder_client.hooks.link import HookFault, settings_in_force
from flight_recorder_client.runs.fact_stream import ways_out, why_intents_fail
from flight_recorder_processor.doctor.check import Check
from flight_recorder_proto.git.repositories import find_repository
from flight_recorder_proto.text import decode_text


def project_root(folder: Path) -> Path:
    repository = find_repository(os.path.realpath(folder))
    return Path(repository.root) if repository else folder


def checks() -> Iterator[Check]:
    for agent in AGENTS.values():
        name, user = f"{agent.name} hooks", Installation.for_user(agent)
        project = Installation.for_project(agent, project_root(Path.cwd()))
        scopes = {"": user} | ({} if project.file == user.file else {" --scope project": project})
        found = []
        for option, installation in scopes.items():
            try:
                found += _examine(installation, name, f"flight-recorder hooks install {agent.name}{option}")
            except (ConfigurationError, HookFault) as error:
                found.append(
                    Check(name, "problem" if installation.private_file.exists() else "warning", str(error))
                )
        yield from found
        if not found and user.file.parent.is_dir():
            fix = f"`flight-recorder hooks install {agent.name}` records its sessions."
            yield Check(name, "warning", f"{agent.title} is here, but its hooks are not installed.", fix)


def _examine(installation: Installation, name: str, install: str) -> list[Check]:
    hooks, file, again = installation.found(), installation.file, f"Run `{install}` again."
    if not hooks and not installation.private_file.exists():
        return []
    events = [hook.event for hook in hooks]
    if missing := [
        each for each, groups in installation.wanted().items() if events.count(each) < len(groups)
    ]:
        return [Check(name, "problem", f"Hooks are missing from {file}: {', '.join(missing)}.", again)]
    python = shlex.split(hooks[0].command)[0]
    if not os.access(python, os.X_OK):
        return [
            Check(name, "problem", f"Their Python, {python}, is gone, so every change is refused.", again)
        ]
    if (
        str(installation.private_file) not in shlex.split(hooks[0].command)
        or not installation.private_file.exists()
    ):
        return [Check(name, "problem", f"The hooks in {file} were not installed from here.", again)]
    agent_settings = installation.settings()
    if agent_settings.get("disableAllHooks") or field(agent_settings, "hooksConfig", "enabled") is False:
        return [Check(name, "problem", f"{file} turns all hooks off.", "Remove that setting.")]
    settings = load_settings(settings_in_force(str(installation.private_file)))
    if cause := "; ".join(settings.problems) or why_intents_fail(settings):
        detail = f"Every change is refused, since {settings.url} gives no receipt ({cause})."
        return [Check(name, "problem", detail, ways_out(settings))]
    if installation.agent.name == "codex" and not _has_codex_trusted(installation, hooks):
        detail = f"The hooks in {file} are not trusted, so Codex skips them."
        return [Check(name, "warning", detail, installation.agent.next_step)]
    if not installation.heard_file.exists():
        detail = f"The hooks in {file} have never been heard from."
        return [Check(name, "warning", detail, installation.agent.next_step)]
    heard = datetime.fromtimestamp(installation.heard_file.stat().st_mtime).astimezone()
    return [Check(name, "ok", f"In {file}; last heard from at {heard:%Y-%m-%d %H:%M}.")]


def _has_codex_trusted(installation: Installation, hooks: list[InstalledHook]) -> bool:
    """Only Codex can check the hashes. A hook that has changed since shows as never heard from."""
    try:
        config = tomllib.loads(
            decode_text(Path(installation.agent.user_folder(), "config.toml").read_bytes())
        )
    except (OSError, ValueError):
        return False
    for hook in hooks:
        event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
        keys = (
            f"{file}:{event}:{hook.group}:{hook.place}"
            for file in (installation.file, installation.file.resolve())
        )
        states = [field(config, "hooks", "state", key) for key in keys]
        if not any(field(each, "trusted_hash") and field(each, "enabled") is not False for each in states):
            return False
    return True
