"""A second import opens only cached bytecode, which stands for its source."""

import re

_BYTECODE = re.compile(r"(.*)/__pycache__/([^/]+?)\.\w+-\d+[^/]*\.pyc")


def source_of(path: str) -> str | None:
    """The file that cached bytecode stands for, or any other file itself. None if it stands for nothing."""
    if "/__pycache__/" not in path:
        return path
    found = _BYTECODE.fullmatch(path)
    return f"{found[1]}/{found[2]}.py" if found else None
