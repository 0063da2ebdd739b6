"""An agent and a recorder in this process, with real files, processes and git between them."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import flight_recorder as fr
from flight_recorder.testing import capture
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_proto.record_pb2 import FactBatch
from tests.support.cli import cli
from tests.support.otlp import LOCAL_SENDER, accept_facts
from tests.support.work_tree import git


@fr.tool
def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


@fr.tool
def append_note(path, note):
    with open(path, "a") as file:
        file.write(note)


@fr.tool
def shell(command):
    variables = {
        f"GIT_{who}_{what}": "agent" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    variables["GIT_CONFIG_GLOBAL"] = os.devnull
    subprocess.run(command, shell=True, check=True, capture_output=True, env=os.environ | variables)


class Workshop:
    def __init__(self, data, recorder, recording):
        self.data, self.recorder, self.recording = data, recorder, recording
        self._delivered = 0

    def does(self, run, tool, *arguments):
        with fr.run(id=run, principal="agt_coder", on_behalf_of="usr_1"):
            tool(*arguments)

    def commit(self):
        """As a person, with no hook."""
        git(".", "add", "-A")
        git(".", "commit", "-qm", "By hand")
        return git(".", "rev-parse", "HEAD")

    def deliver(self, caller=LOCAL_SENDER):
        facts = self.recording.facts[self._delivered :]
        self._delivered += len(facts)
        for start in range(0, len(facts), 500):
            body = FactBatch(facts=facts[start : start + 500]).SerializeToString()
            assert not accept_facts(self.recorder, caller, body).refusals

    def cli(self, *arguments):
        self.deliver()
        return cli(*arguments, "--data", self.data)

    def authors(self, path, *options):
        return [line["run"] for line in self.cli("blame", path, "--json", *options).json["lines"]]

    def explained(self, target):
        """The exit code, the evidence for each run, and the reason for each that is unknown."""
        done = self.cli("explain", target, "--json")
        runs = {run["run"]: run["evidence"] for run in done.json["runs"]}
        unknown = {
            each["run"]: each["reason"] for each in done.json["unknown"] if each["reason"] != "subprocess"
        }
        return done.code, runs, unknown


@contextmanager
def open_workshop(data):
    with open_recorder(load_config(data=data)) as recorder, capture() as recording:
        yield Workshop(data, recorder, recording)
