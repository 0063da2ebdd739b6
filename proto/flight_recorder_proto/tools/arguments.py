"""Finds the paths, URLs and queries in a tool's arguments.

A path goes into the chain for good, so text is taken for one only if its key or its shape says that it is.
"""

import posixpath
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from flight_recorder_proto.resources import COMMON_EXTENSION, MAX_PATH, is_url, with_scheme
from flight_recorder_proto.text import REPLACEMENT
from flight_recorder_proto.tools.ranges import plain_key
from flight_recorder_proto.tools.values import structured

# The key of an argument that was passed without a name.
BARE = ""
CONTENT_KEYS = ("content", "contents", "text", "filetext", "data", "body", "code", "second")

_MAX_ENVELOPES = 4
_WRAPPERS = frozenset(
    {"arguments", "args", "input", "inputs", "params", "parameters", "request", "querybundle", "operation"}
)
_PATH_ENDINGS = ("path", "paths", "filename", "filenames", "directory")
_URL_ENDINGS = ("url", "urls", "uri", "uris", "link", "links", "href")
_PATH_KEYS = frozenset({"files", "dir", "folder", "targetfile", "fname", "pathname"})
_SURE_KEYS = frozenset({"path", "paths", "filepath", "filepaths", "filename", "filenames"})
_NOT_PATHS = frozenset({"xpath", "jsonpath", "keypath", "fieldpath", "classpath", "workingdirectory"})
# These may hold a path or any text.
_LOOSE_KEYS = frozenset(
    {BARE, "args", "input", "source", "src", "target", "dest", "destination", "name", "document", "doc"}
    | {"resource", "location", "page"}
)
_FOLDER_KEYS = ("directory", "dir", "folder")
_MAX_FILE_NAME = 255
_MAX_FILE_NAME_WORDS = 4
_PATH_SHAPE = re.compile(r"(?:[A-Za-z]:)?[\w@+~./\\-]+")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,9}$")
_ADDRESS = re.compile(r"(?=.*[/:?])\S+")
_BASE64 = re.compile(r"(?=.*\d)(?=.*[A-Z])(?=.*[a-z])[A-Za-z0-9+/]+={0,2}")
_CUT_ENDING = re.compile(
    rf"(?:{REPLACEMENT}|…|[\[<(][^\[<(]*(?:truncated|\d chars)[^\[<(]*[\]>)])\s*$", re.IGNORECASE
)
_CUT_MARKS = (REPLACEMENT, "…", "]", ">", ")")
_WHOLE_PAIR = re.compile(r'"(\w{1,40})"\s?:\s?("(?:[^"\\]|\\.){0,4096}"|\d{1,18}(?=\s?,))')
_SALVAGED_LENGTH = 16 << 10


class Arguments(NamedTuple):
    named: dict[str, Any]
    """By key in lower case, without `_` or `-`."""
    original: Any
    """Out of its envelopes, but otherwise as sent."""
    cut: bool
    """The text ended before its JSON did."""


def read_arguments(sent: Any) -> Arguments:
    value = structured(sent)
    for _ in range(_MAX_ENVELOPES):
        if (inner := _unwrap(value)) is value:
            break
        value = inner
    if isinstance(value, dict):
        return Arguments({plain_key(key[:64]) or "?": item for key, item in value.items()}, value, False)
    if isinstance(value, str) and value.lstrip().startswith(("{", '["')):
        pairs = _WHOLE_PAIR.findall(value[:_SALVAGED_LENGTH])
        return Arguments({plain_key(key): structured(item) for key, item in reversed(pairs)}, value, True)
    # By position: the resource comes first, and what is written to it second.
    positions = value if isinstance(value, list) else [value]
    return Arguments(dict(zip((BARE, "second"), positions, strict=False)), value, False)


def _unwrap(value: Any) -> Any:
    if isinstance(value, str):
        return structured(value)
    if not isinstance(value, dict):
        return value
    if "input_str" in value:  # LangChain's callback
        return value["inputs"] if isinstance(value.get("inputs"), dict) else value["input_str"]
    if isinstance(keywords := value.get("kwargs"), dict) and "query" not in value:
        match value.get("args"):
            case [dict() as only] if not keywords:
                return only
            case [_, *_] as positions:
                return dict(zip(("source", "second"), positions, strict=False)) | keywords
        return keywords
    if len(value) == 1 or value.keys() - {"_meta"} in ({"name", "arguments"}, {"tool_name", "arguments"}):
        for key, inner in value.items():
            if plain_key(key[:64]) in _WRAPPERS and isinstance(inner := structured(inner), dict):
                return inner
    return value


def is_cut(text: str, cut_at: int | None) -> bool:
    if cut_at is not None and len(text) >= cut_at:
        return True
    ending = text[-60:].rstrip()
    return ending.endswith(_CUT_MARKS) and _CUT_ENDING.search(ending) is not None


