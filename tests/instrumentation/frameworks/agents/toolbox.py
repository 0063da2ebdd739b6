"""The tools that every agent is given. No agent knows about the recorder."""

import asyncio
import os
import urllib.request
from pathlib import Path

MODEL_URL = os.environ.get("MODEL_URL", "")
MODEL_KEY = "unused"
AGENT = "scribe"
USER = "usr_42"


def read_file(path: str) -> str:
    """Reads a file.

    Args:
        path: Which file.
    """
    return Path(path).read_text()


def fetch_page(url: str) -> str:
    """Fetches a page.

    Args:
        url: Which page.
    """
    with urllib.request.urlopen(url) as response:
        return response.read().decode()


def write_file(path: str, content: str) -> str:
    """Writes a file.

    Args:
        path: Which file.
        content: Its new text.
    """
    Path(path).write_text(content)
    return "written"


async def read_slowly(path: str) -> str:
    """Reads a file, after giving way to other tasks.

    Args:
        path: Which file.
    """
    await asyncio.sleep(0)
    return Path(path).read_text()


def publish(path: str) -> str:
    """Always fails.

    Args:
        path: Which file.
    """
    raise ValueError("CANARY-error")


SYNC_TOOLS = [read_file, fetch_page, write_file, publish]
TOOLS = [*SYNC_TOOLS, read_slowly]
