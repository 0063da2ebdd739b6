import os
import sys
import time
from collections.abc import Mapping
from typing import Annotated

import typer

from flight_recorder_client.config.settings import PREFIX, Settings, load_settings
from flight_recorder_client.transport.delivery import BAD_PAYLOAD_STATUSES, replay_spool, send_event
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.retries import with_retries
from flight_recorder_client.transport.spool import list_spool, write_spool
from flight_recorder_client.transport.status_events import (
    ATTEMPT_SECONDS,
    Unconfirmed,
    for_delivery,
    masked_event,
    require_confirmation,
)
from flight_recorder_processor.base.errors import BadInput, Unavailable
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.cli.options import Json
from flight_recorder_processor.cli.output import print_json
from flight_recorder_proto.privacy.status_masking import MaskingFailed
from flight_recorder_proto.status_events import (
    MAX_PAYLOAD_BYTES,
    BadEvent,
    map_names,
    parse_event,
    split_identity,
)
from flight_recorder_proto.text import decode_text

event = typer.Typer(help="Send status events from a shell.", rich_markup_mode=None)

_FLUSH_SECONDS = 60
# Indentation and UTF-16 make a file larger than the payload that it holds.
_MAX_INPUT_BYTES = 16 * MAX_PAYLOAD_BYTES

Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Default: FLIGHT_RECORDER_URL, or 127.0.0.1:4318.")
]
Token = Annotated[
    str | None,
    typer.Option("--token", metavar="TOKEN", help="An ingest token. Default: FLIGHT_RECORDER_TOKEN."),
]
Spool = Annotated[str | None, typer.Option("--spool", metavar="DIR", help="Default: FLIGHT_RECORDER_SPOOL.")]
Confirm = Annotated[
    bool, typer.Option("--confirm", help="Allow a recorder on another machine. Or FLIGHT_RECORDER_CONFIRM=1.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 4, not 0, if delivery fails.")]


@event.command()
def send(
    source: Annotated[str | None, typer.Option(help="What is reporting. Required.")] = None,
    event_type: Annotated[
        str | None, typer.Option("--event-type", "--type", help="What happened. Required.")
    ] = None,
    severity: Annotated[
        str | None, typer.Option(help="Such as info (the default), warning or error.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that it is about.")] = None,
    actor: Annotated[str | None, typer.Option(help="Who caused it.")] = None,
    on_behalf_of: Annotated[str | None, typer.Option(help="The user that the work is for.")] = None,
    task_id: Annotated[str | None, typer.Option(help="The job or ticket.")] = None,
    run: Annotated[str | None, typer.Option(help="Default: FLIGHT_RECORDER_RUN.")] = None,
    summary: Annotated[str | None, typer.Option(help="A sentence, never a transcript.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option("--tag", "--tags", help="Repeat it, or use commas.")
    ] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="JSON|KEY=VALUE", help="May be repeated.")
    ] = None,
    dedupe_key: Annotated[str | None, typer.Option(help="A repeat of it is no new event.")] = None,
    contains_secret: Annotated[bool, typer.Option("--contains-secret", help="Refuse this event.")] = False,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Read JSON even if both required flags are set.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the masked payload; send nothing.")
    ] = False,
    url: Url = None,
    token: Token = None,
    spool: Spool = None,
    confirm: Confirm = False,
    strict: Strict = False,
    as_json: Json = False,
) -> None:
    """Mask one event and send it. Without --source and --event-type, it is JSON on stdin, under the flags."""
    flags = {
        "source": source,
        "event_type": event_type,
        "severity": severity,
        "agent": agent,
        "actor": actor,
        "on_behalf_of": on_behalf_of,
        "task_id": task_id,
        "run": run,
        "summary": summary,
        "tags": [part for value in tag for part in value.split(",")] if tag else None,
        "metadata": _metadata(metadata) if metadata else None,
        "dedupe_key": dedupe_key,
        "contains_secret": contains_secret or None,
    }
    try:
        # A script's stdin is often its loop's input, so it is read only when it is needed.
        piped = _read_stdin() if stdin or source is None or event_type is None else {}
        given = {field: value for field, value in flags.items() if value is not None}
        masked = masked_event({"run": os.environ.get(PREFIX + "RUN"), **piped, **given})
        payload = for_delivery(masked)
    except BadEvent as error:
        raise BadInput(str(error)) from None
    except MaskingFailed as error:
        message = f"Masking the event failed ({error}), so nothing was sent or spooled."
        return _fail(message, {"sent": False, "spooled": False}, strict, as_json)
    if dry_run:
        # This may end up in a log, where an unkeyed digest would let a guess be checked.
        return print_json(map_names(masked, lambda name: split_identity(name)[0]))
    return _deliver(_settings(url, token, spool, confirm), payload, strict, as_json)


