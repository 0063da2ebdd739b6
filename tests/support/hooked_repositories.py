"""A repository with the commit hooks, and the environment that puts git inside a run."""

import subprocess
from uuid import uuid4

from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.provenance.queries.timeline import run_detail
from flight_recorder_processor.records.index_terms import run_term
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.git.trailers import parse_trailers
from tests.support.cli import cli
from tests.support.environment import clean_environment
from tests.support.repositories import GIT


class Run:
    """What a tool's subprocess inherits."""

    def __init__(self, server, **variables):
        self.id, self.server = f"run_{uuid4().hex}", server
        context = RunContext(self.id, "agt_x", "usr_42", "lse_1", "Tidy up")
        self.env = server.agent_environment(**context.to_environment() | variables)

    def records(self, kind):
        with open_store(load_config(data=self.server.data)) as store:
            return [s.record for s in Snapshot(store).find(run_term(self.id)) if s.record.kind == kind]

    def detail(self):
        with open_store(load_config(data=self.server.data)) as store:
            return run_detail(Snapshot(store), self.id)


class Repo:
    def __init__(self, path):
        self.path = path

    def attempt(self, *arguments, run=None, **variables):
        env = (run.env if run else clean_environment()) | GIT | variables
        return subprocess.run(["git", *arguments], cwd=self.path, env=env, capture_output=True, text=True)

    def git(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0 and "flight-recorder:" not in done.stderr, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout.strip()

    def stage(self, name, text="text\n"):
        (self.path / name).write_text(text)
        self.git("add", "-A")

    def commit(self, name, *flags, **options):
        self.stage(name, f"{name}\n")
        self.git("commit", "-m", f"Add {name}", *flags, **options)
        return self.head

    def hook(self, path, body):
        file = self.path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh\n{body}\n")
        file.chmod(0o755)

    def cli(self, command):
        result = cli("git", command, "--repo", self.path)
        assert result.code == 0, result.stderr
        return result.stdout

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    @property
    def message(self):
        return self.git("log", "-1", "--format=%B")

    @property
    def runs(self):
        return [trailers.run for trailers in parse_trailers(self.message)]
