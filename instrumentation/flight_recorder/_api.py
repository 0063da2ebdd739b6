"""The functions of `fr`.

A wrong argument raises ValueError at once. Beyond that, only `instrument` and `intent` ever raise.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Protocol, Self

from flight_recorder._context.run_scope import ExplicitRun
from flight_recorder._instrumentor import instrumentor
from flight_recorder._recording import declarations
from flight_recorder._recording.tool_call import INTENT_LAYER, ToolCall
from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.base.text import as_text, identifier, person, prose
from flight_recorder_client.calls.retrievals import OPERATIONS, Operation
from flight_recorder_client.config.current import load_configuration, use_configuration
from flight_recorder_client.resources.accesses import Trust, declared_access
from flight_recorder_client.runs.fact_stream import ways_out, why_intents_fail
from flight_recorder_client.runs.sender import sender
from flight_recorder_proto import record_pb2
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import Lease, Provenance, Range, Record
from flight_recorder_proto.vocabulary.sensitivity import SENSITIVITIES, SensitivityName

Resource = str | os.PathLike[str]

_SHA256 = re.compile(r"(sha256:)?[0-9a-fA-F]{64}")


class Block(Protocol):
    """All that is public of what `intent` returns."""

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...


class RunBlock(Block, Protocol):
    """All that is public of what `run` returns."""

    @property
    def id(self) -> str:
        """The run's id, once it has begun."""


def instrument() -> None:
    """Does what `opentelemetry-instrument` does for us, but raises ConfigurationError if it cannot record.

    That is a bad setting, or anything for which an intent would now be refused. The patches stay in place
    all the same. It sets no tracer provider: facts are recorded without one.
    """
    loaded = load_configuration()
    use_configuration(loaded)
    if not instrumentor().is_instrumented_by_opentelemetry:
        instrumentor().instrument()
    if loaded.settings.problems:
        raise ConfigurationError("; ".join(loaded.settings.problems))
    if cause := why_intents_fail(loaded.settings, wait=True):
        raise ConfigurationError(
            f"Nothing can be recorded at {loaded.settings.url} ({cause}). {ways_out(loaded.settings)}"
        )


def uninstrument() -> None:
    """Sends what is pending and undoes every patch."""
    if instrumentor().is_instrumented_by_opentelemetry:
        instrumentor().uninstrument()
    else:
        # `fr.run` alone also starts the observer.
        instrumentor()._uninstrument()


def flush(timeout: float = 10.0) -> bool:
    """Sends every pending fact and replays the spool. True if the recorder now has them all."""
    return bool(harmless(sender.flush)(timeout))


def run(
    *,
    principal: str | None = None,
    on_behalf_of: str | None = None,
    lease: str | None = None,
    purpose: str | None = None,
    conversation: str | None = None,
    id: str | None = None,
) -> RunBlock:
    """Opens a run, for `with` or `async with`. Agents inside join it; a nested `fr.run` is its child."""
    given = Provenance(
        principal=identifier(principal),
        on_behalf_of=person(on_behalf_of),
        lease=identifier(lease),
        purpose=prose(purpose),
    )
    if text := as_text(conversation):
        given.conversation.CopyFrom(unkeyed_digest("session", text))
    return ExplicitRun(identifier(id), given)


def intent(action: str, *, subject: Resource | None = None) -> Block:
    """Announces a consequential action, for `with` or `async with`.

    Entering raises IntentNotRecorded unless it was recorded. The body is observed as a tool call is.
    """
    call = ToolCall(action, layer=INTENT_LAYER)
    call.profile = call.profile._replace(effect="consequential", is_guessed=False, action=None)
    call.subject, call.anchor = harmless(declarations.subject_access)(_name(subject)), sys._getframe(1)
    return call


def read(
    resource: Resource,
    *,
    lines: tuple[int, int | None] | None = None,
    byte_range: tuple[int, int | None] | None = None,
    content: str | bytes | None = None,
    sha256: str | None = None,
    external: bool | None = None,
    sensitivity: SensitivityName | None = None,
) -> None:
    """Declares a read of a path, a URL or a URI. A local file is hashed, unless a hash is given.

    `lines` counts from 1 and includes its end; `byte_range` counts from 0 and does not.
    `content` is hashed and dropped: as the whole resource, or with a range as what was returned.
    """
    if sha256 is not None and not (isinstance(sha256, str) and _SHA256.fullmatch(sha256)):
        raise ValueError("sha256 must be 64 hexadecimal digits, with or without `sha256:` before them")
    declarations.record_read(
        _name(resource, required=True),
        content=content,
        sha256=bytes.fromhex(sha256[-64:]) if sha256 else b"",
        ranges=[
            *_ranges("lines", lines, Range.UNIT_LINE, 1),
            *_ranges("byte_range", byte_range, Range.UNIT_BYTE, 0),
        ],
        trust=_trust(external, sensitivity),
    )


