"""Which run, and whose, a fact belongs to."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider

import flight_recorder as fr
from flight_recorder.frameworks._adapter_api import agent_run, continued_run, export_context
from flight_recorder.testing import capture
from flight_recorder_proto.vocabulary.kinds import kind_name

USERS = [f"usr_{number}" for number in range(50)]


@fr.tool
def read_file(path):
    return Path(path).read_text()


@pytest.fixture
def files(work):
    for user in USERS:
        Path(user).write_text(user)


def assert_each_user_has_a_run_with_only_their_file(recording):
    records = [fact.record for fact in recording.facts]
    seen = {(r.run, r.provenance.on_behalf_of, read.path) for r in records for read in r.reads}
    assert sorted((user, path) for _, user, path in seen) == sorted((user, user) for user in USERS)
    assert len({run for run, _, _ in seen}) == len(USERS)


def test_concurrent_tasks_never_mix(recording, files):
    @fr.tool
    async def publish(path):
        await asyncio.sleep(0)
        await asyncio.get_running_loop().run_in_executor(None, Path(path).read_text)

    async def serve(user):
        async with fr.run(on_behalf_of=user):
            await publish(user)
            await asyncio.to_thread(read_file, user)

    async def main():
        await asyncio.gather(*map(serve, USERS))

    asyncio.run(main())
    assert_each_user_has_a_run_with_only_their_file(recording)


@pytest.mark.parametrize("new_pool", [ThreadPoolExecutor, ThreadPool])
def test_a_shared_pool_never_mixes(recording, files, new_pool):
    def serve(user):
        with fr.run(on_behalf_of=user):
            list(pool.map(read_file, [user]))

    with fr.run(id="run_first"):
        pool = new_pool(2)
        list(pool.map(str, "ab"))
        with pool, ThreadPoolExecutor(8) as requests:
            list(requests.map(serve, USERS))
    assert_each_user_has_a_run_with_only_their_file(recording)


@pytest.mark.parametrize("in_agent", [True, False])
def test_requests_that_share_a_trace_keep_their_users(recording, files, in_agent):
    tracer = TracerProvider().get_tracer("web")
    incoming = trace.set_span_in_context(tracer.start_span("gateway"))

    def handle(user):
        with (
            tracer.start_as_current_span("GET /", incoming, attributes={"enduser.id": user}),
            tracer.start_as_current_span("handler"),
        ):
            call = lambda: tools.submit(read_file, user).result()  # noqa: E731
            agent_run("helper").call(call) if in_agent else call()

    with ThreadPoolExecutor(2) as tools, ThreadPoolExecutor(8) as requests:
        list(requests.map(handle, USERS))
    assert_each_user_has_a_run_with_only_their_file(recording)


def test_agents_of_different_users_inside_one_run_never_mix(recording, files):
    with fr.run(purpose="Serve everyone"):
        for user in USERS:
            agent_run("helper", user_id=user).call(read_file, user)
    assert_each_user_has_a_run_with_only_their_file(recording)


def test_provenance_comes_from_the_run_then_the_request_then_the_environment(recording, monkeypatch):
    def claims():
        known = export_context()
        return known["flight_recorder.principal"], known["flight_recorder.on_behalf_of"]

    monkeypatch.setenv("FLIGHT_RECORDER_ON_BEHALF_OF", "usr_env")
    assert agent_run("scribe").call(claims) == ("scribe", "usr_env")
    monkeypatch.setenv("FLIGHT_RECORDER_PRINCIPAL", "agt_env")
    token = context.attach(baggage.set_baggage("user.id", "usr_request"))
    assert agent_run("scribe").call(claims) == ("agt_env", "usr_request")
    with fr.run(principal="agt_run", on_behalf_of="usr_run"):
        assert agent_run("scribe", user_id="usr_config").call(claims) == ("agt_run", "usr_run")
    context.detach(token)


def test_sub_agents_join_and_a_nested_run_is_a_child(recording):
    with fr.run() as outer, agent_run("helper") as joined, fr.run() as child:
        pass
    parents = {fact.record.run: fact.record.provenance.parent_run for fact in recording.facts}
    assert (joined.id, parents) == (outer.id, {outer.id: "", child.id: outer.id})


def test_a_carried_run_is_joined_but_not_ended_and_hides_addresses(recording):
    with fr.run(on_behalf_of="someone@example.com", lease="lse_1") as run:
        carrier = export_context()
    continued_run(carrier).call(read_file, "later.md")
    assert "someone" not in str(carrier)
    assert [entry.run for entry in recording.reads] == [run.id]
    assert [f.record.ends_run for f in recording.facts if kind_name(f.record.kind) == "run_end"] == [
        True,
        False,
    ]


def test_every_stream_is_numbered_from_its_start_to_its_end(recording):
    with fr.run(), fr.intent("deploy", subject="prod"):
        read_file("later.md")
    numbered = sorted((fact.record.fact_id.counter, kind_name(fact.record.kind)) for fact in recording.facts)
    assert numbered == list(enumerate(["run_start", "intent", "reads", "outcome", "run_end"]))


def test_uninstrumenting_undoes_every_patch():
    import http.client
    import urllib.request

    import aiohttp
    import httpx
    import requests

    owners = [os, threading.Thread, subprocess.Popen, ThreadPoolExecutor, ThreadPool.__base__, TracerProvider]
    owners += [urllib.request.OpenerDirector, http.client.HTTPResponse, requests.Session, httpx.Client]
    owners += [aiohttp.ClientSession]

    def state():
        return [{name: id(value) for name, value in vars(owner).items()} for owner in owners]

    fr.uninstrument()
    before = state()
    with capture():
        assert all(now != then for now, then in zip(state(), before, strict=True))
    assert state() == before


def test_the_light_modules_import_no_sdk():
    code = "import sys, flight_recorder_client.runs.fact_stream; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert (
        "flight_recorder_client.runs.fact_stream" in loaded
        and "opentelemetry" not in loaded
        and "grpc" not in loaded
    )


CALLS_IN_NO_SPAN = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
import flight_recorder as fr
from flight_recorder.testing import capture

trace.set_tracer_provider(TracerProvider())
look = fr.tool(lambda: trace.get_current_span().get_span_context())
with capture():
    first, second = look(), look()
print(first.trace_id == second.trace_id, first.trace_flags.sampled)
"""


@pytest.mark.parametrize(
    ("sampler", "sampled"), [("parentbased_always_on", True), ("parentbased_always_off", False)]
)
def test_calls_in_no_span_share_their_runs_trace_and_the_sampler_still_decides(work, sampler, sampled):
    command, environment = (
        [sys.executable, "-c", CALLS_IN_NO_SPAN],
        os.environ | {"OTEL_TRACES_SAMPLER": sampler},
    )
    assert subprocess.check_output(command, env=environment, text=True) == f"True {sampled}\n"