def looks_like_resource(text: str) -> bool:
    """For text of which nothing else says that it is a path or a URL."""
    if is_url(text):
        return len(text) <= MAX_PATH and len(text.split()) == 1
    if not is_path_shaped(text):
        return False
    # Not a date, nor a fraction.
    return any(map(str.isalpha, text)) if "/" in text else COMMON_EXTENSION.search(text) is not None


def is_path_shaped(text: str) -> bool:
    return could_be_path(text) and bool(
        _PATH_SHAPE.fullmatch(text) and ("/" in text or ("@" not in text and _EXTENSION.search(text)))
    )


def could_be_path(text: object) -> bool:
    """Tools also take a file's content where they take its path: inline, in base64 or as a `data:` URL."""
    if not isinstance(text, str) or not 0 < len(text) <= MAX_PATH or "\n" in text or text.startswith("data:"):
        return False
    if len(text) <= _MAX_FILE_NAME or is_url(text):
        return True
    return max(map(len, text.replace("\\", "/").split("/"))) <= _MAX_FILE_NAME


def resources_in(named: dict[str, Any], *, of_files: bool) -> list[str]:
    """The paths and URLs. `of_files` says that the tool's name promises one."""
    found: list[str] = []
    for key, value in named.items():
        if key.endswith(_URL_ENDINGS):
            found += [url for text in _texts(value) if (url := _as_url(text.strip(), key))]
        elif key == "file":  # tools that upload give this name to the content itself
            found += [text for text in _texts(value) if _is_not_prose(text) and not _BASE64.fullmatch(text)]
        elif key in _PATH_KEYS or (key.endswith(_PATH_ENDINGS) and key not in _NOT_PATHS):
            found += filter(could_be_path if of_files or key in _SURE_KEYS else _is_not_prose, _texts(value))
    if len(found) == 2 and (folder := text_under(named, *_FOLDER_KEYS)) in found:
        name = found[1 - found.index(folder)]
        return found if is_url(name) else [posixpath.join(folder, name)]
    if found:
        return found
    for key, value in named.items():
        if key in _LOOSE_KEYS or (of_files and len(named) == 1 and key not in CONTENT_KEYS):
            found += [
                text for text in _texts(value) if looks_like_resource(text) or (of_files and _is_file(text))
            ]
    return found


def _is_file(text: str) -> bool:
    if not could_be_path(text):
        return False
    is_short = len(text.rpartition("/")[2].split()) <= _MAX_FILE_NAME_WORDS
    return bool(_PATH_SHAPE.fullmatch(text) or (is_short and COMMON_EXTENSION.search(text)))


def _is_not_prose(text: str) -> bool:
    """A key such as `file` or `career_path` may hold a sentence."""
    return could_be_path(text) and bool(
        " " not in text or text.startswith(("/", "./", "../", "~/")) or COMMON_EXTENSION.search(text)
    )


def _as_url(text: str, key: str) -> str | None:
    if is_url(text):
        return text if "\n" not in text else None
    if is_url(with_scheme(text[: MAX_PATH + 1])):
        return f"https://{text}"
    # An address need have no scheme: `/users?id=7`, `user@host/db`, `npm:left-pad`.
    is_address = key in ("url", "uri") and could_be_path(text) and _ADDRESS.fullmatch(text)
    return text if is_address or looks_like_resource(text) else None


def _texts(value: Any) -> Iterable[str]:
    if isinstance(value, str):
        return (value,)
    elements = value if isinstance(value, list) else ()
    texts = (item.get("path", item.get("url")) if isinstance(item, dict) else item for item in elements)
    return [text for text in texts if isinstance(text, str)]


def text_under(named: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if isinstance(value := named.get(key), str):
            return value
    return None


def query_in(named: dict[str, Any], *, any_name: bool = True) -> str | None:
    """With `any_name`, the only text among the arguments is the query, whatever it is called."""
    keys = ("query", "q", "querystr", "querytext", "searchquery", "searchterm", "pattern", "question")
    query = text_under(named, *keys, "term", "keyword", "keywords", "search", "topic", "text", "input", BARE)
    if query is None:
        query = next((text for key, text in named.items() if "query" in key and isinstance(text, str)), None)
    if (
        query is None
        and any_name
        and len(texts := [text for text in named.values() if isinstance(text, str)]) == 1
    ):
        query = texts[0]
    return query and query.strip()


def configured(arguments: Arguments, dotted_key: str) -> list[str]:
    """The texts under a key that the operator named."""
    value = arguments.original
    if not isinstance(value, dict):
        value = arguments.named.get(plain_key(dotted_key), arguments.named.get(BARE))
    else:
        for key in dotted_key.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        value = arguments.named.get(plain_key(dotted_key)) if value is None else value
    return [str(value)] if type(value) is int else list(_texts(value))
