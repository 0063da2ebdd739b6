"""`event send`, `event flush` and `fr.status`, against the real server."""

import json
import shutil
import subprocess
import sys

import pytest

from flight_recorder_client.transport import retries
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_processor.cli import event as event_command
from flight_recorder_proto import status_events
from tests.support import plain_http
from tests.support.cli import cli
from tests.support.destinations import HttpStub
from tests.support.environment import free_port
from tests.support.secrets import CORE, SECRETS
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("senders") / "data") as server:
        yield server


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture(autouse=True)
def waits(running, spool, monkeypatch):
    """Points the command at the server, and notes its waits in place of making them."""
    for name, value in {"URL": running.url, "TOKEN": ADMIN_TOKEN, "SPOOL": spool}.items():
        monkeypatch.setenv(f"FLIGHT_RECORDER_{name}", str(value))
    noted = []
    monkeypatch.setattr(event_command, "with_retries", lambda send: retries.with_retries(send, noted.append))
    monkeypatch.setattr(event_command, "ATTEMPT_SECONDS", 60)
    return noted


@pytest.fixture
def down():
    return f"http://127.0.0.1:{free_port()}"


def send(source, *flags):
    return cli("event", "send", "--source", source, "--event-type", "step", *flags)


def events(server, source):
    return plain_http.get(
        f"{server.url}/events", params={"source": source}, headers=bearer(ADMIN_TOKEN)
    ).json()["events"]


def test_flags_and_stdin_make_the_same_event(running):
    fields = {"severity": "error", "agent": "a", "actor": "b", "task_id": "c", "run": "d", "summary": "é"}
    flags = [part for name, value in fields.items() for part in (f"--{name.replace('_', '-')}", value)]
    flags += [
        "--tag",
        "x,y",
        "--tag",
        "z",
        "--metadata",
        '{"n": 1}',
        "--metadata",
        "k=v=w",
        "--dedupe-key",
        "k",
    ]
    first = send("flags", *flags)
    fields |= {
        "source": "flags",
        "event_type": "step",
        "tags": ["x", "y", "z"],
        "metadata": {"n": 1, "k": "v=w"},
    }
    again = cli(
        "event", "send", "--json", stdin="\ufeff" + json.dumps(fields | {"dedupe_key": "k"}, indent=2)
    )
    (event,) = events(running, "flags")
    assert event.items() >= fields.items()
    assert first.stdout.strip() == again.json["id"] == event["id"] and again.json["duplicate"]


def test_a_dry_run_prints_the_masked_payload_and_sends_nothing(running, spool):
    shown = send("dry", "--summary", f"used {SECRETS['github']}", "--tag", "http://10.0.0.1/", "--dry-run")
    assert shown.json == {
        "source": "dry",
        "event_type": "step",
        "severity": "info",
        "summary": "used [masked:api_key]",
        "tags": ["[masked:private_url]"],
    }
    assert events(running, "dry") == [] and not spool.exists()


def test_another_machine_needs_confirming(spool, monkeypatch):
    reached = []
    monkeypatch.setattr(event_command, "send_event", lambda to, *_: reached.append(to.url) or ("id", False))
    remote = ["--url", "https://recorder.example"]
    for refused in (send("far", *remote), cli("event", "flush", *remote)):
        assert refused.code == 2 and "--confirm" in refused.stderr
    assert not reached and not spool.exists()
    send("far", *remote, "--confirm")
    monkeypatch.setenv("FLIGHT_RECORDER_CONFIRM", "1")
    send("far", *remote)
    assert reached == ["https://recorder.example"] * 2


def test_an_outage_is_retried_then_spooled_masked_then_flushed_once(running, spool, waits, down, tmp_path):
    failed = send("outage", "--summary", SECRETS["bearer"], "--url", down)
    assert (failed.code, failed.stdout, failed.stderr.count("\n")) == (
        0,
        "",
        1,
    ) and "spooled" in failed.stderr
    assert waits == pytest.approx([1, 2, 4], rel=0.25) and waits != [1, 2, 4]
    assert send("outage", "--url", down, "--strict").code == 4
    assert not any(CORE in file.read_text() for file in spool.iterdir())
    assert [cli("event", "flush", "--url", down, *strict).code for strict in ([], ["--strict"])] == [0, 4]

    shutil.copytree(spool, tmp_path / "copy")
    assert cli("event", "flush", "--json").json == {"sent": 2, "remaining": 0, "rejected": 0}
    # As if the first flush had died before it removed the files.
    assert cli("event", "flush", "--spool", tmp_path / "copy").code == 0
    replayed = events(running, "outage")
    assert [event["summary"] for event in replayed] == [None, "Bearer [masked:bearer_token]"]
    assert replayed[0]["sent_time"] < replayed[1]["time"] and not list(spool.iterdir())


def test_a_retry_after_a_lost_answer_is_no_second_event(running, monkeypatch, waits):
    really_send = event_command.send_event

    def lose_first_answer(*arguments):
        answer = really_send(*arguments)
        if not waits:
            raise DeliveryError("connection reset", retryable=True)
        return answer

    monkeypatch.setattr(event_command, "send_event", lose_first_answer)
    assert send("lost", "--json").json["duplicate"] and len(events(running, "lost")) == 1


