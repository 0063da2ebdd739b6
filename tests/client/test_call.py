"""The client alone: no OpenTelemetry, no patching, and one call across two short-lived processes."""

import subprocess
import sys
from hashlib import sha256

from tests.support.environment import free_port

PROGRAM = """
import sys
from pathlib import Path
sys.modules["opentelemetry"] = sys.modules["wrapt"] = None  # importing either now fails

from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.short_lived import taking_part

step, run_id, state = sys.argv[1], sys.argv[2], Path(sys.argv[3])
arguments = {"path": "s3://notes/today.md", "content": "CANARY text"}
with taking_part(RunContext(run_id, "agt_hooked")) as run:
    if step == "before":
        fetch = RecordedCall("fetch_url", {"url": "https://example.com/page"})
        fetch.begin_in(run)
        fetch.end("CANARY page")
        call = RecordedCall("write_file", arguments, call_id="call_1")
        call.begin_in(run)
        state.write_bytes(call.save())
    else:
        RecordedCall.resume(run, state.read_bytes(), arguments).end("done")
"""


def step(agents, name, run, **variables):
    command = [sys.executable, "-c", PROGRAM, name, run, agents.work.parent / "state"]
    environment = agents.environment(**variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_call_begun_in_one_process_is_ended_in_another(agents):
    for name in ("before", "after"):
        done = step(agents, name, "run_two_steps")
        assert (done.returncode, done.stderr) == (0, "")

    by_kind = {record["kind"]: record for record in agents.records("run_two_steps")}
    assert by_kind["outcome"]["intent"] == by_kind["intent"]["fact_id"]
    assert by_kind["outcome"]["span_id"] == by_kind["intent"]["span_id"]
    [run] = agents.ask("explain", "sha256:" + sha256(b"CANARY text").hexdigest())["runs"]
    assert [entry["path"] for entry in run["manifest"]["entries"]] == ["https://example.com/page"]
    assert run["manifest"]["complete"]
    assert b"CANARY" not in (agents.work.parent / "state").read_bytes()


def test_with_no_receipt_the_call_does_not_begin(agents):
    done = step(
        agents,
        "before",
        "run_refused",
        FLIGHT_RECORDER_URL=f"http://127.0.0.1:{free_port()}",
        FLIGHT_RECORDER_INTENT_TIMEOUT=0.2,
    )

    assert "IntentNotRecorded: write_file did not run" in done.stderr
    assert not (agents.work.parent / "state").exists()
