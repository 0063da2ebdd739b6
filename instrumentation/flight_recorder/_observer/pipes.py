"""Text that comes through a pipe outside any tool call: standard input, and a subprocess's output."""

import asyncio.subprocess
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any, cast

from flight_recorder._context.scope import current_observation
from flight_recorder._observer.outside_calls import current_reader, file_opened
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.context.remembering import remember
from flight_recorder_client.resources.accesses import Read, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_INFERRED

STANDARD_INPUT = "process://stdin"
# Of input that is taken by the line. More is data to work through, and would push other texts out.
MAX_BYTES_BY_LINE = 1 << 20
_PROGRAM = re.compile(r"\s*([\w./+-]+)(?:\s|$)")
# What they print comes from other people.
_NETWORK_CLIENTS = frozenset({"curl", "wget", "gh", "glab", "http", "https"})


def install(patches: Patches) -> None:
    patches.wrap(subprocess.Popen, "communicate", _communicate)
    patches.wrap(asyncio.subprocess.Process, "communicate", _communicate_async)
    buffer = getattr(sys.stdin, "buffer", None)
    if buffer is not None and hasattr(buffer, "__dict__"):
        patches.replace(buffer, "read", _remembering_input(buffer.read, sys.maxsize))
        # Text is read by the line through this. At a terminal, that is a person typing.
        if hasattr(buffer, "read1") and not os.isatty(0):
            patches.replace(buffer, "read1", _remembering_input(buffer.read1, MAX_BYTES_BY_LINE))


def _communicate(wrapped: Callable[..., Any], process: Any, args: Any, kwargs: Any) -> Any:
    output = wrapped(*args, **kwargs)
    if not own_work.depth and not current_observation():
        _remember_output(process, output)
    return output


async def _communicate_async(wrapped: Callable[..., Any], process: Any, args: Any, kwargs: Any) -> Any:
    output = await wrapped(*args, **kwargs)
    if not own_work.depth and not current_observation():
        _remember_output(process, output)
    return output


@harmless
def _remember_output(process: Any, output: tuple[str | bytes | None, ...]) -> None:
    if isinstance(process, asyncio.subprocess.Process):
        process = cast(Any, process)._transport.get_extra_info("subprocess")  # None under uvloop
    given = getattr(process, "args", "")
    command = given[0] if isinstance(given, list | tuple) else given
    # Only the program's name: the rest of a command line is content.
    found = _PROGRAM.match(os.fsdecode(command)) if isinstance(command, str | bytes | os.PathLike) else None
    program = os.path.basename(found[1]) if found else "sh"
    for text in filter(None, output):
        _remember(text, f"process://{program}", external=program in _NETWORK_CLIENTS)


def _remembering_input(read: Callable[..., bytes], room: int) -> Callable[..., bytes]:
    def read_and_remember(*args: Any) -> bytes:
        nonlocal room
        content = read(*args)
        if room == MAX_BYTES_BY_LINE and content.startswith((b"{", b"[")):
            room = 0  # a protocol, such as MCP's, by which the program is driven
        if content and room > 0 and not own_work.depth:
            room -= len(content)
            _remember_input(content)
        return content

    return read_and_remember


@harmless
def _remember_input(content: bytes) -> None:
    redirected = os.path.realpath("/proc/self/fd/0")
    if os.path.isfile(redirected):
        file_opened(redirected)
    else:
        _remember(content, STANDARD_INPUT)


def _remember(content: str | bytes, name: str, *, external: bool = False) -> None:
    access = named_access(name, ORIGIN_INFERRED, external=external)
    # It may be the whole prompt, and a plain hash would let a guess at that be confirmed.
    access.unhashed = "it came through a pipe"
    remember(content, [Read.of(access)], current_reader())