@event.command()
def flush(
    url: Url = None,
    token: Token = None,
    spool: Spool = None,
    confirm: Confirm = False,
    strict: Strict = False,
    as_json: Json = False,
) -> None:
    """Send the events that wait in the spool, oldest first."""
    settings = _settings(url, token, spool, confirm)
    before, cause = _spooled_events(settings), None
    try:
        replay_spool(settings, time.monotonic() + _FLUSH_SECONDS, only="event")
    except DeliveryError as error:
        cause = str(error)
    remaining = before & _spooled_events(settings)
    rejected = {name for name in before if (settings.spool / f"{name}.rejected").exists()}
    counts = {
        "sent": len(before - remaining - rejected),
        "remaining": len(remaining),
        "rejected": len(rejected),
    }
    told = "Events: {sent} sent, {remaining} still spooled, {rejected} rejected.".format_map(counts)
    if cause or rejected:
        _fail(f"{settings.url}: {cause or 'it refused some for good'}. {told}", counts, strict, as_json)
    elif as_json:
        print_json(counts)
    else:
        print(told)


def _deliver(settings: Settings, payload: bytes, strict: bool, as_json: bool) -> None:
    try:
        event_id, duplicate = with_retries(
            lambda: send_event(settings, payload, time.monotonic() + ATTEMPT_SECONDS)
        )
    except DeliveryError as error:
        spooled, fate = _spool(settings, payload, error)
        message = f"{settings.url} did not take the event ({error}). {fate}"
        return _fail(message, {"sent": False, "spooled": spooled}, strict, as_json)
    if as_json:
        return print_json({"sent": True, "spooled": False, "id": event_id, "duplicate": duplicate})
    return print(printable(event_id))


def _spool(settings: Settings, payload: bytes, cause: DeliveryError) -> tuple[bool, str]:
    if cause.status in BAD_PAYLOAD_STATUSES:
        return False, "Sending it again would not help, so it is not spooled."
    try:
        write_spool(settings.spool, "event", payload)
    except OSError as error:
        return False, f"It is lost: {settings.spool} cannot be written ({error.strerror})."
    return True, f"It is spooled in {settings.spool}; `flight-recorder event flush` sends it."


def _fail(message: str, outcome: Mapping[str, object], strict: bool, as_json: bool) -> None:
    print(f"flight-recorder: {printable(message)}", file=sys.stderr)
    if as_json:
        print_json({**outcome, "error": message})
    if strict:
        raise typer.Exit(Unavailable.exit_code)


def _settings(url: str | None, token: str | None, spool: str | None, confirm: bool) -> Settings:
    flags = {"URL": url, "TOKEN": token, "SPOOL": spool}
    settings = load_settings(
        {PREFIX + name: value or os.environ.get(PREFIX + name, "") for name, value in flags.items()}
    )
    if settings.problems:
        raise BadInput(f"{settings.problems[0]}. The same holds for its flag.")
    try:
        require_confirmation(settings, confirm, "--confirm")
    except Unconfirmed as error:
        raise BadInput(str(error)) from None
    return settings


def _spooled_events(settings: Settings) -> set[str]:
    return {path.name for path in list_spool(settings.spool) if path.suffix == ".event"}


def _read_stdin() -> Mapping[str, object]:
    data = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise BadInput(f"The payload is over the limit of {MAX_PAYLOAD_BYTES} bytes.")
    try:
        text = decode_text(data)
    except UnicodeError:
        raise BadInput("The event on stdin is neither UTF-8 nor UTF-16.") from None
    if not text.strip():
        raise BadInput("An event needs --source and --event-type, or JSON on stdin.")
    return parse_event(text)


def _metadata(values: list[str]) -> dict[str, object]:
    metadata: dict[str, object] = {}
    for value in values:
        key, equals, text = value.partition("=")
        try:
            metadata |= {key: text} if equals and not key.lstrip().startswith("{") else parse_event(value)
        except BadEvent:
            raise BadInput("--metadata takes a JSON object, or KEY=VALUE.") from None
    return metadata
