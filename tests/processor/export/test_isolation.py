"""Telling a bad record from a destination that is down, flaky or wrongly set up."""

import random
from contextlib import suppress
from unittest import mock

import grpc
import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.forwarding.backlog import Backlog
from flight_recorder_processor.export.forwarding.interface import (
    EncodedItem,
    Faulted,
    Hold,
    PartialRefusal,
    Rejected,
)
from flight_recorder_processor.retention.forgetting import forget
from tests.support import otlp
from tests.support.cli import cli
from tests.support.destinations import (
    QUERY,
    RUN,
    GrpcStub,
    HttpStub,
    configure,
    forwarder_for,
    keep_trying,
    seqs_of,
    spans_in,
)


def refusing(answer, is_refused):
    """A destination that gives an HTTP status or a gRPC code to the bodies that `is_refused` picks."""
    if isinstance(answer, int):
        return HttpStub(lambda request: (answer, b"no", {}) if is_refused(request.body) else None)
    return GrpcStub(lambda body, context: is_refused(body) and context.abort(grpc.StatusCode[answer], "no"))


def holding(*seqs):
    return lambda body: bool(set(seqs) & set(seqs_of(spans_in([body]))))


def to(stub, extra=""):
    return f'type = "otlp"\nurl = "{stub.url}"\n{extra}'


@pytest.mark.parametrize("answer", [400, 500, "INVALID_ARGUMENT", "INTERNAL", "UNKNOWN"])
def test_spans_that_always_fail_are_set_aside_and_the_rest_arrive_once(run, answer):
    with refusing(answer, holding(1, 2)) as stub, forwarder_for(run, to(stub)) as forwarder:
        assert keep_trying(forwarder) == (11, [1, 2])
    assert seqs_of(stub.spans) == list(range(3, 11)) and forwarder.failure is None


@pytest.mark.parametrize("answer", [400, 500, "INVALID_ARGUMENT", "INTERNAL"])
def test_when_all_but_an_empty_request_is_refused_nothing_is_set_aside(run, answer):
    broken = [True]
    with refusing(answer, lambda body: body and broken) as stub, forwarder_for(run, to(stub)) as forwarder:
        assert keep_trying(forwarder) == (0, []) and "unless it takes others" in forwarder.failure.reason
        broken.clear()
        assert keep_trying(forwarder) == (11, [])
    assert sorted(seqs_of(stub.spans)) == list(range(1, 11))


@pytest.mark.parametrize(("answer", "controls"), [(400, 1), (500, 5)])
def test_a_last_record_that_is_refused_waits_for_later_ones_to_be_taken(recorder, answer, controls):
    otlp.ingest(recorder, otlp.span())
    with refusing(answer, holding(1)) as stub, forwarder_for(recorder, to(stub)) as forwarder:
        for _ in range(controls):
            position, aside = keep_trying(forwarder, 10)
            assert position <= 1 and not aside and forwarder.failure
            otlp.ingest(recorder, otlp.span())
        assert keep_trying(forwarder, 10) == (2 + controls, [1])
    assert seqs_of(stub.spans) == list(range(2, 2 + controls))


def test_traces_that_are_taken_do_not_blame_logs_whose_server_is_down(recorder):
    for _ in range(8):
        otlp.ingest(recorder, otlp.log("text"))
        otlp.ingest(recorder, otlp.span())
    stub = HttpStub(lambda request: (500, b"", {}) if request.path == "/v1/logs" else None)
    with stub, forwarder_for(recorder, to(stub)) as forwarder:
        assert keep_trying(forwarder) == (0, [])


@pytest.mark.parametrize("for_logs", [None, (404, b"", {})], ids=["taken", "no logs service"])
def test_log_events_do_not_blame_spans_that_are_all_refused(recorder, for_logs):
    for _ in range(4):
        otlp.ingest(recorder, otlp.span())
        otlp.ingest(recorder, otlp.log("text"))

    def answer(request):
        return for_logs if request.path == "/v1/logs" else (400, b"no tenant", {}) if request.body else None

    with HttpStub(answer) as stub, forwarder_for(recorder, to(stub)) as forwarder:
        position, aside = keep_trying(forwarder)
    assert position <= 1 and not aside and "no tenant" in forwarder.failure.reason


