"""Walks the application's own list of routes, on a real server that holds two owners' records."""

import base64
import json
import re
from types import SimpleNamespace

import pytest

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.web.app import App, build_app
from flight_recorder_processor.web.routing import Route
from flight_recorder_proto import record_pb2 as pb
from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token

# Written apart from the code: any route that is not listed here must need a token that may read.
PUBLIC = {
    "GET /health",
    "GET /ready",
    "GET /checkpoint",
    "POST /witness/add-checkpoint",
    "POST /witness/rotate-key",
    "GET /witness/{origin_hash}/checkpoint",
    "GET /sign-in",
    "POST /sign-in",
    "GET /sign-in/link",
    "POST /sign-out",
    "GET /static/{name}",
}
OPEN_ON_LOOPBACK = {"POST /v1/traces", "POST /v1/logs", "POST /v1/metrics", "POST /api/v1/facts"}
SENDING = OPEN_ON_LOOPBACK | {"POST /events"}
RESPONDING = {"POST /api/v1/suspects", "POST /api/v1/suspects/remove", "POST /api/v1/reviews"}
RESPONDING |= {"POST /findings", "POST /run", "POST /explain", "POST /impact"}

SHARED_URL = "https://example.com/both-read-this"
# Every word of Bob's that is chained has CHAINED in it, and every erasable one has ERASABLE.
CHAINED, ERASABLE = "bobchained", "boberasable"


