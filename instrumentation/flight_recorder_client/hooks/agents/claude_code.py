"""Claude Code. What it loads by itself is in its transcript, as attachments."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from flight_recorder_client.hooks import events
from flight_recorder_client.hooks.events import Event, Loaded, Payload, field, list_at, text_at

_READING = {"Read", "Grep", "Glob", "LS", "NotebookRead", "WebFetch", "WebSearch", "LSP"}
_READING |= {"ReadMcpResourceTool", "ListMcpResourcesTool", "BashOutput", "TaskOutput"}
# These only steer the session. What a sub-agent does has hooks of its own.
_STEERING = {"Agent", "Task", "Skill", "ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"}
_STEERING |= {"TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "ListAgents", "ReportFindings"}
_WRITING = {"Bash", "PowerShell", "Write", "Edit", "MultiEdit", "NotebookEdit"}
_ATTACHED_FILES = ("file", "edited_text_file", "selected_lines_in_ide", "nested_memory")
_SKILL_FOLDER = re.compile(r"Base directory for this skill: (.+)")
_MATCHING_FILE = re.compile(r"^(.+?)(?::|-\d+-)", re.MULTILINE)
# Not memory, rules, skills or settings, which a later session is told or obeys.
_BOOKS = re.compile(
    r"projects/[^/]+/[^/]+(\.jsonl|/(subagents|tool-results)/.*)|history\.jsonl"
    r"|(backups|sessions|session-env|debug|file-history|statsig|telemetry|plugins/store)(/.*)?"
    r"|(state|paste-cache|image-cache)(/.*)?|stats-cache\.json[^/]*|\.last-[^/]+|[^/]+\.lock"
    # A task list that is not named for its session is shared with others.
    r"|(tasks|todos)/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*"
)
_SCRATCH = re.compile(
    r"/\.claude\.json[^/]*$|/claude-\d+/(.+/tasks/[^/]+\.output|fswatch-probe-[^/]+(/[^/]+)?)$"
    r"|/claude-cli-nodejs/[^/]+/mcp-logs-[^/]+/[^/]+\.(jsonl|txt)$"
)


def read_payload(payload: Payload) -> Iterator[Event]:
    event, transcript = payload.get("hook_event_name"), text_at(payload, "transcript_path")
    sub_agent, is_call = text_at(payload, "agent_id"), "tool_name" in payload
    if event == "SessionStart":
        yield events.Began(has_history=payload.get("source") in ("resume", "fork", "compact"))
    yield events.Transcript(transcript, is_required=event == "Stop")
    if sub_agent and transcript:
        usual = f"{transcript.removesuffix('.jsonl')}/subagents/agent-{sub_agent}.jsonl"
        yield events.Transcript(text_at(payload, "agent_transcript_path") or usual)
    if is_call and payload["tool_name"] in ("Agent", "Task"):
        yield from _definitions(
            payload["cwd"], f"agents/{text_at(payload, 'tool_input', 'subagent_type')}.md"
        )
    if is_call and payload["tool_name"] not in _STEERING:
        use = _use(payload)
        yield events.ToolStarting(use) if event == "PreToolUse" else _ended(use, payload)
    elif event == "UserPromptSubmit":
        yield events.Prompted(text_at(payload, "prompt"))
    elif event == "UserPromptExpansion":
        yield from _skill(text_at(payload, "cwd"), text_at(payload, "command_name"))
    elif event == "InstructionsLoaded":
        yield Loaded(text_at(payload, "file_path"))
    elif event in ("Stop", "SessionEnd") or (event == "SubagentStop" and sub_agent):
        yield events.Stopped(sub_agent, is_last=event == "SessionEnd")


def _use(payload: Payload) -> events.ToolUse:
    name = text_at(payload, "tool_name")
    server = events.mcp_server_of(name)
    arguments = events.arguments_of(payload, *(() if server else ("file_path", "notebook_path", "path")))
    return events.ToolUse(
        name,
        arguments,
        id=text_at(payload, "tool_use_id"),
        effect="read" if name in _READING else "consequential" if name in _WRITING else None,
        server=text_at(arguments, "server") if "McpResource" in name else server,
        folder=text_at(payload, "cwd"),
        sub_agent=text_at(payload, "agent_id"),
    )


def _ended(use: events.ToolUse, payload: Payload) -> events.ToolEnded:
    response = payload.get("tool_response")
    if payload.get("hook_event_name") == "PostToolUseFailure":
        failure = "interrupted" if payload.get("is_interrupt") else "tool_error"
        return events.ToolEnded(use, text_at(payload, "error"), failure)
    match use.name, response:
        case "Bash", dict():
            output = text_at(response, "stdout") + text_at(response, "stderr")
            is_detached = use.arguments.get("run_in_background") or response.get("backgroundTaskId")
            return events.ToolEnded(use, output, is_still_running=bool(is_detached))
        case "Read", {"file": {"startLine": int(first), "numLines": int(count), "totalLines": int(total)}}:
            if count < total:  # it cuts a long file short without being asked
                use.arguments.update(offset=first, limit=count)
            return events.ToolEnded(use, text_at(response, "file", "content"))
        case "Grep" | "Glob", dict():
            names = list_at(response, "filenames") or _MATCHING_FILE.findall(text_at(response, "content"))
            names += [use.arguments.get("path", "")] if response.get("content") else []
            files = list(filter(os.path.isfile, {events.path_in(use.folder, n): 0 for n in names}))
            return events.ToolEnded(use, files, opened=files if use.name == "Grep" else ())
        case "WebFetch", dict():
            return events.ToolEnded(use, text_at(response, "result"))
        case "WebSearch", dict():
            found = [hit for each in list_at(response, "results") for hit in list_at(each, "content")]
            return events.ToolEnded(use, found or response)
    return events.ToolEnded(use, response)


def read_row(row: Payload) -> Iterator[Event]:
    attached, folder = row.get("attachment"), text_at(row, "cwd")
    kind = text_at(attached, "type")
    if kind in ("instructions", "relevant_memories"):
        for file in list_at(attached, "files") + list_at(attached, "memories"):
            yield Loaded(text_at(file, "path"), text_at(file, "content"))
    elif kind in _ATTACHED_FILES:
        text = text_at(attached, "content", "file", "content") or text_at(attached, "content", "content")
        yield Loaded(text_at(attached, "filename") or text_at(attached, "path"), text)
    elif kind == "skill_listing":
        for name in list_at(attached, "names"):
            yield from _skill(folder, name)
    elif kind == "agent_listing_delta":
        yield from _definitions(folder, *(f"agents/{name}.md" for name in list_at(attached, "addedTypes")))
    elif kind == "mcp_resource":
        yield Loaded(text_at(attached, "uri"))
    elif kind in ("mcp_instructions_delta", "deferred_tools_delta"):
        names = list_at(attached, "addedNames")
        yield from events.offered_by(names if kind.startswith("mcp") else map(events.mcp_server_of, names))
    elif tools := list_at(row, "shape", "tools"):
        yield from events.offered_by(events.mcp_server_of(text_at(tool, "name")) for tool in tools)
    elif kind == "hook_additional_context":
        yield events.Unseen("what another hook added")
    elif row.get("type") == "user":
        yield from _read_message(row)


def _read_message(row: Payload) -> Iterator[Event]:
    content = field(row, "message", "content")
    first = content[0] if isinstance(content, list) and content else None
    text = content if isinstance(content, str) else text_at(first, "text")
    if "toolUseResult" in row:
        was_denied = text_at(row, "permissionDecision", "decision") == "reject"
        yield events.Answered(text_at(first, "tool_use_id"), was_denied)
    elif row.get("isMeta") and (skill := _SKILL_FOLDER.match(text)):
        yield Loaded(f"{skill[1]}/SKILL.md", text)
    elif text.startswith("<bash-input>"):
        yield events.Unseen("a command that the person ran")


def _skill(folder: str, name: str) -> Iterator[Loaded]:
    """A built-in one has no file. `a:b` is a plugin's, or a command in a subfolder."""
    plugin, _, short = name.rpartition(":")
    yield from _definitions(folder, f"skills/{name}/SKILL.md", f"commands/{name.replace(':', '/')}.md")
    for version in Path(_user_folder(), "plugins/cache").glob(f"*/{plugin}/*") if plugin else ():
        files = (version / "skills" / short / "SKILL.md", version / "commands" / f"{short}.md")
        yield from (Loaded(str(file)) for file in files if file.is_file())


