import httpx
import pytest

from flight_recorder_processor.base.callers import LOCAL_SENDER, Caller
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto import record_pb2 as pb
from flight_recorder_proto.privacy.digests import format_unkeyed, unkeyed_digest
from tests.support.otlp import JSON, PROTOBUF, accept_facts, erasable_of, ingest, span
from tests.support.secrets import CORE, EMAIL, SECRETS
from tests.support.server import ADMIN_TOKEN

COUNTERS = iter(range(10**6))


def fact(kind=pb.KIND_READS, erasable=None, **fields):
    defaults = {"run": "run_a", "fact_id": {"stream": b"s" * 16, "counter": next(COUNTERS)}}
    return pb.Fact(record=pb.Record(kind=kind, **defaults | fields), erasable=erasable)


def batch(*facts):
    return pb.FactBatch(facts=facts).SerializeToString()


def send(log, body, caller=LOCAL_SENDER):
    before = log.writer.size
    answer = accept_facts(log, caller, body)
    return answer, list(Snapshot(log.store).scan(log.writer.log, before))


def test_a_receipt_names_the_durable_record_and_a_resend_gets_the_same(live):
    body = batch(fact(pb.KIND_INTENT, call={"tool": "deploy"}))
    first, second = (httpx.post(f"{live.url}/api/v1/facts", content=body, headers=PROTOBUF) for _ in range(2))
    assert first.headers["content-type"] == PROTOBUF["Content-Type"]
    [receipt], [again] = (pb.FactReceipts.FromString(answer.content).receipts for answer in (first, second))
    assert (again.seq, again.hash, again.duplicate) == (receipt.seq, receipt.hash, True)
    assert len(receipt.hash) == 32 and not receipt.duplicate


def test_a_broken_request_is_refused_with_its_cause(live):
    broken = httpx.post(f"{live.url}/api/v1/facts", content=b"\x0a\xff", headers=PROTOBUF)
    assert broken.status_code == 400 and "FactBatch" in broken.json()["error"]
    assert httpx.post(f"{live.url}/api/v1/facts", content=b"{}", headers=JSON).status_code == 415


def test_metrics_count_intents_denials_and_tainted_writes(live):
    def read_metrics():
        text = httpx.get(f"{live.url}/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}).text
        pairs = (line.rpartition(" ") for line in text.splitlines() if line.startswith("flight_recorder_"))
        return {name.removeprefix("flight_recorder_"): float(value) for name, _, value in pairs}

    before = read_metrics()
    body = batch(
        fact(pb.KIND_OUTCOME, run="clean", writes=[{"path": "a"}]),
        fact(reads=[{"path": "https://example.com/", "external": True}]),
        fact(pb.KIND_INTENT, writes=[{"path": "a"}]),
        fact(pb.KIND_OUTCOME, writes=[{"path": "a"}]),
        fact(pb.KIND_POLICY_DENIAL, decision={"effect": "deny"}),
        fact(pb.KIND_PRUNE),
    )
    for _ in range(2):
        httpx.post(f"{live.url}/api/v1/facts", content=body, headers=PROTOBUF)
    grown = {name: value - before.get(name, 0) for name, value in read_metrics().items()}
    assert grown["tainted_writes_total"] == grown["denials_total"] == 1
    assert (
        grown['ingest_accepted_total{signal="facts"}']
        == grown['ingest_duplicates_total{signal="facts"}']
        == 5
    )
    assert grown['ingest_refused_total{reason="invalid_item",signal="facts"}'] == 2
    assert grown["intent_seconds_count"] == 2


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (fact(pb.KIND_DAY_SEAL), "`day_seal` is not a kind of fact"),
        (fact(pb.KIND_SPAN), "`span` is not a kind of fact"),
        (fact(pb.KIND_STATUS), "POST /events"),
        (fact(fact_id={}), "fact_id"),
        (fact(reads=[{"path": "a", "sha256": b"short"}]), "`sha256` must be 32 bytes"),
        (fact(writes=[{"path": "a", "kept_sha256": b"short"}]), "`kept_sha256` must be 32 bytes"),
        (fact(call={"arguments": {"hmac": b"f" * 16}}), "must hold a `sha256`"),
        (fact(run="BAD"), "not UTF-8"),
    ],
)
def test_a_bad_fact_is_refused_alone(log, bad, reason):
    answer, stored = send(log, batch(fact(), bad, fact()).replace(b"BAD", b"\xff\xfe\xfd"))
    [refusal] = answer.refusals
    assert reason in refusal.reason and refusal.fact_id == bad.record.fact_id
    assert len(answer.receipts) == len(stored) == 2


