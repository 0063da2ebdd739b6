"""`python -m tests.compatibility.make_fixtures FOLDER` writes this version's fixtures into a new folder."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from flight_recorder_processor.base.times import DAY, utc_day
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.notes import Signer
from tests.compatibility.keys import DIGEST_KEY, FIRST_KEY, ORIGIN, SECOND_KEY
from tests.support.cli import cli
from tests.support.entries import span_entry
from tests.support.environment import wait_for
from tests.support.load import post
from tests.support.otlp import request, tool_span
from tests.support.server import ADMIN_TOKEN, Server


def make(target, scratch):
    data, work = scratch / "data", scratch / "work"
    _start_log(data)
    subprocess.run(["git", "init", "-q", work], check=True)
    subprocess.run(
        ["git", "-C", work, "config", "flight-recorder.repository", "example.com/notes"], check=True
    )
    (work / "plan.md").write_text("# Plan\nShip on Friday.\n")
    server = Server(data)

    def agent(name, story="story.py", **variables):
        variables |= {"FLIGHT_RECORDER_TOKEN": ADMIN_TOKEN, "OTEL_TRACES_EXPORTER": "none"}
        subprocess.run(
            [sys.executable, Path(__file__).with_name(story), name],
            cwd=work,
            env=server.agent_environment(**variables),
            check=True,
        )

    def command(*arguments):
        result = cli(*arguments, "--data", data)
        assert result.code == 0, result.stderr
        return result.stdout

    def respond(*arguments):
        # By token, or the log would name this machine's user.
        result = cli(*arguments, "--url", server.url, "--token", ADMIN_TOKEN)
        assert result.code == 0, result.stderr

    with server:
        agent("kept")
        agent("forgotten")
        agent("incident", "incident_story.py")
        now = time.time_ns()
        span = tool_span("read_file", {"path": "faq.md"}, start_time_unix_nano=now, end_time_unix_nano=now)
        assert post(f"{server.url}/v1/traces", request(span).SerializeToString()).status_code == 200
        respond("suspect", "add", "https://evil.example/tips", "--reason", "It gives orders.")
        wait_for(lambda: '"rule":"suspect"' in command("export", "--format", "jsonl"))
        respond("review", "run_kept", "--note", "The post is harmless.")
        wait_for(lambda: command("export", "--format", "jsonl").count('"kind":"manifest"') >= 4)
    agent("spooled", FLIGHT_RECORDER_INTENT="spool", FLIGHT_RECORDER_INTENT_TIMEOUT=0.2)
    command("forget", "--run", "run_forgotten", "--yes")
    command("prune", "--before", utc_day(time.time_ns()), "--yes")

    (target / "store").mkdir(parents=True)
    command("bundle", "run_incident", "-o", target / "run.bundle")
    (target / "export.jsonl").write_text(command("export", "--format", "jsonl"))
    for name in ("records.db", "index.db", "erasable.db", "checkpoint"):
        shutil.copyfile(data / name, target / "store" / name)
    shutil.copytree(scratch / "spool", target / "spool", ignore=shutil.ignore_patterns(".*", "*lock"))


def _start_log(data):
    """Yesterday's part of the log: a record to prune, and a change of key."""
    data.mkdir()
    (data / "digest.key").write_text(DIGEST_KEY)
    with (
        mock.patch.object(Signer, "generate", side_effect=[FIRST_KEY, SECOND_KEY]),
        open_recorder(load_config(data=data, origin=ORIGIN), clock=lambda: time.time_ns() - DAY) as recorder,
    ):
        recorder.writer.append([span_entry(0, path="old.md")])
        recorder.writer.rotate_key()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(sys.argv[1]), Path(folder))
