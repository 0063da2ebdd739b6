"""Real git repositories, in which a person and a real agent process take turns."""

import copy
import json
import subprocess
import sys

from tests.support.cli import cli
from tests.support.environment import ROOT, clean_environment

GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true"}
GIT |= {f"GIT_{who}_{what}": "tester" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Agent:
    def __init__(self, server, **variables):
        command = [sys.executable, "-I", ROOT / "tests/support/acting_agent.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(
            command, env=server.agent_environment(**GIT | variables), text=True, **pipes
        )

    def run(self, folder, steps, claims):
        print(
            json.dumps({"folder": str(folder), "steps": steps, "claims": claims}),
            file=self.process.stdin,
            flush=True,
        )
        return self.process.stdout.readline().strip()


class Repository:
    """`git` is a person at work in it, and `agent` one run."""

    def __init__(self, path, data, agent=None):
        self.path, self.data, self._agent = path, data, agent
        path.mkdir()
        self.git("init", "-q", "-b", "main")
        self.commit("README.md", self.text("read me"))

    def at(self, path):
        """Another work tree of it, or a clone."""
        other = copy.copy(self)
        other.path = path
        return other

    def text(self, words):
        """Content that no other test's log entries have."""
        return f"{words} in {self.path}\n"

    def git(self, *arguments, **variables):
        environment = clean_environment(**GIT, **variables)
        done = subprocess.run(
            ["git", *arguments], cwd=self.path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, name=None, content="", message="Change by a person", **variables):
        if name:
            (self.path / name).write_text(content)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", message, **variables)
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def agent(self, *steps, **claims):
        run = self._agent.run(self.path, steps, claims)
        assert run, "the agent failed"
        return run

    def agent_commits(self, name, words=None):
        return self.agent(("write", name, self.text(words or name)), ("commit",))

    def ask(self, *arguments):
        return cli(*arguments, "--repo", self.path, "--data", self.data)

    def explain(self, target):
        return self.ask("explain", target, "--json").json

    def evidence(self, target="HEAD"):
        return {run["run"]: run["evidence"] for run in self.explain(target)["runs"]}
