"""The reference MCP servers, and a bare client for a server behind `flight-recorder mcp`."""

import itertools
import json
import subprocess
from pathlib import Path

from tests.support.environment import BIN, require_program, require_tool


def reference_server(name, *arguments):
    program = require_tool(f"mcp-servers/node_modules/.bin/mcp-server-{name}")
    return [require_program("node"), str(program), *map(str, arguments)]


def proxied(command, *options):
    return [str(BIN / "flight-recorder"), "mcp", *options, "--", *map(str, command)]


def entity(name, observation):
    return {"name": name, "entityType": "note", "observations": [observation]}


class BareClient:
    def __init__(self, command, home, url, **variables):
        own = {"HOME": home, "FLIGHT_RECORDER_URL": url, "FLIGHT_RECORDER_INTENT_TIMEOUT": 30}
        own |= {"MEMORY_FILE_PATH": Path(home, "memory.jsonl"), **variables}
        environment = {name: str(value) for name, value in own.items()}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process, self._ids = (
            subprocess.Popen(command, cwd=home, env=environment, **pipes),
            itertools.count(),
        )

    def start(self):
        client = {"name": "bare", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        self.ask("tools/list")
        return self

    def send(self, line):
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def exchange(self, line):
        self.send(line)
        return self.process.stdout.readline()

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = json.loads(self.exchange(json.dumps(request).encode() + b"\n"))
        while answer.get("id") != request["id"]:
            answer = json.loads(self.process.stdout.readline())
        return answer.get("result", answer)

    def call(self, tool, run=None, /, **arguments):
        """`run` is named as a client names it in `_meta`, so that one connection can serve many."""
        meta = {"_meta": {"flight_recorder.run": run}} if run else {}
        return self.ask("tools/call", name=tool, arguments=arguments, **meta)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            self.rest, self.stderr = self.process.communicate(timeout=60)
        finally:
            self.process.kill()
