"""Sessions made of payloads, which are given to the installed hooks as an agent would give them."""

import json
import re
import subprocess
import uuid

from tests.support.environment import clean_environment

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
CALL_EVENTS = {"gemini": ("BeforeTool", "AfterTool")}


class HookedSession:
    def __init__(self, agent, home, work, **variables):
        self.id, self.work = str(uuid.uuid4()), work
        self.hooks = json.loads((home / FILES[agent]).read_text())["hooks"]
        self.environment = {"HOME": str(home), "PATH": clean_environment()["PATH"]} | variables
        self.transcript = home / f"{self.id}.jsonl"
        self.transcript.touch()
        self.before, self.after = CALL_EVENTS.get(agent, ("PreToolUse", "PostToolUse"))
        self.has_ids = agent != "gemini"

    def command(self, event, tool=""):
        (group,) = [each for each in self.hooks[event] if re.search(each.get("matcher", ""), tool)]
        return group["hooks"][0]["command"]

    def payload(self, event, **fields):
        common = {"session_id": self.id, "cwd": str(self.work), "transcript_path": str(self.transcript)}
        return json.dumps(common | {"hook_event_name": event} | fields)

    def send(self, event, **fields):
        return self.run(self.command(event, fields.get("tool_name", "")), self.payload(event, **fields))

    def run(self, command, payload):
        return subprocess.run(
            command,
            shell=True,
            cwd=self.work,
            env=self.environment,
            input=payload,
            capture_output=True,
            text=True,
        )

    def announce(self, tool, arguments, **fields):
        """Returns the call's fields, for its second hook."""
        call = {"tool_name": tool, "tool_input": arguments} | fields
        call |= {"tool_use_id": f"call_{uuid.uuid4().hex[:8]}"} if self.has_ids else {}
        answer = self.send(self.before, **call)
        assert (answer.returncode, answer.stdout, answer.stderr) == (0, "", "")
        return call

    def call(self, tool, arguments, response="", act=lambda: None, **fields):
        call = self.announce(tool, arguments, **fields)
        act()
        assert self.send(self.after, **call, tool_response=response).stderr == ""

    def shell(self, command):
        call = self.announce("Bash", {"command": command})
        done = self.run(command, "")
        assert done.returncode == 0, done.stderr
        self.send(self.after, **call, tool_response=done.stdout)

    def write_row(self, **row):
        with self.transcript.open("a") as file:
            print(json.dumps(row), file=file)
