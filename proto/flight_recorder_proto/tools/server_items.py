"""The things behind an MCP server that one call wrote or read, where its arguments or result name them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.privacy.masking import mask_text
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import SERVER_SCHEME
from flight_recorder_proto.tools.search_results import LIST_KEYS, says_no_hits
from flight_recorder_proto.tools.values import first, structured, text_of

MAX_ITEMS = 1000

_MAX_NAME_LENGTH = 128
_MAX_ENTITY_WORDS = 4
_GRAPH_KEYS = ("entities", "relations", "observations", "deletions")
_ID_KEY = re.compile(r"(?:^|[_-])(?i:ids?)$|[a-z]I[dD]s?$")
# These say whose an item is, and not which.
_OWNERS = ("user", "agent", "app", "run", "session", "request", "account", "tenant", "workspace", "project")


class ServerItem(NamedTuple):
    naming: Access.Naming
    name: str
    value: Any = None
    """All that it holds, if that is known."""
    is_part: bool = False
    """The call is about a part of it, which it outlives."""

    def address_on(self, server: str) -> str:
        """A query's values are kept only as a digest. A key may be a secret, and a long name is content."""
        words = _MAX_ENTITY_WORDS if self.naming == Access.NAMING_ENTITY else 1
        is_short = len(self.name) <= _MAX_NAME_LENGTH and len(self.name.split()) <= words
        if self.naming != Access.NAMING_KEY and is_short and mask_text(self.name) == self.name:
            return f"{server}/{quote(encode_text(self.name), safe=':')}"
        return f"{server}/?item={quote(encode_text(self.name), safe='')}"


def server_address(name: object) -> str:
    return SERVER_SCHEME + quote(str(name or "unnamed"), safe="")


def tool_value(result: Any) -> Any:
    """What a tool returned, out of the protocol's envelope if it is in one."""
    match value := structured(result):
        # The SDKs put any result that is not an object under one key.
        case {"structuredContent": dict() as inner}:
            return (
                inner[key]
                if len(inner) == 1 and (key := next(iter(inner))) in ("result", "content")
                else inner
            )
        case {"content": [*blocks]} | [*blocks] if blocks and all(map(_is_text, blocks)):
            return "\n".join(block["text"] for block in blocks)
    return value


def items_written(named: dict[str, Any], result: Any) -> list[ServerItem]:
    """None of them unless all can be named. `named` has the arguments; `result` is None before the call."""
    value = structured(tool_value(result))
    if names := _graph_arguments(named):
        # The reference server drops an entity whose name is taken, and answers with those that it made.
        made = value.get("entities") if isinstance(value, dict) else value
        return _checked((_entities(made) if "entities" in named else None) or names) or []
    returned = _identified(value, ("id",)) if isinstance(value, dict) else []
    return _checked([*_in_arguments(named), *returned]) or []


def items_read(named: dict[str, Any], result: Any, *, searches: bool) -> list[ServerItem] | None:
    """None if the result may hold something that has no name."""
    value = structured(tool_value(result))
    match value:
        case {"entities": list(entities), "relations": list(relations)}:
            found = _entities(entities)
            if found is None:
                return None
            listed = {item.name for item in found}
            loose = (ends for each in relations if listed.isdisjoint(ends := _names_in(each, "from", "to")))
            return _checked([*found, *(ServerItem(Access.NAMING_ENTITY, n) for ends in loose for n in ends)])
        case str() if searches and says_no_hits(value):
            return []
    listed_items = first(value, *LIST_KEYS) if isinstance(value, dict) else value
    asked = [] if searches else list(_in_arguments(named))
    if isinstance(listed_items, list):
        hits = [_identified(each, ("id", "key")) if isinstance(each, dict) else [] for each in listed_items]
        return _checked([*asked, *(item for hit in hits for item in hit)]) if all(hits) else None
    returned = _identified(value, ("id",)) if isinstance(value, dict) else []
    return _checked([*asked, *returned]) if asked else None


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _graph_arguments(named: dict[str, Any]) -> list[ServerItem]:
    """A relation is kept with both of its ends."""
    given = (each for key in _GRAPH_KEYS if isinstance(named.get(key), list) for each in named[key])
    names = [name for each in given for name in _names_in(each, "name", "entityName", "from", "to")]
    whole = named["entityNames"] if isinstance(named.get("entityNames"), list) else []
    parts = [ServerItem(Access.NAMING_ENTITY, name, is_part=True) for name in names]
    return parts + [ServerItem(Access.NAMING_ENTITY, text_of(name)) for name in whole]


def _entities(listed: Any) -> list[ServerItem] | None:
    if not isinstance(listed, list) or not all(_names_in(each, "name") for each in listed):
        return None
    return [
        ServerItem(Access.NAMING_ENTITY, text_of(each["name"]), [each["name"], each.get("observations")])
        for each in listed
    ]


def _names_in(value: Any, *keys: str) -> list[str]:
    return [name for key in keys if (name := text_of(value.get(key)))] if isinstance(value, dict) else []


def _in_arguments(named: dict[str, Any]) -> Iterator[ServerItem]:
    for key, value in named.items():
        is_id = _ID_KEY.search(key) and not key.startswith(_OWNERS)
        for name in map(text_of, value if isinstance(value, list) else [value]):
            if name and (is_id or key in ("key", "keys")):
                yield ServerItem(Access.NAMING_ID if is_id else Access.NAMING_KEY, name)


def _identified(value: dict[str, Any], keys: tuple[str, ...]) -> list[ServerItem]:
    return list(_in_arguments({key: value[key] for key in keys if key in value}))


def _checked(items: Iterable[ServerItem]) -> list[ServerItem] | None:
    distinct = list({(item.naming, item.name): item for item in items}.values())
    return distinct if len(distinct) <= MAX_ITEMS else None
