"""SIGKILL at random moments, under concurrent load."""

import json
import random
import time

from flight_recorder_processor.config.loading import load_config
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.load import SOAK, Load
from tests.support.server import Server

KILLS = 200 if SOAK else 4
# Frequent checkpoints and seals put more kinds of work in the way of a kill.
CONFIG = "checkpoint_seconds = 0.1\n[manifests]\nsettle_seconds = 0.1\n"


def test_every_acknowledged_record_is_kept_once_and_forwarded(data, tmp_path):
    moments = random.Random(1)
    with (
        Server(tmp_path / "destination") as destination,
        Server(data, "--forward", destination.url, config=CONFIG) as server,
    ):
        with Load([server]) as load:
            for _ in range(KILLS):
                load.wait_for_progress()
                time.sleep(moments.uniform(0, 1.3))
                server.kill()
                assert cli("verify", "--data", data, "--chain-only", "--json").json["problems"] == []
                server.start()
            load.wait_for_progress()

        def delivered():
            statuses = cli("destinations", "--data", data, "--json").json["destinations"]
            return [status["lag_records"] for status in statuses] == [0]

        wait_for(delivered, "the destination to catch up", 600)

    load.check_against(load_config(data=data))
    assert cli("verify", "--data", data, "--json").json["problems"] == []
    lines = map(
        json.loads, cli("export", "--data", destination.data, "--format", "jsonl").stdout.splitlines()
    )
    received = {bytes.fromhex(line["span_id"]) for line in lines if line.get("kind") == "span"}
    assert load.span_ids <= received
    assert len(received - load.span_ids) >= len(load.receipts)
