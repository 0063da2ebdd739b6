"""What an MCP server gives without a call: instructions, tools' definitions and resources. A model obeys all.

Everything here takes the protocol's own JSON, so a client and a proxy give one version one hash.
"""

import hashlib
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from flight_recorder_client.base.text import identifier
from flight_recorder_client.resources.accesses import Read, named_access
from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, ORIGIN_INFERRED, Access
from flight_recorder_proto.resources import SERVER_SCHEME, WEB_SCHEMES, is_url
from flight_recorder_proto.tools.server_items import server_address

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


def set_server(access: Access, address: str) -> Access:
    """Says that it went through that server. Of a URI in a scheme of the server's own, nothing is known."""
    access.server = identifier(unquote(address.removeprefix(SERVER_SCHEME)))
    is_location = not is_url(access.path) or access.path.startswith((*WEB_SCHEMES, "file:"))
    access.naming = Access.NAMING_LOCATION if is_location else Access.NAMING_NONE
    return access


def resource_reads(server: object, contents: Iterable[Mapping[str, Any]]) -> list[Read]:
    """For the `contents` in an answer to `resources/read`."""
    reads = []
    for content in contents:
        access = named_access(str(content.get("uri")), ORIGIN_DECLARED, external=True)
        blob, text = content.get("blob"), content.get("text")
        with suppress(ValueError, TypeError):
            access.sha256 = hashlib.sha256(
                encode_text(str(text)) if blob is None else b64decode(blob)
            ).digest()
        reads.append(Read.of(set_server(access, server_address(server))))
    return reads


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


def offer_read(server: object, method: str, listed: object) -> Read:
    """For one page of a list of prompts or resources, whose descriptions a model may be shown too."""
    content = json.dumps(listed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return _learn(f"{server_address(server)}/{method}", content, "", "")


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
