"""The real Claude Code, Codex and Gemini CLI, each with a scratch home, a dummy key and a scripted model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.environment import BIN, require_program, require_tool

MODULES = "coding-agents/node_modules"


class CodingAgent:
    """`run(script, folder)` takes a script of ScriptedProviders, whose calls name the agent's own tools."""

    telemetry_url = ""

    def __init__(self, home):
        self.home, self.servers = Path(home), {}
        self.home.mkdir(parents=True, exist_ok=True)
        folders = [BIN, Path(require_program("node")).parent, Path(shutil.which("git")).parent, "/bin"]
        self.environment = {"HOME": str(home), "PATH": os.pathsep.join(map(str, folders))}
        (self.home / ".gitconfig").write_text("[user]\nname = Dana\nemail = dana@example.com\n")

    def flight_recorder(self, *arguments, cwd=None, **variables):
        """The command line, as the person whose home this is."""
        return self._start([BIN / "flight-recorder", *arguments], cwd or self.home, variables)

    def run(self, script, folder, task="Do the task.", *flags, before=(), **variables):
        """`before` is a command to start it with, such as `flight-recorder run --`."""
        command, needed = self.prepare(script.url, task, flags)
        finished = self._start([*before, *command], folder, needed | variables)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished

    def add_server(self, name, command, **variables):
        """An MCP server, whose tools it may call without asking."""
        variables = {key: str(value) for key, value in variables.items()}
        self.servers[name] = {"command": command[0], "args": command[1:], "env": variables}

    def _start(self, command, folder, variables):
        return subprocess.run(
            list(map(str, command)),
            cwd=folder,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )


class ClaudeCode(CodingAgent):
    name, rules_file = "claude-code", "CLAUDE.md"

    def prepare(self, url, task, flags):
        (program,) = require_tool(f"{MODULES}/@anthropic-ai").glob("claude-code-*/claude")
        off = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_AUTOUPDATER DISABLE_TELEMETRY"
        variables = dict.fromkeys([*off.split(), "DISABLE_ERROR_REPORTING"], "1")
        variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        variables |= self.telemetry(self.telemetry_url) if self.telemetry_url else {}
        tools = ["Bash Read Write Edit WebFetch", *(f"mcp__{name}" for name in self.servers)]
        allowed = ["--allowedTools", " ".join(tools), "--permission-mode", "acceptEdits"]
        allowed += ["--mcp-config", json.dumps({"mcpServers": self.servers})] if self.servers else []
        # Or it would ask its maker's service about each page's host.
        allowed += ["--settings", json.dumps({"skipWebFetchPreflight": True})]
        return [program, *flags, *allowed, "--output-format", "json", "-p", task], variables

    @staticmethod
    def telemetry(url):
        variables = {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_LOG_TOOL_DETAILS": "1"}
        variables |= {"OTEL_LOGS_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
        return variables | {"OTEL_EXPORTER_OTLP_ENDPOINT": url}

    @staticmethod
    def shell(command):
        return "Bash", {"command": command}

    @staticmethod
    def mcp(server, tool, **arguments):
        return f"mcp__{server}__{tool}", arguments

    @staticmethod
    def session_of(finished):
        return json.loads(finished.stdout)["session_id"]


class Codex(CodingAgent):
    name, rules_file = "codex", "AGENTS.md"
    sandbox = "danger-full-access"
    more_config = ""

    def prepare(self, url, task, flags):
        (self.home / ".codex").mkdir(exist_ok=True)
        lines = [self.more_config]
        for name, server in self.servers.items():
            given = {"command": server["command"], "args": server["args"], "required": True}
            given |= {"startup_timeout_sec": 120, "default_tools_approval_mode": "approve"}
            given |= {f"env.{key}": value for key, value in server["env"].items()}
            lines += [f"mcp_servers.{name}.{key} = {json.dumps(value)}" for key, value in given.items()]
        if self.telemetry_url:
            lines.append(f'otel.exporter.otlp-http.endpoint = "{self.telemetry_url}/v1/logs"')
            lines.append('otel.exporter.otlp-http.protocol = "binary"')
        more_config = "\n".join(lines)
        (self.home / ".codex/config.toml").write_text(f"""
model_provider = "scripted"
chatgpt_base_url = "{url}"
check_for_update_on_startup = false
web_search = "disabled"
sandbox_mode = "{self.sandbox}"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
otel.metrics_exporter = "none"
{more_config}
[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
""")
        options = ["--json", "--dangerously-bypass-hook-trust", "-m", "gpt-5.5"]
        program = require_tool(f"{MODULES}/.bin/codex")
        return [program, "exec", *options, *flags, task], {"SCRIPTED_KEY": "dummy"}

    @staticmethod
    def shell(command, **more):
        return "exec_command", {"cmd": command, "login": False, **more}

    @staticmethod
    def mcp(server, tool, **arguments):
        return (f"mcp__{server}", tool), arguments

    @staticmethod
    def session_of(finished):
        return json.loads(finished.stdout.splitlines()[0])["thread_id"]


class Gemini(CodingAgent):
    name, rules_file = "gemini", "GEMINI.md"

    def __init__(self, home):
        super().__init__(home)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        (self.home / ".gemini").mkdir(exist_ok=True)
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))

    def prepare(self, url, task, flags):
        file, more = self.home / ".gemini/settings.json", {"mcpServers": self.servers}
        if self.telemetry_url:
            more["telemetry"] = {"enabled": True, "target": "local", "otlpProtocol": "http"}
            more["telemetry"]["otlpEndpoint"] = self.telemetry_url
        file.write_text(json.dumps(json.loads(file.read_text()) | more))
        options = ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-o", "json"]
        variables = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}
        variables |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        return [require_tool(f"{MODULES}/.bin/gemini"), *options, *flags, "-p", task], variables

    @staticmethod
    def shell(command):
        return "run_shell_command", {"command": command}

    @staticmethod
    def mcp(server, tool, **arguments):
        return f"mcp_{server}_{tool}", arguments

    @staticmethod
    def session_of(finished):
        return json.loads(finished.stdout)["session_id"]
