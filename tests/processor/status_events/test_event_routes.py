"""`/events`, against the real server."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from flight_recorder_client.transport.status_events import masked_event
from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.status_events.feed import find_events
from flight_recorder_processor.status_events.recording import record_event
from flight_recorder_processor.store.snapshot import Snapshot
from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.secrets import CORE, SECRETS
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("events") / "data") as server:
        yield server


@pytest.fixture
def client(running):
    with plain_http.client(base_url=running.url, headers=bearer(ADMIN_TOKEN)) as opened:
        yield opened


def post(client, source, **fields):
    return client.post("/events", json={"source": source, "event_type": "step", **fields})


def summaries(client, **filters):
    return [event["summary"] for event in client.get("/events", params=filters).json()["events"]]


def test_names_are_chained_and_text_is_erasable(running, client):
    names = {"severity": "warning", "agent": "agt", "task_id": "T-1", "run": "run_tiers", "tags": ["a", "b"]}
    text = {"summary": "<b>three</b> steps done", "metadata": {"étape": [3, None]}}
    sent = post(client, "tiers", actor="actor@example.com", dedupe_key="the-key", **names, **text)
    assert (sent.status_code, sent.json()["duplicate"]) == (201, False)
    path = sent.headers["location"]
    assert client.get(path).json().items() >= (names | text | {"actor": "actor@example.com"}).items()
    assert client.get(f"{path}/raw").json().items() >= (names | text | {"dedupe_key": "the-key"}).items()
    (record,) = (record for record in otlp.records_in(running.data) if record.status.source == "tiers")
    assert (record.status.task_id, record.source.token) == ("T-1", "admin")
    assert not any(word in str(record) for word in ("three", "tape", "actor@", "the-key"))

    assert cli("forget", "--run", "run_tiers", "--yes", "--data", running.data).code == 0
    erased = client.get(path).json()
    assert (erased["summary"], erased["metadata"], erased["erasable"]) == (None, None, "absent")
    assert erased["actor"].startswith("person_") and erased["task_id"] == "T-1"
    assert client.get(f"{path}/raw").status_code == 404 and summaries(client, q="three") == []
    assert not any(b"steps done" in file.read_bytes() for file in running.data.rglob("*") if file.is_file())


def test_a_repeat_is_one_event_under_concurrency_and_across_a_restart(running, client):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: post(client, "repeat", dedupe_key="k", summary=str(n)), range(16)))
    running.kill()
    running.start()
    answers.append(post(client, "repeat", dedupe_key="k"))
    assert sorted((a.status_code, a.json()["duplicate"]) for a in answers) == [(200, True)] * 16 + [
        (201, False)
    ]
    assert len({answer.json()["id"] for answer in answers}) == len(summaries(client, source="repeat")) == 1


def test_each_part_of_the_identity_and_the_owner_make_a_new_event(running, client):
    base = {"source": "parts", "event_type": "a", "agent": "a", "task_id": "a", "dedupe_key": "a"}
    events = [base, *(base | {field: "b"} for field in base), *[base | {"dedupe_key": None}] * 2]
    # These differ only in what masking removes.
    events += [base | {field: f"http://10.0.0.{n}/"} for field in ("task_id", "dedupe_key") for n in (1, 2)]
    assert {client.post("/events", json=event).status_code for event in events} == {201}
    assert client.post("/events", json=events[-1]).status_code == 200
    other = bearer(create_token(running.data, "other", "ingest", "usr_other"))
    assert client.post("/events", json=base, headers=other).status_code == 201


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"contains_secret": True, "summary": CORE}, 422, "contains_secret"),
        ({"contains_secret": "yes"}, 422, "true or false"),
        ({"summary": "x" * 2001}, 413, "limit of 2000 characters"),
        ({"metadata": {"log": "x" * 300_000}}, 413, "limit of 16384 bytes"),
        ({"tags": ["t"] * 33}, 413, "limit of 32 tags"),
        ({"source": " "}, 422, "source is required"),
        ({"event_type": None}, 422, "event_type is required"),
        ({"dedup_key": "k"}, 422, "Did you mean dedupe_key?"),
        ({SECRETS["github"]: 1}, 422, "no field"),
        ({"tags": "a"}, 422, "list of strings"),
        ({"metadata": {"a": float("nan")}}, 422, "finite numbers"),
        ({"metadata": {"a": json.loads("[" * 20 + "]" * 20)}}, 422, "8 levels"),
        (b"[]", 400, "one JSON object"),
        (b'{"source": ', 400, "line 1"),
        (b"[" * 16_000, 400, "JSON"),
        (b'{"source": "\xff"}', 400, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause_and_stores_nothing(running, client, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps({"source": "a", "event_type": "b"} | body)
    before = len(otlp.records_in(running.data))
    refused = client.post("/events", content=content, headers=otlp.JSON)
    assert refused.status_code == status and cause in refused.json()["error"] and CORE not in refused.text
    assert len(otlp.records_in(running.data)) == before


def test_the_recorder_masks_every_field(running, client):
    more = [f"http://10.0.0.7/{CORE}", f"https://example.com/login?code={CORE}", f"session_id={CORE}"]
    names = (
        "source",
        "event_type",
        "severity",
        "agent",
        "actor",
        "on_behalf_of",
        "task_id",
        "run",
        "dedupe_key",
    )
    for secret in [*SECRETS.values(), *more]:
        event = dict.fromkeys([*names, "summary"], secret) | {
            "tags": [secret],
            "metadata": {secret: [secret]},
        }
        path = client.post("/events", json=event).headers["location"]
        shown = client.get(path).text + client.get(f"{path}/raw").text
        assert "[masked:" in shown and CORE.lower() not in shown.lower()
    assert CORE not in str(otlp.records_in(running.data)) + running.output
    assert not any(CORE.encode() in file.read_bytes() for file in running.data.rglob("*") if file.is_file())


@pytest.mark.parametrize("field", ["source", "event_type", "agent", "actor", "task_id", "run", "tag"])
def test_names_that_masking_makes_alike_stay_apart_and_can_be_found(running, client, field):
    def send(name, prepare):
        named = {"tags": [name]} if field == "tag" else {field: name}
        return client.post(
            "/events", json=prepare({"source": "a", "event_type": "b", "summary": name[-1]} | named)
        )

    first, second = (f"http://10.0.0.9/{field}/{number}" for number in (1, 2))
    # One sender masks, and one leaves that to the recorder.
    paths = [
        send(name, prepare).headers["location"]
        for name in (first, second)
        for prepare in (dict, masked_event)
    ]
    shown = [client.get(path).json() for path in paths]
    names = [event["tags"][0] if field == "tag" else event[field] for event in shown]
    assert names[0] == names[1] != names[2] == names[3]
    assert re.fullmatch(r"\[masked:private_url]~[0-9a-f]{16}", names[0])
    assert summaries(client, **{field: first}) == summaries(client, **{field: names[0]}) == ["1", "1"]
    assert not any(b"fr-digest" in file.read_bytes() for file in running.data.rglob("*") if file.is_file())


def test_filters(client):
    first = {"severity": "ERROR", "agent": "a1", "actor": "p@example.com", "task_id": 7, "run": "run_f"}
    post(client, "filters", summary="Straße 100% done", tags=["x", "y"], **first)
    middle = post(client, "filters", summary="middle", tags=["x"], metadata={"k": 'a "needle"'}).json()["id"]
    post(client, "filters", summary="last", event_type="other")
    moment = client.get(f"/events/{middle}").json()["time"]

    def found(**filters):
        return [summary[:4] for summary in summaries(client, source="filters", **filters)]

    assert found() == found(agent="") == ["last", "midd", "Stra"]
    for name, value in first.items():
        assert found(**{name: value}) == ["Stra"], name
    assert found(event_type="other") == ["last"]
    assert (found(tag="x"), found(tag=["x", "y"]), found(tag="z")) == (["midd", "Stra"], ["Stra"], [])
    assert (found(q="STRASSE"), found(q="%"), found(q='"needle"'), found(q="_")) == (
        ["Stra"],
        ["Stra"],
        ["midd"],
        ["Stra"],
    )
    assert (found(since=moment), found(until=moment)) == (["last", "midd"], ["Stra"])
    assert (found(since="1h"), found(until="1h")) == (found(), [])


@pytest.mark.parametrize("query", ["sorce=a", "limit=0", "limit=x", "cursor=zz", "since=yesterday"])
def test_a_bad_filter_is_refused(client, query):
    assert client.get(f"/events?{query}").status_code == 400


def test_pages_are_stable_while_events_arrive(running, client):
    for number in range(7):
        post(client, "pages", summary=str(number))
    seen, cursor = [], ""
    while cursor is not None:
        page = client.get("/events", params={"source": "pages", "limit": 3, "cursor": cursor}).json()
        seen.append([event["summary"] for event in page["events"]])
        cursor = page["next_cursor"]
        post(client, "pages", summary="newer")
        assert cli("reindex", "--data", running.data).code == 0
    assert seen == [["6", "5", "4"], ["3", "2", "1"], ["0"]]


def test_text_search_does_not_reach_another_owners_text(running, client):
    other = bearer(create_token(running.data, "private", "ingest", "usr_private"))
    sent = client.post(
        "/events", json={"source": "theirs", "event_type": "a", "summary": "quince"}, headers=other
    )
    assert (summaries(client, q="quince"), summaries(client, source="theirs")) == ([], [None])
    assert client.get(sent.headers["location"]).json()["erasable"] == "hidden"
    assert client.get(sent.headers["location"] + "/raw").status_code == 403


def test_with_the_erasable_tier_off_an_event_keeps_only_its_names(data):
    with open_recorder(load_config(data=data, erasable=False)) as recorder:
        record_event(recorder, OPERATOR, b'{"source": "ci", "event_type": "built", "summary": "text"}')
        (event,) = find_events(Snapshot(recorder.store), recorder.digest_key, []).events
    assert (event.source, event.summary, event.erasable) == ("ci", None, "absent")
