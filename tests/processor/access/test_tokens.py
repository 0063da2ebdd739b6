"""Tokens, against the real server."""

import asyncio
import re
import stat

import grpc
import pytest
from google.rpc.status_pb2 import Status

from flight_recorder_processor.access import throttle
from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.access.token_changes import create_token as create_in
from flight_recorder_processor.base.errors import Unauthenticated
from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.doctor.access import checks
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.privacy.masking import mask_text
from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("tokens") / "data", config="access.require_ingest_token = true"
    ) as server:
        yield server


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    """Bound to every interface, and reached through loopback."""
    data = tmp_path_factory.mktemp("exposed") / "data"
    with Server(data, "--http", "0.0.0.0:0", "--grpc", "0.0.0.0:0") as server:
        assert server.http_address.startswith("127.0.0.1:") and server.grpc_address.startswith("127.0.0.1:")
        yield server


def get(server, token, path="/events"):
    return plain_http.get(server.url + path, headers=bearer(token))


def over_http(server, token, span=None):
    body = otlp.request(span or otlp.span()).SerializeToString()
    headers = otlp.PROTOBUF | (bearer(token) if token else {})
    return plain_http.post(f"{server.url}/v1/traces", content=body, headers=headers)


def over_grpc(server, token, span=None):
    with grpc.insecure_channel(server.grpc_address) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        metadata = [("authorization", f"Bearer {token}")] if token else []
        try:
            export(otlp.request(span or otlp.span()).SerializeToString(), metadata=metadata, timeout=60)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def chain_of(data):
    with open_store(load_config(data=data)) as store:
        snapshot = Snapshot(store)
        return list(snapshot.scan(snapshot.logs[0]))


def changes_to(data, name):
    return [stored.record.access for stored in chain_of(data) if stored.record.access.target == name]


def test_both_ports_apply_the_same_rules(strict):
    sender, reader = (create_token(strict.data, f"both-{role}", role) for role in ("ingest", "read"))
    forged = sender[:-1] + ("0" if sender[-1] != "0" else "1")
    for token, http_status, grpc_status in [
        (sender, 200, "OK"),
        (ADMIN_TOKEN, 200, "OK"),
        (reader, 403, "PERMISSION_DENIED"),
        (None, 401, "UNAUTHENTICATED"),
        (forged, 401, "UNAUTHENTICATED"),
    ]:
        assert (over_http(strict, token).status_code, over_grpc(strict, token)) == (http_status, grpc_status)


def test_an_otlp_sender_is_refused_in_its_own_format(strict):
    refused = over_http(strict, None)
    assert refused.headers["content-type"] == "application/x-protobuf"
    assert refused.headers["www-authenticate"] == "Bearer"
    assert "--role ingest" in Status.FromString(refused.content).message
    assert "--role ingest" in plain_http.post(f"{strict.url}/v1/logs", json={}).json()["message"]


def test_revoking_needs_no_restart_and_records_keep_the_name(strict):
    token = create_token(strict.data, "builder", "ingest", "usr_42")
    spans = otlp.span(), otlp.span()
    assert (over_http(strict, token, spans[0]).status_code, over_grpc(strict, token, spans[1])) == (200, "OK")
    assert cli("token", "revoke", "builder", "--data", strict.data).code == 0
    assert (over_http(strict, token).status_code, over_grpc(strict, token)) == (401, "UNAUTHENTICATED")

    successor = create_token(strict.data, "builder", "ingest", "usr_43")
    assert [over_http(strict, each).status_code for each in (token, successor)] == [401, 200]
    sent = [record for record in otlp.records_in(strict.data) if record.span_id in {s.span_id for s in spans}]
    assert [(r.source.token, r.source.owner, r.owner) for r in sent] == [("builder", "usr_42", "usr_42")] * 2
    assert [(change.action, change.owner) for change in changes_to(strict.data, "builder")] == [
        ("token_create", "usr_42"),
        ("token_revoke", "usr_42"),
        ("token_create", "usr_43"),
    ]


