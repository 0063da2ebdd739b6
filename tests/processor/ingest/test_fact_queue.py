"""Facts wait by their bytes, and share commits."""

import asyncio
import os
import threading
from contextlib import closing
from unittest import mock

import pytest

from flight_recorder_processor.base.callers import LOCAL_SENDER, Caller
from flight_recorder_processor.base.errors import BadInput, DamagedLog, Unavailable
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest.admission import Overloaded
from flight_recorder_processor.ingest.fact_queue import FactRequest
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.store.snapshot import Snapshot
from tests.support.load import intent_batch


def intent(caller=LOCAL_SENDER):
    return FactRequest(caller, intent_batch(os.urandom(16), 0), 0)


def during_a_stall(recorder, requests):
    """The answers to requests that all arrive during one slow commit, and how many commits they took."""
    committing, arrived, append = threading.Event(), threading.Event(), recorder.store.records.append

    def stall(*arguments):
        committing.set()
        arrived.wait(60)
        append(*arguments)

    async def crowd(queue):
        first = asyncio.create_task(queue.receipts(intent()))
        await asyncio.to_thread(committing.wait, 60)
        tasks = [asyncio.create_task(queue.receipts(request)) for request in requests]
        await asyncio.sleep(0)
        arrived.set()
        await first
        return await asyncio.gather(*tasks, return_exceptions=True)

    with (
        closing(Intake(recorder)) as intake,
        mock.patch.object(recorder.store.records, "append", side_effect=stall) as commits,
    ):
        return asyncio.run(crowd(intake.fact_queue)), commits.call_count - 1


def test_a_crowd_shares_one_commit_and_each_keeps_its_own_receipt_and_source(recorder):
    callers = [Caller("ingest", f"team{number % 7}", f"token{number}") for number in range(300)]
    requests = [intent(caller) for caller in callers]

    answers, commits = during_a_stall(
        recorder, [*requests, requests[0], FactRequest(LOCAL_SENDER, b"\xff", 0)]
    )

    stored = {each.seq: each for each in Snapshot(recorder.store).scan(recorder.writer.log)}
    for caller, request, answer in zip(callers, requests, answers, strict=False):
        [receipt] = answer.receipts
        record = stored[receipt.seq].record
        assert stored[receipt.seq].hash == receipt.hash and record.fact_id.stream in request.body
        assert (record.owner, record.source.token) == (caller.owner, caller.token)
    assert answers[-2].receipts[0].duplicate and answers[-2].receipts[0].seq == answers[0].receipts[0].seq
    assert isinstance(answers[-1], BadInput) and commits == 1


def test_the_queue_is_bounded_by_bytes(data):
    limits = {"request_bytes": 1000, "bytes_in_flight": 11 * 8192, "concurrent_requests": 1}
    with open_recorder(load_config(data=data, limits=limits)) as recorder:
        answers, _ = during_a_stall(recorder, [intent() for _ in range(12)])

    assert [isinstance(answer, Overloaded) for answer in answers] == [False] * 10 + [True] * 2


@pytest.mark.parametrize("fault", [Unavailable("The disk is full."), RuntimeError("a bug")])
def test_a_failed_commit_gives_nobody_a_receipt(recorder, fault):
    intake, requests, size = Intake(recorder), [intent(), intent()], recorder.writer.size
    with mock.patch.object(recorder.store.records, "append", side_effect=fault):
        assert intake.accept_together(requests) == [fault, fault]

    assert [answer.receipts[0].seq for answer in intake.accept_together(requests)] == [size, size + 1]


def test_a_resend_that_meets_damage_fails_alone(recorder):
    intake, old = Intake(recorder), intent()
    intake.accept_together([old])
    earlier = "flight_recorder_processor.writing.writer.EarlierReceipts.at"

    with mock.patch(earlier, side_effect=DamagedLog("Its block has gone.")):
        failed, recorded = intake.accept_together([old, intent()])

    assert isinstance(failed, DamagedLog) and len(recorded.receipts) == 1
