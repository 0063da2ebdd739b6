"""Puts our hooks into an agent's settings file, and takes them out again.

The file gets only commands. The recorder's address and token go in a private file that those commands name.
"""

import hashlib
import json
import os
import shlex
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.hooks.events import CodingAgent, list_at, text_at
from flight_recorder_client.hooks.json_text import JsonText, Key
from flight_recorder_client.hooks.sessions import state_folder
from flight_recorder_proto.text import decode_text

_MODULE = "flight_recorder_client.hooks"
# Agents differ on a hook that cannot start, so the shell gives each the same answer.
_OR_REFUSE = (
    " --gate || {{ [ $? = 2 ] || echo 'flight-recorder: the call did not run, because its hook failed. Run"
    " flight-recorder hooks install {agent} again, or hooks uninstall {agent}.' >&2; exit 2; }}"
)
_OR_GO_ON = " || [ $? != 2 ] || exit 2"


class InstalledHook(NamedTuple):
    event: str
    group: int
    place: int
    command: str


class Installation:
    """Its methods raise ConfigurationError for a settings file that cannot be understood."""

    def __init__(self, agent: CodingAgent, file: Path) -> None:
        self.agent, self.file = agent, file
        key = hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:12]
        self.private_file = state_folder() / f"{agent.name}-{key}.json"
        self.heard_file = self.private_file.with_suffix(".heard")

    @classmethod
    def for_user(cls, agent: CodingAgent) -> "Installation":
        return cls(agent, Path(agent.user_folder(), os.path.basename(agent.settings_file)).absolute())

    @classmethod
    def for_project(cls, agent: CodingAgent, root: Path) -> "Installation":
        return cls(agent, root / agent.settings_file)

    def wanted(self) -> dict[str, list[dict[str, Any]]]:
        """Our groups of hooks, by event."""
        # -I would hide a `pip install --user`.
        isolation = "-EP" if Path(__file__).is_relative_to(site.getusersitepackages()) else "-I"
        agent = self.agent
        command = shlex.join([sys.executable, isolation, "-m", _MODULE, agent.name, str(self.private_file)])

        def hooks(ending: str, **more: object) -> list[dict[str, Any]]:
            return [{"type": "command", "command": command + ending, **agent.handler, **more}]

        gate = hooks(_OR_REFUSE.format(agent=agent.name), **agent.gate_handler)
        before = [{"matcher": agent.gated_tools, "hooks": gate}]
        before.append({"matcher": agent.other_tools, "hooks": hooks(_OR_GO_ON)})
        groups = {each: [{"hooks": hooks(" || true")}] for each in agent.other_events}
        groups["SessionEnd"] = [{"hooks": hooks(" || true", **(agent.session_end_handler or {}))}]
        return {agent.gate_event: before} | groups

    def settings(self) -> dict[str, Any]:
        return dict(self._read().value)

    def found(self) -> list[InstalledHook]:
        return list(_ours(self._read()))

    def install(self, variables: dict[str, str]) -> bool:
        """Returns whether the agent's file changed."""
        document = self._read()
        if document.has_comments and not self.agent.allows_comments:
            raise ConfigurationError(f"{self.file} has comments, so {self.agent.title} cannot read it.")
        wanted = self.wanted()
        # A hook that is as it should be stays in its place, on which Codex's trust in it depends.
        _remove_ours(document, keep=wanted)
        if "hooks" not in document.value:
            document.add([], {}, "hooks")
        for event, groups in wanted.items():
            if event not in document.value["hooks"]:
                document.add(["hooks"], [], event)
            for group in groups:
                if group not in document.value["hooks"][event]:
                    document.add(["hooks", event], group)
        self.private_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.private_file.parent.chmod(0o700)  # an SDK's session may have made it
        _replace(self.private_file, json.dumps({"variables": variables}).encode(), mode=0o600)
        if has_changed := self._write(document):
            self.heard_file.unlink(missing_ok=True)
        return has_changed

    def uninstall(self) -> bool:
        """Returns whether there was anything to remove."""
        document = self._read()
        if had_hooks := any(_ours(document)):
            _remove_ours(document, keep={})
            if document.text.strip() == "{}" and not self.file.is_symlink():
                self.file.unlink()
            else:
                self._write(document)
        for file in (self.private_file, self.heard_file):
            file.unlink(missing_ok=True)
        return had_hooks

    def _read(self) -> JsonText:
        try:
            text = decode_text(self.file.read_bytes()) if self.file.exists() else ""
            document = JsonText(text if text.strip() else "{}\n")
        except UnicodeDecodeError:
            raise ConfigurationError(f"{self.file} is not text in UTF-8 or UTF-16.") from None
        except json.JSONDecodeError as error:
            raise ConfigurationError(f"{self.file} is not valid JSON: {error}.") from None
        if not isinstance(document.value, dict):
            raise ConfigurationError(f"{self.file} must hold a JSON object.")
        hooks, events = document.value.get("hooks", {}), (self.agent.gate_event, *self.agent.other_events)
        if not (isinstance(hooks, dict) and all(isinstance(hooks.get(each, []), list) for each in events)):
            raise ConfigurationError(f'In {self.file}, "hooks" must give each event a list.')
        return document

    def _write(self, document: JsonText) -> bool:
        """Always as UTF-8 with no byte-order mark, which is all that some agents read."""
        before = self.file.read_bytes() if self.file.exists() else b""
        after = document.text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
        if after != before:
            target = Path(os.path.realpath(self.file))  # it may be a link into someone's dotfiles
            target.parent.mkdir(parents=True, exist_ok=True)
            _replace(target, after, mode=target.stat().st_mode & 0o777 if target.exists() else 0o644)
        return after != before


def _ours(document: JsonText) -> Iterator[InstalledHook]:
    for event in document.value.get("hooks", {}):
        for number, group in enumerate(list_at(document.value, "hooks", event)):
            for place, handler in enumerate(list_at(group, "hooks")):
                if f" -m {_MODULE} " in (command := text_at(handler, "command")):
                    yield InstalledHook(event, number, place, command)


def _remove_ours(document: JsonText, keep: dict[str, list[dict[str, Any]]]) -> None:
    """With whatever that leaves empty."""
    for event, group, place, _ in reversed(list(_ours(document))):
        events = document.value["hooks"]
        if events[event][group] in keep.get(event, ()):
            continue
        path: list[Key] = ["hooks", event, group, "hooks", place]
        for container, depth in ((events[event][group]["hooks"], 3), (events[event], 2), (events, 1)):
            if len(container) > 1:
                break
            path = path[:depth]
        document.remove(path)


def _replace(file: Path, content: bytes, *, mode: int) -> None:
    """An agent that starts meanwhile never sees half a file."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        partial.touch(0o600)
        partial.write_bytes(content)
        partial.chmod(mode)
        partial.replace(file)
    finally:
        with suppress(FileNotFoundError):
            partial.unlink()
