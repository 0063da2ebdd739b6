"""Three real servers on one real PostgreSQL."""

import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.store.opening import open_store
from flight_recorder_proto.record_pb2 import KIND_INTENT, KIND_READS, KIND_RUN_START, FactBatch
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.load import SOAK, WORKERS, Load, agent_acts, intent_batch, post
from tests.support.postgres import Postgres
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token
from tests.support.workload import Workload, spans_of

PAGE = "https://example.com/poisoned"
# Where a record lies, and when the recorder stamped it, differ between any two stores.
PLACEMENT = {"log", "seq", "record", "records", "hash", "seal", "recorded", "received", "next", "cursor"}
# So does whether a span arrived after its run was sealed, which each store does on a timer of its own.
PLACEMENT |= {"late"}
# Each deployment has a digest key of its own.
PLACEMENT |= {"result_digest"}


@pytest.fixture(scope="module")
def database():
    """A cluster of its own, because these tests crash it."""
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def nodes(database, tmp_path):
    config = f'store = "{database.new_database()}"\n[manifests]\nsettle_seconds = 0.2\n'
    with ExitStack() as stack:
        yield [stack.enter_context(Server(tmp_path / name, *WORKERS, config=config)) for name in "abc"]


def ask(server, path, **parameters):
    response = httpx.get(server.url + path, params=parameters, headers=bearer(ADMIN_TOKEN), timeout=60)
    assert response.status_code == 200, response.text
    return response


def without_placement(value):
    if isinstance(value, dict):
        return {key: without_placement(item) for key, item in value.items() if key not in PLACEMENT}
    return [without_placement(item) for item in value] if isinstance(value, list) else value


def pieces(request, choices):
    spans = spans_of(request)
    choices.shuffle(spans)
    for start in range(0, len(spans), 9):
        piece = ExportTraceServiceRequest()
        piece.CopyFrom(request)
        del piece.resource_spans[0].scope_spans[0].spans[:]
        piece.resource_spans[0].scope_spans[0].spans.extend(spans[start : start + 9])
        yield piece.SerializeToString()


def test_three_nodes_answer_as_one_sqlite_node_does(nodes, tmp_path):
    choices, workload = random.Random(3), Workload(77)
    requests = [
        workload.batch(
            3,
            first_call=lambda run: ("fetch_url", {"url": PAGE}),
            last_call=lambda run: (
                "write_file",
                {"path": f"memory/{run}.md", "content": f"all of run {run}"},
            ),
        ),
        workload.batch(
            3,
            first_call=lambda run: ("read_file", {"path": f"memory/{run - 3}.md"}),
            last_call=lambda run: ("search", {"query": "rollback \0 'plan'"}),
        ),
    ]
    with Server(tmp_path / "alone") as alone:
        for body in (body for request in requests for body in pieces(request, choices)):
            # Sometimes two nodes, as when an answer is lost and the batch is retried elsewhere.
            for server in (alone, *choices.sample(nodes, choices.choice([1, 2]))):
                assert post(f"{server.url}/v1/traces", body).status_code == 200

        runs = [run["run"] for run in ask(alone, "/api/v1/runs").json()["runs"]]
        questions = [
            ("/api/v1/runs", {}),
            ("/api/v1/audit", {}),
            ("/api/v1/impact", {"target": PAGE}),
            ("/api/v1/explain", {"target": "memory/1.md"}),
            *((f"/api/v1/runs/{run}/{view}", {}) for run in runs for view in ("manifest", "timeline")),
        ]
        for path, parameters in questions:
            one, shared = (
                ask(server, path, **parameters).json() for server in (alone, choices.choice(nodes))
            )
            assert without_placement(shared) == without_placement(one), path
    assert len(runs) == 6
    assert {run["depth"] for run in ask(nodes[0], "/api/v1/impact", target=PAGE).json()["runs"]} == {0, 1}


def test_an_intent_on_one_node_sees_the_reads_that_another_acknowledged(nodes):
    stream = b"split-over-nodes"
    for counter, (server, kind) in enumerate(
        zip(nodes, [KIND_RUN_START, KIND_READS, KIND_INTENT], strict=True)
    ):
        batch = FactBatch.FromString(intent_batch(stream, counter))
        record = batch.facts[0].record
        record.kind = kind
        if kind != KIND_RUN_START:
            (record.reads if kind == KIND_READS else record.writes).add(path=f"/split/{counter}.md")
        assert post(f"{server.url}/api/v1/facts", batch.SerializeToString()).status_code == 200

    [run] = ask(nodes[0], "/api/v1/explain", target="/split/2.md").json()["runs"]

    assert [entry["path"] for entry in run["manifest"]["entries"]] == ["/split/1.md"]


