"""What an agent's file in `agents/` turns its payloads and its transcript into. Paths are absolute."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flight_recorder_proto.tools.rules import Effect
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope

Payload = dict[str, Any]


@dataclass(frozen=True)
class ToolUse:
    name: str
    arguments: Payload
    """With names that the planner knows."""
    id: str = ""
    effect: Effect | None = None
    server: str = ""
    """The MCP server that has the tool."""
    folder: str = ""
    """Where a command runs."""
    sub_agent: str = ""


@dataclass(frozen=True)
class ToolStarting:
    use: ToolUse
    replaces: str = ""
    """The id of a call that turned out to be this one."""


@dataclass(frozen=True)
class ToolEnded:
    use: ToolUse
    result: object = None
    failure: str = ""
    """A word for it, never its text."""
    opened: Iterable[str] = ()
    """Files whose text is in the result, though the arguments do not name them."""
    is_still_running: bool = False


@dataclass(frozen=True)
class Began:
    has_history: bool = False
    """It was resumed or forked."""


@dataclass(frozen=True)
class Prompted:
    text: str


@dataclass(frozen=True)
class Stopped:
    """A turn is over: the main agent's, or a sub-agent's."""

    sub_agent: str = ""
    is_last: bool = False


@dataclass(frozen=True)
class Loaded:
    """The agent gave its model a file or a server's resource, with no tool call."""

    name: str
    text: str = ""
    describes_tools: bool = False


@dataclass(frozen=True)
class Unseen:
    detail: str
    scope: GapScope = ANYTHING


@dataclass(frozen=True)
class Transcript:
    """There may be more to read in it."""

    path: str
    is_required: bool = False


@dataclass(frozen=True)
class Answered:
    """In a transcript: the model was given a call's result."""

    call_id: str = ""
    was_denied: bool = False


Event = ToolStarting | ToolEnded | Began | Prompted | Stopped | Loaded | Unseen | Transcript | Answered


@dataclass(frozen=True)
class CodingAgent:
    name: str
    title: str
    read_payload: Callable[[Payload], Iterable[Event]]
    settings_file: str
    """Under the home folder, or under a project."""
    user_folder: Callable[[], str]
    """That of the user's settings file."""
    gate_event: str
    """The hook that comes before a call."""
    gated_tools: str
    other_tools: str
    """With `gated_tools`, two patterns of which every tool's name matches one."""
    other_events: tuple[str, ...]
    handler: Mapping[str, object]
    """What each hook's definition has besides its command."""
    gate_handler: Mapping[str, object]
    read_row: Callable[[Payload], Iterable[Event]] = lambda row: ()
    is_housekeeping: Callable[[str, Sequence[str]], bool] = lambda path, by: False
    """Whether a change to a file, by the process with these arguments, is the agent's own bookkeeping."""
    session_end_handler: Mapping[str, object] | None = None
    ends_every_command: bool = True
    """A command that ran always gets its second hook."""
    allows_comments: bool = False
    next_step: str = ""
    """What the person must do before the hooks work."""


def field(value: object, *keys: str) -> Any:
    """None where a payload has another shape than was expected."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *keys: str) -> str:
    found = field(value, *keys)
    return found if isinstance(found, str) else ""


def list_at(value: object, *keys: str) -> list[Any]:
    found = field(value, *keys)
    return found if isinstance(found, list) else []


def path_in(folder: str, name: str) -> str:
    return os.path.join(folder, os.path.expanduser(name))


def arguments_of(payload: Payload, *path_keys: str) -> Payload:
    """The tool's input, with these paths made absolute: the host is in another folder."""
    given = payload.get("tool_input")
    arguments = dict(given) if isinstance(given, dict) else {}
    folder = text_at(payload, "cwd")
    return arguments | {key: path_in(folder, name) for key in path_keys if (name := text_at(arguments, key))}


def mcp_server_of(tool: str) -> str:
    """From `mcp__SERVER__TOOL`."""
    return tool.removeprefix("mcp__").rpartition("__")[0] if tool.startswith("mcp__") else ""


def offered_by(servers: Iterable[str]) -> list[Loaded]:
    """A server's instructions and its tools' descriptions reach the model, whether it is called or not."""
    return [Loaded(f"mcp://{server}", describes_tools=True) for server in servers if server]


def any_of(tools: Iterable[str]) -> str:
    return f"^({'|'.join(sorted(tools))})$"


def none_of(tools: Iterable[str]) -> str:
    return f"^(?!({'|'.join(sorted(tools))})$)"