def test_no_token_is_kept_listed_or_logged(strict):
    token = create_token(strict.data, "hashed.v2", "read")
    assert get(strict, token).status_code == 200
    listed = cli("token", "list", "--data", strict.data)
    assert re.search(r"hashed.v2 +read +local +active", listed.stdout)
    kept = b"".join(path.read_bytes() for path in strict.data.rglob("*") if path.is_file())
    for secret in (token[-48:], ADMIN_TOKEN):
        assert secret.encode() not in kept and secret not in listed.stdout + strict.output
    assert mask_text(f"use {token} now") == "use [masked:api_key] now"


def test_a_token_expires(strict):
    token = create_token(strict.data, "brief", "read", None, "--expires", "3s")
    wait_for(lambda: get(strict, token).status_code == 401, "the token to expire")
    assert get(strict, token).json() == {"error": "The token brief is expired. Ask for a new one."}


def test_a_token_works_until_the_nanosecond_of_its_expiry(data):
    now = [otlp.START]
    with open_recorder(load_config(data=data), clock=lambda: now[0]) as recorder:
        header = "Bearer " + create_in(recorder, "day", "ingest", "usr_1", False, otlp.START + DAY)["token"]
        authenticator = Authenticator(recorder)
        now[0] += DAY - 1
        assert authenticator.authenticate_sender(header, "").owner == "usr_1"
        now[0] += 1
        with pytest.raises(Unauthenticated, match="expired"):
            authenticator.authenticate_sender(header, "")


def test_a_collector_speaks_for_owners_whose_addresses_are_never_chained(strict):
    address = "owner@example.com"
    collector = create_token(strict.data, "collector", "ingest", "ops", "--delegates")
    plain = create_token(strict.data, "plain", "ingest", "ops")
    reader = create_token(strict.data, "by-mail", "read", address)
    for token, run in ((collector, "run_delegated"), (plain, "run_claimed")):
        claims = {"flight_recorder.on_behalf_of": address, "flight_recorder.run": run}
        over_http(
            strict, token, otlp.tool_span("read_file", {"path": "/a"}, attributes=claims)
        ).raise_for_status()
        event = {"source": run, "event_type": "done", "on_behalf_of": address}
        plain_http.post(f"{strict.url}/events", json=event, headers=bearer(token)).raise_for_status()
    assert [run["run"] for run in get(strict, reader, "/api/v1/runs").json()["runs"]] == ["run_delegated"]
    assert [event["source"] for event in get(strict, reader).json()["events"]] == ["run_delegated"]
    assert not any(address.encode() in stored.raw for stored in chain_of(strict.data))


def test_bad_tokens_are_slowed_and_a_good_one_is_not(exposed):
    def delay():
        return float(
            re.search(r"(?m)^\w+_delay_seconds_total (.*)", get(exposed, ADMIN_TOKEN, "/metrics").text)[1]
        )

    assert {get(exposed, "wrong").status_code for _ in range(throttle.FREE_FAILURES)} == {401}
    assert delay() == 0
    assert get(exposed, "wrong").status_code == 401
    assert over_grpc(exposed, "wrong") == "UNAUTHENTICATED"
    assert over_grpc(exposed, ADMIN_TOKEN) == "OK"
    assert delay() == 0.125 + 0.25


def test_the_delay_is_bounded_separate_for_each_peer_and_forgotten():
    now = [0]
    slow = throttle.Throttle(lambda: now[0])
    delays = [slow.fail("a") for _ in range(2000)]
    assert delays[4:10] == [0, 0.125, 0.25, 0.5, 1, 1] and delays[-1] == 1
    assert slow.fail("b") == 0
    now[0] += throttle.FORGET_AFTER_SECONDS + 1
    assert slow.fail("a") == 0


@pytest.mark.parametrize("bound", [{"http": "0.0.0.0:4318"}, {"grpc": "[::]:4317"}])
def test_binding_either_port_beyond_loopback_needs_tokens_on_both(data, bound):
    with open_recorder(load_config(data=data, **bound)) as recorder:
        authenticator = Authenticator(recorder)
        with pytest.raises(Unauthenticated):
            authenticator.authenticate_sender(None, "ipv4:127.0.0.1:5000")
        with pytest.raises(Unauthenticated):
            asyncio.run(authenticator.authenticate("ingest", None, "127.0.0.1", direct=True))
        warned = {check.name for check in checks(recorder.config, recorder.store) if check.level != "ok"}
        assert warned == {"ingest token", "tls"}


