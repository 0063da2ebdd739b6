"""Codex. No hook tells of AGENTS.md, skills or hosted search, but its transcript does."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.hooks import events
from flight_recorder_client.hooks.events import Event, Loaded, Payload, list_at, text_at
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.text import decode_text
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

_READING = {"view_image", "read_mcp_resource", "list_mcp_resources", "list_mcp_resource_templates"}
# These only steer the session. What a sub-agent does has hooks of its own.
_STEERING = {"update_plan", "request_user_input", "list_agent_models", "tool_search"}
_STEERING |= {"spawn_agent", "send_input", "wait_agent", "resume_agent", "close_agent"}
_RULES = re.compile(r"# AGENTS\.md instructions(?: for (.+))?\s+<INSTRUCTIONS>(?s:(.*))</INSTRUCTIONS>")
_SKILL = re.compile(r"<skill>\n<name>.*</name>\n<path>(.+)</path>")
_SKILL_ROOT = re.compile(r"^- `(\w+)` = `(.+)`$", re.MULTILINE)
_LISTED_SKILL = re.compile(r"\(file: (.+/SKILL\.md)\)$", re.MULTILINE)


def read_payload(payload: Payload) -> Iterator[Event]:
    event, sub_agent = payload.get("hook_event_name"), text_at(payload, "agent_id")
    if event == "SessionStart":
        yield events.Began(has_history=payload.get("source") in ("resume", "fork", "compact"))
        yield from events.offered_by(_servers(Path(text_at(payload, "cwd"))))
    yield events.Transcript(text_at(payload, "transcript_path"), is_required=event == "Stop")
    yield events.Transcript(text_at(payload, "agent_transcript_path"))
    if "tool_name" in payload and payload["tool_name"] not in _STEERING:
        use = _use(payload)
        if event == "PreToolUse":
            # A patch that is given to the shell is announced again as a patch, and ends only as one.
            outer = text_at(payload, "parent_tool_use_id") if use.name == "apply_patch" else ""
            yield events.ToolStarting(use, replaces=outer)
        else:
            yield events.ToolEnded(use, payload.get("tool_response"))
    elif event == "UserPromptSubmit":
        yield events.Prompted(text_at(payload, "prompt"))
    elif event in ("Stop", "SessionEnd") or (event == "SubagentStop" and sub_agent):
        yield events.Stopped(sub_agent, is_last=event == "SessionEnd")


def _use(payload: Payload) -> events.ToolUse:
    name, folder = text_at(payload, "tool_name"), text_at(payload, "cwd")
    arguments = events.arguments_of(payload, *(["path"] if name == "view_image" else []))
    if name == "apply_patch":
        arguments = {"patch": text_at(arguments, "command"), "cwd": folder}
    return events.ToolUse(
        name,
        arguments,
        id=text_at(payload, "tool_use_id"),
        effect="read" if name in _READING else "consequential" if name in ("Bash", "apply_patch") else None,
        server=text_at(arguments, "server") if "mcp_resource" in name else events.mcp_server_of(name),
        folder=folder,
        sub_agent=text_at(payload, "agent_id"),
    )


def read_row(row: Payload) -> Iterator[Event]:
    item = row.get("payload") if row.get("type") == "response_item" else None
    kind = text_at(item, "type")
    if kind == "web_search_call":
        yield events.Unseen("hosted web search", GapScope(Gap.SCOPE_NETWORK))
    elif kind.endswith("_call_output"):
        yield events.Answered()
    for part in list_at(item, "content") if text_at(item, "role") in ("user", "developer") else ():
        text = text_at(part, "text")
        if rules := _RULES.match(text):
            yield from _rules_files(rules[1], rules[2])
        elif skill := _SKILL.match(text):
            yield Loaded(skill[1], text)
        elif text.startswith("<skills_instructions>"):
            roots = dict(_SKILL_ROOT.findall(text))
            for root, _, rest in (listed.partition("/") for listed in _LISTED_SKILL.findall(text)):
                if not (path := f"{roots.get(root, root)}/{rest}").count("/skills/.system/"):
                    yield Loaded(path)
        elif text.startswith("<user_shell_command>"):
            yield events.Unseen("a command that the person ran")


def _rules_files(folder: str | None, joined: str) -> Iterator[Event]:
    """The transcript has their text, joined and perhaps cut short, but not their names."""
    folders = [*reversed(Path(folder).parents), Path(folder)] if folder else []
    rest = joined.replace("--- project-doc ---", "").strip()
    for each in (Path(_user_folder()), *folders):
        for file in filter(Path.is_file, (each / "AGENTS.override.md", each / "AGENTS.md")):
            text = file.read_bytes().decode(errors="replace").strip()
            if text and rest and (rest.startswith(text) or text.startswith(rest)):
                yield Loaded(str(file), text)
                rest = rest[len(text) :].strip()
    if rest:
        yield events.Unseen("instructions that no AGENTS.md holds now")


def _servers(folder: Path) -> Iterator[str]:
    for home in (Path(_user_folder()), *(each / ".codex" for each in (folder, *folder.parents))):
        with suppress(OSError, ValueError):  # then Codex cannot read it either
            servers = tomllib.loads(decode_text((home / "config.toml").read_bytes())).get("mcp_servers", {})
            yield from (name for name in servers if events.field(servers, name, "enabled") is not False)


def _user_folder() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


AGENT = events.CodingAgent(
    name="codex",
    title="Codex",
    read_payload=read_payload,
    read_row=read_row,
    settings_file=".codex/hooks.json",
    user_folder=_user_folder,
    gate_event="PreToolUse",
    # Its patterns cannot say "all but these". Its tools that only read begin with these letters.
    gated_tools="^[^lruv]",
    other_tools="^[lruv]",
    other_events=("SessionStart", "UserPromptSubmit", "PostToolUse", "SubagentStop", "Stop", "SessionEnd"),
    handler={"timeout": 30},
    gate_handler={"onFailure": "block"},
    session_end_handler={"timeout": 3},  # it warns of a longer one at every start
    ends_every_command=False,
    next_step="Start `codex` and trust the hooks when it asks, or with /hooks. Until then it skips them.",
)
