"""Reads JSON of any shape without failing."""

import json
from typing import Any

Json = dict[str, Any]


def field(value: object, *spellings: str) -> Any:
    """The first that is present. Google takes both camelCase and snake_case."""
    if isinstance(value, dict):
        for name in spellings:
            if (found := value.get(name)) is not None:
                return found
    return None


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def text_of(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
