"""SIGKILL at random moments, of the server and its workers, under concurrent load and watched agents."""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

from flight_recorder_processor.config.loading import load_config
from tests.support.cli import cli
from tests.support.environment import ROOT, wait_for
from tests.support.load import SOAK, Load
from tests.support.server import Server
from tests.support.work_tree import git

KILLS = int(os.environ.get("SOAK_KILLS") or 200) if SOAK else 4
# Frequent checkpoints and seals put more kinds of work in the way of a kill.
CONFIG = "workers = 2\ncheckpoint_seconds = 0.1\n[manifests]\nsettle_seconds = 0.1\n"
WATCHES = ("tree", "process") if sys.platform == "linux" else ()


@contextmanager
def watched_agents(server, folder):
    """One under each watcher. They keep going through every kill, and none may be refused."""
    stop, agents = folder / "stop", []
    try:
        for watch in WATCHES:
            (work := folder / watch).mkdir()
            (work / "source.md").write_text("source\n")
            # Only a watcher can see what a script reads.
            (work / "step.sh").write_text(f'cat source.md > "{watch}-$1.out"\n')
            git(work, "init", "-q")
            environment = server.agent_environment(
                FLIGHT_RECORDER_WATCH=watch, FLIGHT_RECORDER_INTENT_TIMEOUT=300
            )
            command = [sys.executable, ROOT / "tests/support/watched_agent.py", stop]
            agents.append(subprocess.Popen(command, cwd=work, env=environment))
        yield
        stop.touch()
        assert [agent.wait(300) for agent in agents] == [0] * len(agents)
    finally:
        for agent in agents:
            agent.kill()
    subprocess.run(
        [sys.executable, "-m", "flight_recorder", "flush"], env=server.agent_environment(), check=True
    )


def exported(data):
    return map(json.loads, cli("export", "--data", data, "--format", "jsonl").stdout.splitlines())


def check_watched_writes(data, folder):
    """Each file that a script made has an intent, and a run that read its source."""
    writers, reads = {}, defaultdict(set)
    for record in exported(data):
        reads[record.get("run")].update(read["path"] for read in record.get("reads", ()))
        if record.get("kind") == "outcome" and "intent" in record:
            writers |= {os.path.basename(write["path"]): record["run"] for write in record.get("writes", ())}
    for watch in WATCHES:
        made = [file.name for file in (folder / watch).glob("*.out")]
        assert made and all("source.md" in reads[writers[name]] for name in made)


def test_every_acknowledged_record_is_kept_once_and_forwarded(data, tmp_path):
    moments = random.Random(1)
    with (
        Server(tmp_path / "destination") as destination,
        Server(data, "--forward", destination.url, config=CONFIG) as server,
    ):
        with watched_agents(server, tmp_path), Load([server]) as load:
            for kill in range(KILLS):
                load.wait_for_progress()
                time.sleep(moments.uniform(0, 0.65))
                if kill % 2:
                    moments.choice(server.workers()).kill()
                    load.wait_for_progress()
                time.sleep(moments.uniform(0, 0.65))
                server.kill()
                assert cli("verify", "--data", data, "--chain-only", "--json").json["problems"] == []
                server.start()
            load.wait_for_progress()

        def delivered():
            statuses = cli("destinations", "--data", data, "--json").json["destinations"]
            return [status["lag_records"] for status in statuses] == [0]

        wait_for(delivered, "the destination to catch up", 600)

    load.check_against(load_config(data=data))
    check_watched_writes(data, tmp_path)
    assert cli("verify", "--data", data, "--json").json["problems"] == []
    received = {
        bytes.fromhex(line["span_id"]) for line in exported(destination.data) if line.get("kind") == "span"
    }
    assert load.span_ids <= received
    assert len(received - load.span_ids) >= len(load.receipts)