def test_a_sender_cannot_set_what_is_the_recorders(log):
    forged = fact(
        seq=99, owner="other", conflict=True, spooled=True, prune={"before_seq": 5}, otlp={"span": b"x"}
    )
    forged.record.MergeFromString(b"\xfa\x7f\x06hidden")
    _, [stored] = send(log, batch(forged))
    record = stored.record
    assert (record.seq, record.owner, record.conflict, record.spooled) == (stored.seq, "local", False, True)
    assert not record.HasField("prune") and not record.HasField("otlp") and b"hidden" not in stored.raw


def test_digests_are_keyed_and_people_get_the_pseudonym_that_spans_give(log):
    session = unkeyed_digest("session", "thread-7")
    _, [stored] = send(log, batch(fact(provenance={"on_behalf_of": EMAIL, "conversation": session})))
    provenance = stored.record.provenance
    assert session.sha256 not in stored.raw and provenance.on_behalf_of == log.digest_key.pseudonym(EMAIL)
    assert [(name.key, name.value) for name in erasable_of(log, stored).names] == [
        (provenance.on_behalf_of, EMAIL)
    ]
    for person in (EMAIL, format_unkeyed(unkeyed_digest("person", EMAIL))):
        [of_span] = ingest(log, span(attributes={"user.id": person, "session.id": "thread-7"}))
        assert of_span.record.provenance.on_behalf_of == provenance.on_behalf_of
        assert of_span.record.provenance.conversation == provenance.conversation


def test_only_a_delegating_token_chooses_the_owner(log):
    for delegates, owner in ((False, "collector"), (True, "usr_42")):
        caller = Caller("ingest", "collector", "token", delegates)
        _, [stored] = send(log, batch(fact(provenance={"on_behalf_of": "usr_42"})), caller)
        [of_span] = ingest(log, span(attributes={"enduser.id": "usr_42"}), caller=caller)
        assert stored.record.owner == of_span.record.owner == owner


def fill_every_string(message, text):
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        repeated = hasattr(value, "append")
        if field.type == field.TYPE_STRING:
            value.append(text) if repeated else setattr(message, field.name, text)
        elif field.message_type and field.message_type.name != "Digest":
            fill_every_string(value.add() if repeated else value, text)


@pytest.mark.parametrize("kind", SECRETS)
def test_a_secret_in_every_string_of_a_fact_is_kept_nowhere(log, kind):
    planted = fact(pb.KIND_OUTCOME)
    fill_every_string(planted, f"x {SECRETS[kind]}")
    _, [stored] = send(log, batch(planted))
    assert CORE.encode() not in stored.raw + erasable_of(log, stored).SerializeToString()


def test_strings_are_bounded_and_altered_names_stay_distinct(log):
    paths = ["d/" * 5000 + end for end in "ab"] + ["img/icon@2x.png", "https://u:p@example.com/a?id=7#top"]
    _, [stored] = send(
        log, batch(fact(reads=[{"path": path} for path in paths], provenance={"purpose": "p" * 10**5}))
    )
    first, second, image, page = stored.record.reads
    assert first.path == second.path and len(first.path) == 4096 and first.identity != second.identity
    assert (image.path, page.path) == ("img/icon@2x.png", "https://example.com/a?id=REDACTED")
    assert page.identity == log.digest_key.digest("identity", "https://example.com/a?id=7")
    assert len(stored.record.provenance.purpose) == 2048


def test_every_hash_of_a_write_is_kept_as_it_came(log):
    write = pb.Access(path="a", sha256=b"a" * 32, result_sha256=b"b" * 32, kept_sha256=b"c" * 32)
    _, [stored] = send(log, batch(fact(pb.KIND_OUTCOME, writes=[write])))
    assert list(stored.record.writes) == [write]


def test_an_enum_value_from_a_later_agent_is_not_chained(recorder):
    _, [stored] = send(recorder, batch(fact(gaps=[{"reason": 99, "detail": "kept"}])))

    assert list(stored.record.gaps) == [pb.Gap(detail="kept")]


def test_a_bad_token_over_http_is_counted_as_refused(live):
    refused = httpx.post(f"{live.url}/api/v1/facts", headers=PROTOBUF | {"Authorization": "Bearer wrong"})
    metrics = httpx.get(f"{live.url}/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}).text

    assert refused.status_code == 401
    assert 'ingest_refused_total{reason="unauthorised",signal="facts"} 1.0' in metrics
