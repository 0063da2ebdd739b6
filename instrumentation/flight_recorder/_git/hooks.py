"""Before a commit: the trailers and an intent. After it: the `commit` fact.

Git starts a process for each, so each has a fact stream of its own, and a file carries the intent across.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from flight_recorder._git import commits
from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.text import identifier
from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.transport.delivery import replay_spool
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_proto import record_pb2
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.trailers import Trailers, add_trailers
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import Access, Call, Commit, FactId, Gap, Record
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

TOOL = "git commit"
MAX_FILES = 20_000
_ANNOUNCED_FILE = "flight-recorder-intent"


class Announced(NamedTuple):
    """A commit whose intent has a receipt."""

    run: str
    stream: str
    counter: int
    read_manifest: str
    head: list[str]
    merged: list[str]
    replayed: list[str]


def run_hook(name: str, message_file: str = "", source: str = "", *unused: str) -> None:
    context = RunContext.from_environment()
    if not context.run:
        return
    repository = commits.this_repository()
    file = Path(repository.git_dir, _ANNOUNCED_FILE)
    if name in ("prepare-commit-msg", "applypatch-msg"):
        file.unlink(missing_ok=True)
        file.write_text(json.dumps(_announce(context, repository)))
    announced = _read_announced(file, context.run)
    if name.startswith("post-"):
        file.unlink(missing_ok=True)
        _record_commit(context, repository, announced, is_merge=name == "post-merge")
    elif announced:
        # Git sets the editor to ":" where it will start none, and then strips no comments.
        is_final = name == "applypatch-msg" or (bool(source) and os.environ.get("GIT_EDITOR") == ":")
        _add_trailers(Path(message_file), context, announced, is_final=is_final)


def _announce(context: RunContext, repository: Repository) -> Announced:
    now = time.time_ns()
    record = _fact(record_pb2.KIND_INTENT, context, format_manifest_id(context.run, now))
    record.subject.path = repository.identity
    if not context.inherited:
        # Only a variable names this run, so nothing is known to have watched what it read.
        record.gaps.add(reason=Gap.REASON_UNOBSERVED, detail="what started git", time_unix_nano=now - 1)
    with _stream(context) as stream:
        intent = stream.add(record)
        try:
            stream.confirm_intent(intent, TOOL)
        except IntentNotRecorded:
            stream.add(
                Record(
                    kind=record_pb2.KIND_OUTCOME,
                    intent=intent,
                    call=Call(tool=TOOL, result=Call.RESULT_REFUSED),
                )
            )
            raise
    return Announced(
        run=context.run,
        stream=intent.stream.hex(),
        counter=intent.counter,
        read_manifest=record.read_manifest,
        head=commits.resolve("HEAD"),
        merged=commits.merged_heads(repository),
        replayed=commits.replayed_commit(repository),
    )


def _read_announced(file: Path, run: str) -> Announced | None:
    try:
        announced = Announced(*json.loads(file.read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return announced if announced.run == run else None


def _add_trailers(file: Path, context: RunContext, announced: Announced, *, is_final: bool) -> None:
    trailers = Trailers(
        context.run,
        context.lease,
        context.principal,
        context.on_behalf_of,
        context.purpose,
        announced.read_manifest,
    )
    message = file.read_bytes().decode(errors="surrogateescape")
    comment = None if is_final and "-- >8 --" not in message else commits.comment_prefix()
    file.write_bytes(add_trailers(message, trailers, comment).encode(errors="surrogateescape"))


def _record_commit(
    context: RunContext, repository: Repository, announced: Announced | None, *, is_merge: bool
) -> None:
    commit, *parents = commits.resolve("HEAD", "HEAD^@")
    # post-merge also follows a fast-forward and a squash, which make no commit.
    if is_merge and not (announced and announced.merged and parents == announced.head + announced.merged):
        return
    manifest = announced.read_manifest if announced else format_manifest_id(context.run, time.time_ns())
    record = _fact(record_pb2.KIND_COMMIT, context, manifest)
    record.call.result = Call.RESULT_OK
    record.commit.CopyFrom(
        Commit(id=commit, repo=repository.identity, patch_id=commits.patch_id(commit), parents=parents)
    )
    if announced:
        record.intent.CopyFrom(FactId(stream=bytes.fromhex(announced.stream), counter=announced.counter))
        amended = [head for head in announced.head if head not in parents]
        record.commit.rewrites.extend(dict.fromkeys(amended + announced.replayed))
    record.no_intent = announced is None
    files = commits.changed_files(commit)
    record.writes.extend(
        _named(write, repository) for write in commits.hashed_writes(list(islice(files, MAX_FILES)), commit)
    )
    if next(files, None):
        record.gaps.add(reason=Gap.REASON_TRUNCATED, detail=f"a commit of over {MAX_FILES:,} files")
    with _stream(context) as stream:
        stream.add(record)


def _named(write: Access, repository: Repository) -> Access:
    whole = write.path
    write.repo, write.path = repository.identity, identifier(whole)
    write.renamed_from = identifier(write.renamed_from)
    if write.path != whole:
        write.identity.CopyFrom(unkeyed_digest("identity", whole))
    return write


def _fact(kind: record_pb2.Kind, context: RunContext, read_manifest: str) -> Record:
    call = Call(tool=TOOL, effect=Call.EFFECT_CONSEQUENTIAL)
    return Record(kind=kind, call=call, read_manifest=read_manifest, taint=context.parsed_taint())


@contextmanager
def _stream(context: RunContext) -> Iterator[FactStream]:
    """It is always closed, or the run would look unfinished. The run itself goes on."""
    settings = load_settings()
    trace_id = context.trace_ids()[0]
    stream = FactStream(settings, Record(run=context.run, trace_id=trace_id, provenance=context.provenance()))
    stream.add(Record(kind=record_pb2.KIND_RUN_START))
    try:
        yield stream
    finally:
        stream.add(Record(kind=record_pb2.KIND_RUN_END))
        # With no instrumented process in the run, nothing else would send what an earlier hook spooled.
        if stream.secure() and not context.inherited:
            with suppress(DeliveryError):
                replay_spool(settings, time.monotonic() + settings.intent_timeout)