def record_work(client, token, chained, erasable, run):
    """A run that searches, reads, writes and commits, a span in its trace, and a status event."""
    common = {
        "run": run,
        "trace_id": run.encode().ljust(16, b"t")[:16],
        "provenance": pb.Provenance(principal=f"agt_{chained}", purpose=f"Do {chained}", agent=chained),
    }
    reads = [pb.Access(path=SHARED_URL, external=True), pb.Access(path=f"/{chained}.md", sha256=b"r" * 32)]
    writes = [pb.Access(path=path, sha256=b"r" * 32) for path in ("/both.md", f"/out-{chained}.md")]
    bodies = [
        {"kind": pb.KIND_RUN_START},
        {"kind": pb.KIND_RETRIEVAL, "retrieval": pb.Retrieval(source=chained, result_count=0)},
        {"kind": pb.KIND_READS, "reads": reads, "gaps": [pb.Gap(reason=1, detail=chained)]},
        {"kind": pb.KIND_OUTCOME, "writes": writes, "call": pb.Call(tool=f"write_{chained}", result=1)},
        {"kind": pb.KIND_COMMIT, "writes": writes, "commit": pb.Commit(id="c" * 40)},
        {"kind": pb.KIND_RUN_END},
    ]
    stream = (run[-6:] + chained).encode().ljust(16)[:16]
    facts = [
        pb.Fact(
            record=pb.Record(
                fact_id=pb.FactId(stream=stream, counter=n),
                start_time_unix_nano=otlp.START + n,
                **common,
                **body,
            ),
            erasable=pb.Erasable(query=f"find {erasable}") if "retrieval" in body else None,
        )
        for n, body in enumerate(bodies)
    ]
    headers = bearer(token) | otlp.PROTOBUF
    sent = client.post(
        "/api/v1/facts", content=pb.FactBatch(facts=facts).SerializeToString(), headers=headers
    )
    assert len(pb.FactReceipts.FromString(sent.content).receipts) == len(facts)
    span = otlp.tool_span("read_file", {"path": f"/span-{chained}.md"}, trace_id=common["trace_id"])
    client.post(
        "/v1/traces", content=otlp.request(span).SerializeToString(), headers=headers
    ).raise_for_status()
    event = {"source": chained, "event_type": "done", "run": run, "summary": erasable, "dedupe_key": run}
    return client.post("/events", json=event, headers=bearer(token)).json()["id"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    with open_recorder(load_config(data=folder / "listing")) as recorder:
        routes = build_app(recorder, Authenticator(recorder), Intake(recorder)).routes
    # A seal comes at a time of its own, and would make two answers differ.
    config = "[manifests]\nsettle_seconds = 86400\nidle_seconds = 86400"
    with (
        Server(folder / "data", config=config) as server,
        plain_http.client(base_url=server.url) as client,
    ):
        tokens = {
            role: create_token(server.data, role, role, "alice")
            for role in ("ingest", "read", "audit", "respond")
        }
        tokens["admin"] = ADMIN_TOKEN
        alices_event = record_work(client, tokens["ingest"], "alicechained", "aliceerasable", "run_alice")
        for role in ("ingest", "read"):
            tokens[f"bob {role}"] = create_token(server.data, f"{CHAINED}-{role}", role, f"usr_{CHAINED}")
        bobs_event = record_work(client, tokens["bob ingest"], CHAINED, ERASABLE, "run_second")
        # Bob also claims Alice's run and her trace.
        record_work(client, tokens["bob ingest"], CHAINED, ERASABLE, "run_alice")
        events = [alices_event, bobs_event]
        yield SimpleNamespace(server=server, client=client, routes=routes, tokens=tokens, events=events)


def ask(world, route, token):
    path = re.sub(r"\{.*?\}", "x", route.path)
    headers = otlp.JSON | (bearer(token) if token else {})
    return world.client.request(route.method, path, headers=headers, content=b"{}" * (route.method == "POST"))


def is_turned_away(answer):
    return answer.status_code in (401, 403) or answer.headers.get("location", "").startswith("/sign-in")


def answers_to(world, token):
    """Every reading route, asked about each owner's things, as pairs of the question and its answer."""
    runs = ["run_alice", "run_second"]
    targets = [
        SHARED_URL,
        "/both.md",
        "c" * 40,
        "sha256:" + "72" * 32,
        *(f"seq:{n}" for n in (8, 18, 20, 27)),
    ]
    topics = [
        [{}],
        [{"run": run} for run in runs],
        [{"target": target} for target in targets] + [{"target": SHARED_URL, "format": "mermaid"}],
        [{"format": form} for form in ("ocsf", "cef", "csv")],
        [{"q": "bob"}, {"search": "bob"}],
    ]

    def answer_to(route, path, question):
        sent = {"json" if route.method == "POST" else "params": question}
        answer = world.client.request(route.method, path, headers=bearer(token), **sent)
        assert answer.status_code < 500, (path, question, answer.text)
        return answer

    for route in world.routes:
        if route.rule not in ("read", "console"):
            continue
        values = world.events if "{id}" in route.path else runs
        for path in dict.fromkeys(re.sub(r"\{.*?\}", value, route.path) for value in values):
            for questions in topics:
                texts = []
                for question in questions:
                    answer = answer_to(route, path, question)
                    yield f"{route.method} {path} {question}", answer
                    texts.append(answer.text)
                    # The first two name things that exist, so one answer to both means that it takes neither.
                    if texts[:1] == texts[1:]:
                        break


@pytest.fixture(scope="module")
def readers_answers(world):
    return dict(answers_to(world, world.tokens["read"]))


def readable(answer):
    """With the records that an export or a bundle carries in base64."""
    raws = re.findall(r'"raw": ?"([^"]+)"', answer.text)
    return answer.text + "".join(base64.b64decode(raw).decode("latin-1") for raw in raws)


def test_each_route_admits_exactly_the_roles_that_its_rule_names(world):
    names = {f"{route.method} {route.path}" for route in world.routes}
    assert names >= PUBLIC | SENDING | {"GET /", "GET /metrics", "GET /events", "GET /api/v1/runs"}
    callers = world.tokens | {"nobody": None, "stranger": "not-a-token"}
    for route in world.routes:
        name = f"{route.method} {route.path}"
        assert (route.rule == "public") == (name in PUBLIC), name
        if name in PUBLIC:
            assert ask(world, route, None).status_code not in (401, 500), name
            continue
        expected = {"ingest", "bob ingest"} if name in SENDING else {"read", "bob read", "audit", "respond"}
        expected = {"respond"} if name in RESPONDING else expected
        expected |= {"admin", "nobody"} if name in OPEN_ON_LOOPBACK else {"admin"}
        # A stranger's token is answered slowly, so one route of each rule stands for the rest.
        first = route is next(other for other in world.routes if other.rule == route.rule)
        tried = {who: token for who, token in callers.items() if first or who != "stranger"}
        admitted = {who for who, token in tried.items() if not is_turned_away(ask(world, route, token))}
        assert admitted == expected, name


def test_a_route_without_a_known_rule_cannot_be_served(recorder):
    with pytest.raises(ValueError, match="GET /new states no known access rule"):
        App([Route("GET", "/new", None, print)], Authenticator(recorder))


def test_a_reader_gets_nothing_of_another_owner_from_any_route(readers_answers):
    own = []
    for question, answer in readers_answers.items():
        assert CHAINED not in readable(answer) and ERASABLE not in readable(answer), question
        assert "run_second" in question or "run_second" not in readable(answer), question
        assert answer.headers["flight-recorder-scoped"] == "true", question
        if answer.status_code == 200 and "alicechained" in readable(answer):
            own.append(question)
        if answer.status_code == 200 and re.match(
            r"\w+ /api/v1/(?!export|.*bundle).*(?<!mermaid'\})$", question
        ):
            assert answer.json()["scoped_to"] == "alice", question
    for part in ("GET / ", "/events", "/manifest", "/explain", "/impact", "/audit", "/export", "/bundle"):
        assert any(part in question for question in own), f"the walk found no data of her own at {part}"


def test_another_owners_work_changes_no_count_in_a_readers_answers(world, readers_answers):
    def texts(found):
        # These say how large the log is, which its public checkpoint says too.
        whole_log = re.compile("/export|/bundle|/integrity")
        return {question: answer.text for question, answer in found if not whole_log.search(question)}

    before = texts(readers_answers.items())
    for run in ("run_alice", "run_third"):
        record_work(world.client, world.tokens["bob ingest"], f"2{CHAINED}", ERASABLE, run)
    after = texts(answers_to(world, world.tokens["read"]))
    assert [question for question in before if before[question] != after.get(question)] == []


@pytest.mark.parametrize("role", ["audit", "admin"])
def test_an_auditor_sees_every_record_but_no_other_owners_text(world, role):
    texts = {question: readable(answer) for question, answer in answers_to(world, world.tokens[role])}
    assert [question for question, text in texts.items() if ERASABLE in text] == []
    for path in ("/", "/events", "/api/v1/runs", "/api/v1/export"):
        assert CHAINED in texts[f"GET {path} {{}}"]


def test_a_reader_learns_nothing_from_what_its_owner_did_as_an_auditor_or_operator(world):
    readers = [world.tokens["read"], create_token(world.server.data, "operators-reader", "read")]
    for role in ("audit", "admin"):
        for path in ("/api/v1/runs/run_second/bundle", "/api/v1/export?run=run_second"):
            assert world.client.get(path, headers=bearer(world.tokens[role])).status_code == 200
    record_work(world.client, world.tokens["bob ingest"], CHAINED, ERASABLE, "run_second_erased")
    assert cli("forget", "--run", "run_second_erased", "--yes", "--data", world.server.data).code == 0

    def exported(token):
        return world.client.get("/api/v1/export?kind=access&kind=erasure", headers=bearer(token)).text

    assert '"run_second"' in exported(ADMIN_TOKEN) and '"run_second_erased"' in exported(ADMIN_TOKEN)
    assert not [token for token in readers if "run_second" in exported(token)]


def test_the_owner_does_see_that_text(world):
    for path in ("/events", "/api/v1/audit", f"/events/{world.events[1]}/raw"):
        assert ERASABLE in world.client.get(path, headers=bearer(world.tokens["bob read"])).text


@pytest.mark.parametrize(
    "path", ["/api/v1/runs/{}/manifest", "/api/v1/runs/{}/bundle", "/events/{}", "/events/{}/raw"]
)
def test_another_owners_thing_is_answered_as_one_that_does_not_exist(world, path):
    names = (world.events[1] if "events" in path else "run_second", "run_absent")
    answers = [world.client.get(path.format(name), headers=bearer(world.tokens["read"])) for name in names]
    assert [answer.status_code for answer in answers] == [404, 404]
    assert answers[0].text.replace(names[0], names[1]) == answers[1].text


def test_an_ingest_token_cannot_add_to_another_owners_run(world):
    manifest = world.client.get(
        "/api/v1/runs/run_alice/manifest", headers=bearer(world.tokens["read"])
    ).json()
    paths = {entry["path"] for entry in manifest["entries"]}
    assert paths == {SHARED_URL, "/alicechained.md", "/span-alicechained.md"}


def test_exports_and_bundles_are_chained_with_who_took_them(world):
    token = create_token(world.server.data, "taker", "read", "alice")
    for path in ("/api/v1/export", "/api/v1/runs/run_alice/bundle"):
        world.client.get(path, headers=bearer(token)).raise_for_status()
    with open_store(load_config(data=world.server.data)) as store:
        snapshot = Snapshot(store)
        taken = [s.record.access for s in snapshot.scan(snapshot.logs[0]) if s.record.source.token == "taker"]
    assert [(access.action, access.target) for access in taken] == [("export", ""), ("bundle", "run_alice")]
    verified = cli("verify", "--data", world.server.data, "--json")
    assert verified.json["ok"], json.dumps(verified.json)