def retrieval(
    operation: Operation,
    *,
    query: str | None = None,
    hits: Iterable[object] | None = (),
    scope: str | None = None,
    source: str | None = None,
    class_name: str | None = None,
    tool: str | None = None,
    external: bool | None = None,
    sensitivity: SensitivityName | None = None,
) -> None:
    """Records one "search", "recall" or "open". Its hits are reads.

    Each hit is an id, or a dictionary or object with `id`, `title`, `score` and `class`. None means that
    the call failed.
    """
    _check("operation", operation, OPERATIONS)
    declarations.record_retrieval(
        operation,
        source=source,
        query=query,
        hits=[hits] if isinstance(hits, str | dict) else hits,
        scope=scope,
        class_name=class_name,
        tool=tool,
        trust=_trust(external, sensitivity),
    )


def lease_grant(lease: str, *, scope: str | None = None, expires: datetime | None = None) -> None:
    """Records that a lease was granted. The recorder does not enforce it."""
    granted = Lease(id=identifier(lease), scope=identifier(scope))
    if expires is not None:
        if not isinstance(expires, datetime):
            raise ValueError(f"expires must be a datetime, not {expires!r}")
        granted.expires_unix_nano = max(1, min(round(expires.timestamp() * 1e6) * 1000, (1 << 63) - 1))
    harmless(declarations.record_fact)(Record(kind=record_pb2.KIND_LEASE_GRANT, lease=granted))


def lease_revoke(lease: str) -> None:
    harmless(declarations.record_fact)(
        Record(kind=record_pb2.KIND_LEASE_REVOKE, lease=Lease(id=identifier(lease)))
    )


def gate_request(action: str, *, subject: Resource | None = None) -> str:
    """Records that approval was asked for, and returns the gate's id for `gate_decision`."""
    return declarations.record_gate_request(action, subject=_name(subject))


def gate_decision(gate: str, *, effect: str, by: str | None = None, rule: str | None = None) -> None:
    """`effect` is "allow" or "deny"."""
    _check("effect", effect, ("allow", "deny"))
    declarations.record_gate_decision(gate, effect=effect, by=by, rule=rule)


def policy_denial(
    action: str, *, rule: str | None = None, by: str | None = None, subject: Resource | None = None
) -> None:
    declarations.record_denial(action, rule=rule, by=by, subject=_name(subject))


def derivation(resource: Resource, *, sources: Iterable[Resource]) -> None:
    """Records that a resource was made from others, so that `impact` follows the link."""
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    _derivation(_name(resource, required=True), [_name(source, required=True) for source in listed])


def forget(resource: Resource) -> None:
    """Records that the application forgot something, such as a memory. It erases nothing from the log."""
    _forget(_name(resource, required=True))


@harmless
def _derivation(resource: str, sources: list[str]) -> None:
    reads = map(declared_access, sources)
    declarations.record_fact(
        Record(kind=record_pb2.KIND_DERIVATION, subject=declared_access(resource), reads=reads)
    )


@harmless
def _forget(resource: str) -> None:
    declarations.record_fact(
        Record(kind=record_pb2.KIND_FORGET, subject=declarations.subject_access(resource))
    )


def _name(resource: object, *, required: bool = False) -> str:
    name = os.fsdecode(resource) if isinstance(resource, os.PathLike | bytes | str) else as_text(resource)
    if required and not name:
        raise ValueError(f"a path, a URL or a URI is needed, not this {type(resource).__name__}")
    return name


def _ranges(argument: str, pair: tuple[int, int | None] | None, unit: Range.Unit, first: int) -> list[Range]:
    if pair is None:
        return []
    with suppress(TypeError, ValueError):
        start, end = pair
        if start >= first and (end is None or end >= start):
            return [Range(unit=unit, start=start, end=end)]
    raise ValueError(f"{argument} must be (start, end) with {first} <= start <= end, not {pair!r}")


def _trust(external: bool | None, sensitivity: SensitivityName | None) -> Trust:
    if sensitivity is not None:
        _check("sensitivity", sensitivity, SENSITIVITIES)
    return Trust(external, sensitivity)


def _check(argument: str, value: str, allowed: Iterable[str]) -> None:
    if value not in allowed:
        raise ValueError(f"{argument} must be one of {', '.join(allowed)}, not {value!r}")
