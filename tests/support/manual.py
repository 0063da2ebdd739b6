"""The code blocks of the manual's pages, and a terminal to type them into."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from typing import NamedTuple

from tests.support.environment import ROOT

_END = "end of the block, with status "


class Block(NamedTuple):
    language: str
    text: str
    lead_in: str
    """The prose between the block before and this one."""


def blocks_of(page):
    found = re.findall(r"(.*?)^```(\w*)\n(.*?)^```\n", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [Block(language, text, lead_in) for lead_in, language, text in found]


def code_of(page, language):
    return [block.text for block in blocks_of(page) if block.language == language]


class Terminal:
    """One shell, so that its folder, variables and jobs last from block to block."""

    def __init__(self, folder, environment):
        self._shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def type(self, commands):
        """What they print, and whether every one of them succeeded."""
        script = f"failed=0; trap failed=1 ERR\n{{\n{commands}\n}} </dev/null\necho {_END}$failed\n"
        self._shell.stdin.write(script)
        self._shell.stdin.flush()
        printed = ""
        for line in self._shell.stdout:
            before, end, failed = line.partition(_END)
            printed += before
            if end:
                return printed, failed.strip() == "0"
        raise AssertionError(f"the shell ended:\n{printed}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._shell, suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