def test_a_recorder_bound_to_every_interface_takes_nothing_without_a_token(exposed):
    before = len(otlp.records_in(exposed.data))
    facts = plain_http.post(f"{exposed.url}/api/v1/facts", content=b"", headers=otlp.PROTOBUF)
    assert (over_http(exposed, None).status_code, facts.status_code) == (401, 401)
    assert over_grpc(exposed, None) == "UNAUTHENTICATED" and len(otlp.records_in(exposed.data)) == before
    token = create_token(exposed.data, "sender", "ingest")
    assert (over_http(exposed, token).status_code, over_grpc(exposed, token)) == (200, "OK")


def test_the_first_start_makes_an_admin_token_which_the_variable_replaces(data):
    file = data / "admin.token"
    with Server(data, env={"FLIGHT_RECORDER_ADMIN_TOKEN": ""}) as server:
        token = file.read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert str(file) in server.output and token not in server.output and "code=" not in server.output
        assert get(server, token).status_code == 200
    with Server(data) as server:
        assert [get(server, each).status_code for each in (token, ADMIN_TOKEN)] == [401, 200]
        refused = cli("token", "revoke", "admin", "--data", data)
        assert refused.code == 2 and "FLIGHT_RECORDER_ADMIN_TOKEN" in refused.stderr
    assert [change.detail for change in changes_to(data, "admin")] == ["", "FLIGHT_RECORDER_ADMIN_TOKEN"]


def test_a_revoked_admin_token_is_not_made_again(data):
    def start():
        with open_recorder(load_config(data=data)) as recorder:
            return Authenticator(recorder).sign_in_help("http://127.0.0.1:4318")

    start()
    assert cli("token", "revoke", "admin", "--data", data).code == 0
    assert f"token create NAME --role read --data {data}`" in start()[-1]
    assert [token["status"] for token in cli("token", "list", "--data", data, "--json").json["tokens"]] == [
        "revoked"
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["two words", "--role", "read"], "letters, digits"),
        (["a", "--role", "root"], "root"),
        (["a", "--role", "read", "--owner", ""], "An owner is"),
        (["a", "--role", "read", "--delegates"], "Only an ingest token"),
        (["a", "--role", "read", "--expires", "2001-01-01"], "in the future"),
        (["a", "--role", "read", "--expires", "soon"], "not a time"),
    ],
)
def test_a_mistake_is_named_and_starts_no_log(data, arguments, cause):
    refused = cli("token", "create", *arguments, "--data", data)
    assert refused.code == 2 and cause in refused.stderr and not data.exists()


def test_tokens_can_be_managed_with_no_server(data):
    made = cli("token", "create", "ci", "--role", "ingest", "--data", data)
    assert re.fullmatch(r"frt_ci_[0-9a-f]{48}\n", made.stdout)
    assert "exists" in cli("token", "create", "ci", "--role", "read", "--data", data).stderr
    assert cli("token", "revoke", "other", "--data", data).code == 3
    assert [cli("token", "revoke", "ci", "--data", data).code for _ in range(2)] == [0, 0]
    assert [change.action for change in changes_to(data, "ci")] == ["token_create", "token_revoke"]


def test_nodes_share_tokens_sessions_and_dedupe_keys(postgres, tmp_path):
    config = f'store = "{postgres.new_database()}"'
    with Server(tmp_path / "a", config=config) as one, Server(tmp_path / "b", config=config) as other:
        token = create_token(one.data, "shared", "admin")
        event = {"source": "ci", "event_type": "built", "dedupe_key": "1"}
        sent = [
            plain_http.post(f"{node.url}/events", json=event, headers=bearer(token)) for node in (one, other)
        ]
        assert [(answer.status_code, answer.json()["id"]) for answer in sent] == [
            (status, get(other, token, "/events?source=ci").json()["events"][0]["id"])
            for status in (201, 200)
        ]
        cookies = plain_http.post(f"{one.url}/sign-in", data={"token": token}).cookies
        assert plain_http.get(other.url, cookies=cookies).status_code == 200
        assert cli("token", "revoke", "shared", "--data", one.data).code == 0
        assert get(other, token).status_code == 401
        assert plain_http.get(other.url, cookies=cookies).status_code == 303
