"""Models behind gRPC and WebSocket, and replies that a program passes on as they are."""

import asyncio
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import pytest
import requests
import websockets.asyncio.client
import websockets.sync.client
import websockets.sync.server

import flight_recorder as fr
from flight_recorder._context.run_scope import forget_ambient_runs
from tests.instrumentation.agent.test_agent_loops import Chat, write_notes
from tests.support.scripted_providers import ScriptedProviders

GEMINI = "/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"


def gaps_by_run(recording):
    return {fact.record.run: gap.detail for fact in recording.facts for gap in fact.record.gaps}


@pytest.fixture(scope="module")
def grpc_address():
    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.unary_unary_rpc_method_handler(lambda request, context: request)

    server = grpc.server(ThreadPoolExecutor(1), [Echo()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


@pytest.fixture(scope="module")
def socket_url():
    with websockets.sync.server.serve(lambda peer: peer.send(peer.recv()), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_model_behind_grpc_is_a_gap_and_other_services_are_not(grpc_address, recording):
    async def ask():
        async with grpc.aio.insecure_channel(grpc_address) as channel:
            return await channel.unary_unary(GEMINI)(b"hi")

    with grpc.insecure_channel(grpc_address) as channel:
        with fr.run(id="run_other"):
            assert channel.unary_unary("/shop.Orders/List")(b"hi") == b"hi"
        with fr.run(id="run_async"):
            assert asyncio.run(ask()) == b"hi"
        assert channel.unary_unary(GEMINI).with_call(b"hi")[0] == b"hi"
    write_notes()
    forget_ambient_runs()

    (write,) = recording.writes
    assert gaps_by_run(recording) == dict.fromkeys(("run_async", write.run), "a request to a model over gRPC")


def test_a_model_behind_a_websocket_is_a_gap_in_each_run_that_talks_to_it(socket_url, recording):
    realtime = f"{socket_url}/v1/realtime?model=m"

    async def talk():
        async with websockets.asyncio.client.connect(realtime) as peer:
            with fr.run(id="run_async"):
                await peer.send("hi")
            assert await peer.recv() == "hi"
        async with aiohttp.ClientSession() as session, session.ws_connect(realtime) as peer:
            with fr.run(id="run_aiohttp"):
                await peer.send_json("hi")
            assert await peer.receive_json() == "hi"

    asyncio.run(talk())
    for run, url in (("run_sync", realtime), ("run_other", f"{socket_url}/prices")):
        with websockets.sync.client.connect(url) as peer, fr.run(id=run):
            peer.send("hi")
            assert peer.recv() == "hi"
    assert gaps_by_run(recording).keys() == {"run_async", "run_aiohttp", "run_sync"}


def test_a_compressed_reply_that_is_passed_on_raw_agrees_with_its_headers(recording):
    providers = ScriptedProviders()
    try:
        url = f"{providers.script('Fine.').url}/chat/completions"
        response = requests.post(url, json=Chat().body, stream=True)
        body = b"".join(response.raw.stream(64, decode_content=False))
    finally:
        providers.close()
    assert int(response.headers.get("Content-Length", len(body))) == len(body)
    is_compressed = response.headers.get("Content-Encoding") == "gzip"
    assert json.loads(gzip.decompress(body) if is_compressed else body)["choices"]