def test_a_refused_token_is_not_retried_and_the_event_waits(running, waits):
    refused = send("denied", "--token", "wrong")
    assert refused.code == 0 and "401" in refused.stderr and waits == []
    assert cli("event", "flush").code == 0 and len(events(running, "denied")) == 1


def test_a_damaged_spool_file_holds_up_no_other(running, spool, down):
    send("damaged", "--url", down)
    (spool / "0.event").write_text("{")
    assert cli("event", "flush", "--json").json.items() >= {"sent": 1, "remaining": 0, "rejected": 1}.items()
    assert len(events(running, "damaged")) == 1


def test_nothing_leaves_when_it_holds_a_secret_or_masking_fails(running, spool, monkeypatch):
    assert send("withheld", "--contains-secret").code == 2
    piped = json.dumps({"source": "withheld", "event_type": "a", "contains_secret": True, "summary": CORE})
    refused = cli("event", "send", "--dry-run", stdin=piped)
    assert (refused.code, refused.stdout) == (2, "") and CORE not in refused.stderr

    def broken(text):
        raise RuntimeError(text)

    monkeypatch.setattr(status_events, "mask_note", broken)
    failed = send(CORE)
    assert failed.code == 0 and "Masking" in failed.stderr and CORE not in failed.stderr
    assert send("withheld", "--strict").code == 4
    assert events(running, "withheld") == [] and not spool.exists()


def run_agent(server, spool, code, **variables):
    settings = {"FLIGHT_RECORDER_TOKEN": ADMIN_TOKEN, "FLIGHT_RECORDER_SPOOL": spool} | variables
    command = [sys.executable, "-c", "import flight_recorder as fr\n" + code]
    done = subprocess.run(command, env=server.agent_environment(**settings), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done.stderr


def test_fr_status_sends_from_inside_a_run_and_never_raises(running, spool):
    code = f"""
import pathlib
class Unprintable:
    def __str__(self):
        raise RuntimeError({CORE!r})
with fr.run(principal="agt_release", on_behalf_of="usr_42") as run:
    for _ in range(2):
        fr.status("checkpoint", summary=run.id, dedupe_key="step-3", metadata={{"at": pathlib.Path("a")}})
fr.status("secret", summary={CORE!r}, contains_secret=True)
fr.status("unmaskable", metadata={{"value": Unprintable()}})
fr.status("long", summary="x" * 3000)
assert fr.flush(60)
"""
    warnings = run_agent(running, spool, code, OTEL_SERVICE_NAME="in-run")
    (event,) = events(running, "in-run")
    assert (event["agent"], event["on_behalf_of"], event["metadata"]) == (
        "agt_release",
        "usr_42",
        {"at": "a"},
    )
    assert event["run"] == event["summary"]
    assert "contains_secret" in warnings and "limit of 2000" in warnings and CORE not in warnings


def test_fr_status_spools_masked_in_an_outage(running, spool, down):
    code = f"fr.status('step', source='spooled', summary={SECRETS['openai']!r})"
    run_agent(running, spool, code, FLIGHT_RECORDER_URL=down)
    assert [CORE in file.read_text() for file in spool.iterdir()] == [False]
    cli("event", "flush")
    assert [event["summary"] for event in events(running, "spooled")] == ["[masked:api_key]"]


def test_fr_status_tries_again_while_the_recorder_is_busy(running, spool):
    def busy_at_first(request):
        taken = 200, b'{"id": "evt_1", "duplicate": false}', {}
        return (503, b"", {}) if stub.attempts < 3 else taken

    # Without the sender's replay of the spool, only the retries can deliver it.
    code = f"""
import os, time
from flight_recorder_client.runs.sender import sender
from flight_recorder_client.transport import retries
retries.RETRY_DELAYS, sender.start = (0.01,) * 3, lambda: None
fr.status("step")
while os.listdir({str(spool)!r}):
    time.sleep(0.01)
"""
    with HttpStub(busy_at_first) as stub:
        assert run_agent(running, spool, code, FLIGHT_RECORDER_URL=stub.url) == ""
    assert (stub.attempts, json.loads(stub.taken[0].body)["source"]) == (4, "python")


def test_with_no_usable_spool_events_still_arrive_and_a_loss_is_told(running, spool, down):
    spool.write_text("a file, where a folder should be")
    code = "for n in range(5): fr.status('step', source='unspooled', summary=str(n))"
    assert "cannot be spooled" in run_agent(running, spool, code)
    assert sorted(event["summary"] for event in events(running, "unspooled")) == list("01234")
    assert "were lost" in run_agent(running, spool, code, FLIGHT_RECORDER_URL=down)
    lost = send("unspooled", "--url", down)
    assert lost.code == 0 and "It is lost" in lost.stderr


def test_fr_status_needs_confirming_for_another_machine(running, spool):
    # With no sockets, a broken check could not reach anything either.
    code = "import socket\nsocket.create_connection = None\nfr.status('step')"
    warnings = run_agent(running, spool, code, FLIGHT_RECORDER_URL="https://recorder.example")
    assert "FLIGHT_RECORDER_CONFIRM" in warnings and not spool.exists()
