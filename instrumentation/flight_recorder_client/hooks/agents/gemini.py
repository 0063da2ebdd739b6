"""Gemini CLI. Its calls have no ids, and what it loads is marked in the text that its hooks are given."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.hooks import events
from flight_recorder_client.hooks.events import Event, Loaded, Payload, field, list_at, text_at
from flight_recorder_client.hooks.json_text import JsonText
from flight_recorder_proto.text import decode_text
from flight_recorder_proto.tools.text_hits import urls_in

_READING = {"read_file", "read_many_files", "list_directory", "glob", "grep_search", "search_file_content"}
_READING |= {"web_fetch", "google_web_search", "list_background_processes", "read_background_output"}
# These only steer the session. What a sub-agent does has hooks of its own.
_STEERING = {"invoke_agent", "activate_skill", "write_todos", "update_topic", "ask_user", "complete_task"}
_STEERING |= {"enter_plan_mode", "exit_plan_mode"}
_WRITING = {"write_file", "replace", "run_shell_command"}
_FILE_TOOLS = {"read_file", "read_many_files", "list_directory", "write_file", "replace"}
_CONTEXT = re.compile(r"^--- Context from: (.+) ---\n(?s:(.*?))--- End of Context from: \1 ---", re.MULTILINE)
_IMPORTED = re.compile(r"<!-- Imported from: (.+?) -->(?s:(.*?))<!-- End of import from: \1 -->")
_IMPORT = re.compile(r"(?<!\S)@(\S+)")
_MENTIONED = re.compile(r"^Content from @(.+):$", re.MULTILINE)
_FILE_HEADING = re.compile(r"^(?:File: (.+)|--- (.+) ---|(/.+))$", re.MULTILINE)
_SKILL_FOLDER = re.compile(r"Resources loaded from `(.+?)`")


def read_payload(payload: Payload) -> Iterator[Event]:
    event, folder = payload.get("hook_event_name"), text_at(payload, "cwd")
    if event == "SessionStart":
        yield events.Began(has_history=payload.get("source") == "resume")
        yield from _system_instruction(Path(folder), text_at(payload, "transcript_path"))
        yield from events.offered_by(_servers(Path(folder)))
    elif event == "BeforeAgent":
        yield events.Prompted(prompt := text_at(payload, "prompt"))
        for name in _MENTIONED.findall(prompt):
            path = events.path_in(folder, name)
            yield Loaded(path) if os.path.isfile(path) else events.Unseen("what a prompt mentioned")
    elif event == "BeforeModel":
        for message in list_at(payload, "llm_request", "messages")[:1]:
            yield from _context_files(folder, text_at(message, "content"))
    elif event in ("AfterAgent", "SessionEnd"):
        yield events.Stopped(is_last=event == "SessionEnd")
    elif payload.get("tool_name") == "activate_skill":
        for skill in _SKILL_FOLDER.findall(text_at(payload, "tool_response", "returnDisplay")):
            yield Loaded(f"{skill}/SKILL.md")
    elif "tool_name" in payload and payload["tool_name"] not in _STEERING:
        use = _use(payload)
        yield events.ToolStarting(use) if event == "BeforeTool" else _ended(use, payload.get("tool_response"))
        if use.name in _FILE_TOOLS:
            result = text_at(payload, "tool_response", "llmContent")
            yield from _context_files(folder, result.partition("--- Newly Discovered Project Context ---")[2])


def _use(payload: Payload) -> events.ToolUse:
    name, server = text_at(payload, "tool_name"), text_at(payload, "mcp_context", "server_name")
    arguments = events.arguments_of(payload, *(() if server else ("file_path", "dir_path")))
    if server:  # its own spelling, mcp_SERVER_TOOL, does not say where the tool's name begins
        name = f"mcp__{server}__{text_at(payload, 'mcp_context', 'tool_name')}"
    elif name == "web_fetch" and "url" not in arguments:
        arguments = {"urls": urls_in(text_at(arguments, "prompt"))}
    return events.ToolUse(
        name,
        arguments,
        effect="read" if name in _READING else "consequential" if name in _WRITING else None,
        server=server,
        folder=text_at(arguments, "dir_path") or text_at(payload, "cwd"),
    )


def _ended(use: events.ToolUse, response: object) -> events.ToolEnded:
    content, text = field(response, "llmContent"), text_at(response, "llmContent")
    if field(response, "error"):
        return events.ToolEnded(use, content, "tool_error")
    if use.name in ("grep_search", "search_file_content", "read_many_files", "glob"):
        named = (events.path_in(use.folder, "".join(groups)) for groups in _FILE_HEADING.findall(text))
        files = list(filter(os.path.isfile, dict.fromkeys(named)))
        return events.ToolEnded(use, files, opened=() if use.name == "glob" else files)
    if use.server:
        text = text or "\n".join(text_at(part, "text") for part in list_at(response, "llmContent"))
        content = re.sub(r"</?untrusted_context>", "", text).strip() or content
    return events.ToolEnded(use, content, is_still_running=bool(use.arguments.get("is_background")))


def _context_files(folder: str, text: str) -> Iterator[Loaded]:
    for name, content in _CONTEXT.findall(text):
        yield from _with_imported(events.path_in(folder, name), content)


def _with_imported(path: str, content: str) -> Iterator[Loaded]:
    yield Loaded(path, content)
    for name, imported in _IMPORTED.findall(content):
        yield from _with_imported(os.path.join(os.path.dirname(path), name), imported)


def _system_instruction(folder: Path, transcript: str) -> Iterator[Loaded]:
    """No hook sees it, so these are the files that Gemini is known to put there."""
    user = Path(_user_folder())
    pending = [user / "GEMINI.md", user / "AGENTS.md", *user.glob("extensions/*/GEMINI.md")]
    pending += Path(transcript).parent.parent.glob("memory/*.md") if transcript else ()
    found: dict[Path, None] = {}
    while pending:
        if os.path.isfile(file := pending.pop()) and file.resolve() not in found:
            found[file.resolve()] = None
            pending += (file.parent / name for name in _IMPORT.findall(file.read_text(errors="replace")))
    homes = [
        user,
        user.with_name(".agents"),
        folder / ".gemini",
        folder / ".agents",
        *user.glob("extensions/*"),
    ]
    skills = (file for home in homes for file in home.glob("skills/*/SKILL.md"))
    return (Loaded(str(file)) for file in (*found, *skills))


def _servers(folder: Path) -> Iterator[str]:
    user = Path(_user_folder())
    extensions = user.glob("extensions/*/gemini-extension.json")
    for file in (user / "settings.json", folder / ".gemini/settings.json", *extensions):
        with suppress(OSError, ValueError):  # then Gemini cannot read it either
            yield from field(JsonText(decode_text(file.read_bytes())).value, "mcpServers") or ()


def _user_folder() -> str:
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


AGENT = events.CodingAgent(
    name="gemini",
    title="Gemini CLI",
    read_payload=read_payload,
    settings_file=".gemini/settings.json",
    user_folder=_user_folder,
    gate_event="BeforeTool",
    gated_tools=events.none_of(_READING | _STEERING),
    other_tools=events.any_of(_READING | _STEERING),
    other_events=("SessionStart", "BeforeAgent", "BeforeModel", "AfterTool", "AfterAgent", "SessionEnd"),
    handler={"name": "flight-recorder", "timeout": 30_000},
    gate_handler={},
    allows_comments=True,
    next_step="Restart any session that is open. Gemini CLI runs hooks only in a folder that you trust.",
)