def test_tokens_dedupe_keys_exports_and_the_console_span_the_nodes(nodes, tmp_path):
    sender = bearer(create_token(nodes[0].data, "sender", "ingest"))
    event = {"source": "cron", "event_type": "health", "summary": "all is well", "dedupe_key": "once"}

    answers = [httpx.post(f"{node.url}/events", json=event, headers=sender) for node in nodes[::-1]]

    assert [answer.status_code for answer in answers] == [201, 200, 200]
    assert len({answer.json()["id"] for answer in answers}) == 1
    assert [found["summary"] for found in ask(nodes[0], "/events").json()["events"]] == ["all is well"]
    assert cli("token", "revoke", "sender", "--data", nodes[1].data).code == 0
    wait_for(lambda: httpx.post(f"{nodes[2].url}/events", json=event, headers=sender).status_code == 401)
    assert "all is well" in ask(nodes[1], "/feed").text

    assert agent_acts(nodes[2], tmp_path / "published.txt")
    [run] = cli("explain", tmp_path / "published.txt", "--data", nodes[0].data, "--json").json["runs"]
    keys = [flag for node in nodes for flag in ("--key", cli("key", "--data", node.data).stdout.split()[0])]
    (tmp_path / "export.jsonl").write_bytes(ask(nodes[0], "/api/v1/export", format="jsonl").content)
    (tmp_path / "run.bundle").write_bytes(ask(nodes[2], f"/api/v1/runs/{run['run']}/bundle").content)
    for file in ("export.jsonl", "run.bundle"):
        assert cli("verify", tmp_path / file, *keys, "--json").json["problems"] == []


def wait_until_ready(nodes):
    for node in nodes:
        wait_for(lambda node=node: httpx.get(f"{node.url}/ready", timeout=60).status_code == 200)


def assert_unharmed(nodes, load):
    load.check_against(load_config(data=nodes[0].data))
    assert cli("verify", "--data", nodes[0].data, "--json").json["problems"] == []
    assert not [node.output for node in nodes if '"stack"' in node.output]


def test_a_killed_node_and_a_crashed_database_lose_nothing(nodes, database, tmp_path):
    with Load(nodes) as load:
        for attempt in range(10 if SOAK else 1):
            load.wait_for_progress()
            nodes[attempt % 3].kill()
            load.wait_for_progress()
            nodes[attempt % 3].start()

            database.crash()
            refused = post(f"{nodes[1].url}/v1/traces", Workload(200 + attempt).batch(1).SerializeToString())
            assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
            assert not agent_acts(nodes[2], tmp_path / "refused.txt", timeout=1)
            database.start()
            wait_until_ready(nodes)
        load.wait_for_progress()

    assert_unharmed(nodes, load)


def test_a_database_that_hangs_gets_senders_a_retryable_answer_and_loses_nothing(nodes, database, tmp_path):
    bodies = [Workload(300 + sender).batch(1).SerializeToString() for sender in range(20)]
    with Load(nodes) as load, ThreadPoolExecutor(len(bodies)) as senders:
        load.wait_for_progress()
        with database.frozen():
            refused = senders.map(partial(post, f"{nodes[0].url}/v1/traces"), bodies)
            assert {(answer.status_code, "Retry-After" in answer.headers) for answer in refused} == {
                (503, True)
            }
            intent = post(f"{nodes[1].url}/api/v1/facts", intent_batch(b"while-it-is-hung", 0))
            assert intent.status_code == 503
            assert not agent_acts(nodes[1], tmp_path / "refused.txt", timeout=1)
            assert httpx.get(f"{nodes[2].url}/ready", timeout=60).status_code == 503
        wait_until_ready(nodes)
        load.wait_for_progress()

    assert_unharmed(nodes, load)


def test_a_slow_statement_is_not_taken_for_a_hang(nodes):
    with open_store(load_config(data=nodes[0].data)) as store:
        assert store.index.database.query("SELECT 1 FROM pg_sleep(2.5)") == [(1,)]


def test_the_log_of_a_node_that_is_gone_is_witnessed_verified_and_forwarded(nodes, tmp_path):
    origin = re.search(r"Serving the log (\S+)\.", nodes[2].output)[1]
    assert agent_acts(nodes[2], tmp_path / "published.txt")
    nodes[2].stop()
    size = int(cli("checkpoint", "--data", nodes[2].data).stdout.split("\n")[1])
    shutil.rmtree(nodes[2].data)

    def witnessed():
        report = cli("verify", "--chain-only", "--data", nodes[0].data, "--json").json
        assert report["problems"] == []
        return [log["anchored_size"] for log in report["logs"] if log["origin"] == origin] == [size]

    wait_for(witnessed, "the first node to witness the third")
    config = tmp_path / "config.toml"
    store = load_config(data=nodes[0].data).store
    config.write_text(f'store = "{store}"\n[[destination]]\ntype = "jsonl"\ndirectory = "days"\n')
    finished = cli("destinations", "finish", origin, "--config", config, "--data", tmp_path / "operator")
    assert finished.code == 0, finished.stderr
    reports = [cli("verify", file, "--json").json for file in (tmp_path / "days").rglob("*.jsonl")]
    assert all(report["ok"] for report in reports) and sum(report["records"] for report in reports) == size
