"""A second import opens only cached bytecode, which stands for its source."""

import re

_BYTECODE = re.compile(r"(.*)/__pycache__/([^/]+?)\.\w+-\d+[^/]*\.pyc")


def is_bytecode(path: str) -> bool:
    """Or the temporary file that becomes it."""
    return ".pyc" in path.partition("/__pycache__/")[2]


def source_of(path: str) -> str | None:
    """The file that cached bytecode stands for, or any other file itself. None if it stands for nothing."""
    if not is_bytecode(path):
        return path
    found = _BYTECODE.fullmatch(path)
    return f"{found[1]}/{found[2]}.py" if found else None