def _definitions(folder: str, *names: str) -> Iterator[Loaded]:
    homes = [Path(_user_folder()), *(each / ".claude" for each in (Path(folder), *Path(folder).parents))]
    return (Loaded(str(home / name)) for home in homes for name in names if os.path.isfile(home / name))


def _is_housekeeping(path: str, by: Sequence[str]) -> bool:
    inside = os.path.relpath(path, os.path.realpath(_user_folder()))
    if inside.startswith("shell-snapshots/"):  # a shell writes them, for this session alone
        return True
    is_its_own = any(os.path.basename(program) == "claude" for program in by[:1])
    return is_its_own and bool(_BOOKS.fullmatch(inside) or _SCRATCH.search(path))


def _user_folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


AGENT = events.CodingAgent(
    name="claude-code",
    title="Claude Code",
    read_payload=read_payload,
    read_row=read_row,
    is_housekeeping=_is_housekeeping,
    settings_file=".claude/settings.json",
    user_folder=_user_folder,
    gate_event="PreToolUse",
    gated_tools=events.none_of(_READING | _STEERING),
    other_tools=events.any_of(_READING | _STEERING),
    other_events=(
        *("SessionStart", "InstructionsLoaded", "UserPromptSubmit", "UserPromptExpansion"),
        *("PostToolUse", "PostToolUseFailure", "SubagentStop", "Stop", "SessionEnd"),
    ),
    handler={"timeout": 30},
    gate_handler={"onFailure": "block"},
    next_step="Restart any session that is open: Claude Code reads its hooks as it starts.",
)