@pytest.mark.parametrize("answer", [400, 500])
def test_a_bad_span_is_isolated_past_more_log_events_than_fit_in_memory(recorder, answer):
    otlp.ingest(recorder, otlp.span())
    otlp.ingest(recorder, *(otlp.log("text") for _ in range(600)))
    otlp.ingest(recorder, *(otlp.span() for _ in range(6)))

    def refuse(request):
        return (answer, b"", {}) if request.path == "/v1/traces" and holding(1)(request.body) else None

    with HttpStub(refuse) as stub, forwarder_for(recorder, to(stub, "max_batch_bytes = 4096")) as forwarder:
        assert keep_trying(forwarder, 200) == (608, [1])
    assert seqs_of(spans_in(r.body for r in stub.taken if r.path == "/v1/traces")) == list(range(602, 608))


def test_a_partial_success_that_takes_nothing_blames_no_other_record():
    backlog, aside = Backlog(), []
    backlog.extend([EncodedItem(seq, b"")] for seq in range(3))

    def send(batch):
        if batch[0].seq == 0:
            raise Rejected("no")
        return [PartialRefusal(batch, 1, "no")]

    for _ in range(10):
        with suppress(Hold):
            aside += [refusal.items[0].seq for refusal in backlog.send_next(send) or ()]
    assert (aside, backlog.first_seq) == ([1, 2], 0)


def test_erasable_text_does_not_stop_the_search_and_is_not_sent_once_erased(run):
    down = [True]
    stub = refusing(500, lambda body: down or holding(1)(body))
    with stub, forwarder_for(run, to(stub, "erasable = true")) as forwarder:
        keep_trying(forwarder, 12)
        forget(run, "run", RUN)
        down.clear()
        otlp.ingest(run, *(otlp.span() for _ in range(15)))
        assert keep_trying(forwarder) == (run.writer.size, [1])
    assert seqs_of(stub.spans) == [*range(2, 11), *range(12, 27)]
    assert not any(QUERY.encode() in request.body for request in stub.taken)


def test_finish_gets_past_a_span_that_always_fails(data):
    with refusing(500, holding(1)) as stub:
        with open_recorder(load_config(data=data)) as recorder:
            otlp.ingest(recorder, *(otlp.span() for _ in range(9)))
            configure(recorder, to(stub))
        with mock.patch("flight_recorder_processor.export.forwarding.forwarder._LONGEST_WAIT_SECONDS", 0):
            result = cli("destinations", "finish", "--data", data)
    assert result.code == 0 and "set aside seq 1:" in result.stdout and len(stub.spans) == 8


def simulate(count, error_for, requests):
    """Returns what was taken and set aside, and how many requests did not wait for their turn."""
    backlog, taken, aside, at_once = Backlog(), [], [], 0
    items = [EncodedItem(seq, b"") for seq in range(count)]
    backlog.extend(items[start : start + 100] for start in range(0, count, 100))

    def send(batch):
        if error := error_for([item.seq for item in batch]):
            raise error("no")
        taken.extend(item.seq for item in batch)
        return []

    for _ in range(requests):
        with suppress(Hold):
            if backlog:
                aside += [refusal.items[0].seq for refusal in backlog.send_next(send) or ()]
                at_once += 1
    return sorted(taken), sorted(aside), at_once


@pytest.mark.parametrize("error", [Rejected, Faulted])
def test_a_destination_that_takes_nothing_is_not_hammered(error):
    taken, aside, at_once = simulate(1000, lambda seqs: error, 500)
    assert (taken, aside) == ([], []) and at_once < 30


@pytest.mark.parametrize("error", [Rejected, Faulted])
@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_bad_records_are_set_aside(error, seed):
    """Some are scattered, and some are a row too long to get past without waiting."""
    bad = {*random.Random(seed).sample(range(400), 4**seed), *range(100, 160)}
    taken, aside, _ = simulate(500, lambda seqs: bad.intersection(seqs) and error, 10_000)
    assert (taken, aside) == (sorted(set(range(500)) - bad), sorted(bad))


@pytest.mark.parametrize("failing", [0.3, 0.5, 0.7, 0.9])
def test_a_destination_that_fails_at_random_gets_every_record(failing):
    chance = random.Random(1)
    taken, aside, _ = simulate(2000, lambda seqs: chance.random() < failing and Faulted, 50_000)
    assert (taken, aside) == (list(range(2000)), [])
