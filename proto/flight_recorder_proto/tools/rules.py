"""The rule schema: what a tool does, where its name and arguments do not say."""

from typing import Literal

Action = Literal["read", "fetch", "search", "recall", "write", "edit", "remove", "rename", "shell", "none"]
