"""What an MCP server says about itself: its instructions and its tools' definitions. A model obeys both.

Everything here takes the protocol's own JSON, so a client and a proxy give one version one hash.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from flight_recorder_client.resources.accesses import Read, named_access
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, ORIGIN_INFERRED, Access

MAX_KNOWN = 4096
# Some frameworks cut a description short.
TELLING_LENGTH = 200

_SHOWN_FIELDS = ("name", "title", "description", "inputSchema", "outputSchema")
_NOT_PLAIN = re.compile(r"\\+[nrt]|[^a-zA-Z0-9]")


class _Description(NamedTuple):
    path: str
    name: str
    text: str


_known: dict[Read, _Description] = {}


def server_address(name: object) -> str:
    return f"mcp://{quote(str(name or 'unnamed'), safe='')}"


def instruction_reads(server: object, instructions: object) -> list[Read]:
    """For the answer to `initialize`. `server` is its `serverInfo.name`."""
    if not isinstance(instructions, str) or not instructions.strip():
        return []
    return [_learn(f"{server_address(server)}/instructions", instructions, "", instructions)]


def definition_reads(server: object, tools: Iterable[Mapping[str, Any]]) -> list[Read]:
    """For the `tools` in an answer to `tools/list`."""
    reads = []
    for tool in tools:
        shown = {field: tool[field] for field in _SHOWN_FIELDS if tool.get(field) is not None}
        content = json.dumps(shown, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        name = str(tool.get("name"))
        address = f"{server_address(server)}/tools/{quote(name, safe='')}"
        reads.append(_learn(address, content, name, str(tool.get("description") or "")))
    return reads


def offered_in(texts: Iterable[str], *, is_definition: bool) -> list[Read]:
    """The reads of what this process was told earlier and now shows a model, as a tool or in a prompt."""
    if not _known:
        return []
    shown = _plain(" ".join(texts))
    found: dict[str, list[tuple[int, Read]]] = {}
    for read, (path, name, text) in _known.copy().items():
        if (text or (is_definition and name)) and name in shown and text[:TELLING_LENGTH] in shown:
            found.setdefault(path, []).append((len(text) if text in shown else -1, read))
    # Of a description and its longer successor, the first is found wherever the second is.
    return [read for each in found.values() for fit, read in each if fit == max(fit for fit, _ in each)]


def _learn(address: str, content: str, name: str, text: str) -> Read:
    data = content.encode(errors="surrogatepass")
    access = named_access(address, ORIGIN_INFERRED, external=True)
    access.MergeFrom(Access(sha256=hashlib.sha256(data).digest(), size=len(data), describes_tools=True))
    _known.pop(inferred := Read.of(access), None)
    _known[inferred] = _Description(address, _plain(name), _plain(text))
    if len(_known) > MAX_KNOWN:
        _known.pop(next(iter(_known.copy())), None)
    access.origin = ORIGIN_DECLARED
    return Read.of(access)


def _plain(text: str) -> str:
    """What survives JSON, indenting, and the renaming of `get-page` to `get_page`."""
    return _NOT_PLAIN.sub("", json.dumps(text)).lower()
