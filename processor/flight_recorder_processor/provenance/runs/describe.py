"""Turns what the queries found into the types that they return."""

from collections.abc import Iterable
from typing import TypedDict

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance import answers
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change, Written
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto import record_pb2
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

_CHANGES: dict[int, str] = {
    record_pb2.Access.CHANGE_REMOVE: "remove",
    record_pb2.Access.CHANGE_RENAME: "rename",
}


class ActorFields(TypedDict):
    run: str
    owner: str
    principal: str | None
    on_behalf_of: str | None
    purpose: str | None
    agent: str | None
    service: str | None
    lease: str | None
    started: str | None


def record_id(stored: Stored) -> answers.RecordId:
    return answers.RecordId(stored.log.origin, stored.seq)


def actor_fields(catalog: RunCatalog, run: RecordedRun, at: Stored | None = None) -> ActorFields:
    """What the record `at` claims comes before what the run as a whole does."""
    claims, own = run.claims, at.record.provenance if at and at.record.run else run.claims
    return ActorFields(
        run=run.key.name,
        owner=run.key.owner,
        principal=catalog.person(
            own.principal or claims.principal or claims.agent or claims.service, run.records
        ),
        on_behalf_of=catalog.person(own.on_behalf_of or claims.on_behalf_of, run.records),
        purpose=own.purpose or claims.purpose or None,
        agent=own.agent or claims.agent or None,
        service=claims.service or None,
        lease=own.lease or claims.lease or None,
        started=format_time(run.started) if run.records else None,
    )


def change_flags(change: Change) -> list[str]:
    record, intent = change.stored.record, (change.intent or change.stored).record
    flags = {
        "no_intent": record.no_intent,
        "spooled": intent.spooled,
        "unknown_outcome": change.status == "unknown",
        "after_the_fact": record.after_the_fact,
    }
    return [flag for flag, is_set in flags.items() if is_set]


def describe_write(run: RecordedRun, written: Written) -> answers.Write:
    access, stored, change = written
    is_derived = stored.record.kind == record_pb2.KIND_DERIVATION
    return answers.Write(
        path=access.path,
        repo=access.repo or None,
        sha256=format_hash(access.sha256),
        result_sha256=format_hash(access.result_sha256),
        change="derive" if is_derived else _CHANGES.get(access.change, "write"),
        renamed_from=access.renamed_from or None,
        status=change.status,
        tool=change.tool or None,
        commit=change.commit or None,
        time=format_time(change.cutoff),
        read_manifest=format_manifest_id(run.key.name, change.cutoff),
        flags=change_flags(change),
        record=record_id(stored),
        intent=record_id(change.intent) if change.intent else None,
    )


def describe_other_writes(writes: Iterable[tuple[RecordedRun, Written]]) -> list[answers.OtherWrite]:
    return [
        answers.OtherWrite(run.key.name, run.key.owner, describe_write(run, each)) for run, each in writes
    ]


def describe_writes(run: RecordedRun, writes: Iterable[Written]) -> list[answers.Write]:
    """A version that was written and then committed is listed once, and names its commit."""
    described = []
    uncommitted: dict[tuple[str, str, bytes], answers.Write] = {}
    for written in writes:
        version = written.access.repo, written.access.path, written.access.sha256
        if written.change.commit and version in uncommitted:
            uncommitted.pop(version).commit = written.change.commit
            continue
        described.append(describe_write(run, written))
        if not written.change.commit:
            uncommitted[version] = described[-1]
    return described


def describe_actions(changes: Iterable[Change]) -> list[answers.Action]:
    return [
        answers.Action(
            tool=change.tool,
            programs=list(change.stored.record.call.programs),
            subject=change.subject or None,
            status=change.status,
            time=format_time(change.began),
            record=record_id(change.stored),
        )
        for change in changes
        if not change.writes and not change.commit
    ]


def commit_ids(changes: Iterable[Change]) -> list[str]:
    return list(dict.fromkeys(change.commit for change in changes if change.commit))
