import sys
import time
from enum import StrEnum
from typing import Annotated

import typer

from flight_recorder_processor.access.sessions import LINK_SECONDS
from flight_recorder_processor.access.token_changes import ADMIN_NAME, check_new_token, list_tokens
from flight_recorder_processor.base.callers import LOCAL_OWNER
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.base.times import parse_duration, parse_time
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.asking import running_server
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.store.opening import open_store

token = typer.Typer(help="Create, list and revoke access tokens.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME")]


class RoleChoice(StrEnum):
    INGEST = "ingest"
    READ = "read"
    AUDIT = "audit"
    RESPOND = "respond"
    ADMIN = "admin"


@token.command()
def create(
    name: Name,
    role: Annotated[
        RoleChoice,
        typer.Option(
            help="ingest sends; read sees its owner's records; audit sees all; "
            "respond also adds suspects and reviews; admin does everything."
        ),
    ],
    owner: Annotated[
        str, typer.Option(metavar="USER", help="Whose records it sends or reads.")
    ] = LOCAL_OWNER,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A lifetime such as 12h or 90d, a date, or a time.")
    ] = None,
    delegates: Annotated[
        bool, typer.Option("--delegates", help="For a collector: each record's on_behalf_of is its owner.")
    ] = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Make a token. It is printed once, alone on stdout."""
    now = time.time_ns()
    expiry = 0 if expires is None else _expiry(expires, now)
    # Checked here too, so that a mistake does not start a new log.
    check_new_token(name, role.value, owner, delegates, expiry, now)
    with writer_for(load_config(config, data, store=store), create=True) as operate:
        made = operate(
            "create-token", name=name, role=role.value, owner=owner, delegates=delegates, expires=expiry
        )
    if as_json:
        print_json(made)
        return
    print(f"Made the {role} token {name} for {owner}. Keep it now: only its hash is stored.", file=sys.stderr)
    print(made["token"])


@token.command("list")
def list_(
    data: Data = None, config: ConfigFile = None, store: StoreUrl = None, as_json: Json = False
) -> None:
    """Show every token's name, role, owner and state."""
    with open_store(load_config(config, data, store=store)) as opened:
        tokens = list_tokens(opened, time.time_ns())
    if as_json:
        print_json({"tokens": tokens})
        return
    if not tokens:
        print("No tokens yet. `flight-recorder token create NAME --role ROLE` makes one.")
        return
    rows = [("NAME", "ROLE", "OWNER", "STATUS", "CREATED", "EXPIRES")]
    for each in tokens:
        role = each["role"] + (", delegates" if each["delegates"] else "")
        created = _to_the_second(each["created"]) or f"by {each['set_by']}"
        expires = _to_the_second(each["expires"]) or "never"
        rows.append((each["name"], role, printable(each["owner"]), each["status"], created, expires))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@token.command()
def revoke(
    name: Name, data: Data = None, config: ConfigFile = None, store: StoreUrl = None, as_json: Json = False
) -> None:
    """End a token and its console sessions, at once and on every node."""
    with writer_for(load_config(config, data, store=store)) as operate:
        revoked = operate("revoke-token", name=name)
    if as_json:
        print_json(revoked)
    else:
        print(f"The token {name} is revoked. Its records keep its name.")


@token.command()
def link(
    name: Name = ADMIN_NAME,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Print a link that signs one browser in to the console as the token NAME."""
    settings = load_config(config, data, store=store)
    server = running_server(settings.data)
    if server is None:
        raise Unavailable(f"No recorder is running on {settings.data}. Start `flight-recorder serve` first.")
    with writer_for(settings) as operate:
        url = server["http"] + operate("sign-in-link", name=name)
    if as_json:
        print_json({"url": url, "seconds": LINK_SECONDS})
        return
    print(f"This link works once, for {LINK_SECONDS // 60} minutes.", file=sys.stderr)
    print(url)


def _expiry(text: str, now: int) -> int:
    lifetime = parse_duration(text.strip())
    # Never 0, which means no expiry.
    return max(1, parse_time(text, now) if lifetime is None else now + lifetime)


def _to_the_second(time: str | None) -> str:
    return f"{time.partition('.')[0]}Z" if time else ""
