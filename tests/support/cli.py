"""Runs `flight-recorder` in this process, which is much quicker than starting Python for each command."""

import io
import json
import sys
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from flight_recorder_processor.cli.main import main


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def cli(*arguments, cwd=None, stdin=""):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2)]
    with (
        chdir(cwd) if cwd else nullcontext(),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, *(stream.buffer.getvalue().decode() for stream in streams))
