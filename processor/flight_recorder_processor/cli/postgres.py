from typing import Annotated

import typer

from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.store.moving import move_to_shared_store
from flight_recorder_processor.store.opening import MOVED_FILE, postgres_url

app = typer.Typer(help="Set up a PostgreSQL store, or move a log into one.")


@app.command()
def setup(
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    recorder_role: Annotated[
        str | None, typer.Option(metavar="ROLE", help="May add records, but not change or delete them.")
    ] = None,
    pruner_role: Annotated[str | None, typer.Option(metavar="ROLE", help="May also prune.")] = None,
    as_json: Json = False,
) -> None:
    """Create the tables, as the role that is to own them, and grant the other roles their rights."""
    url = postgres_url(load_config(config, data, store=store).store)
    # The driver is an extra, and postgres_url has just said so if it is missing.
    from flight_recorder_processor.store.postgres.database import Server
    from flight_recorder_processor.store.postgres.schema import grant_roles, prepare_schema

    server = Server(url)
    prepare_schema(server, create=True)
    grant_roles(server, recorder_role, pruner_role)
    if as_json:
        print_json({"store": server.location, "recorder_role": recorder_role, "pruner_role": pruner_role})
        return
    print(f"{server.location} is ready.")
    for role, rights in ((recorder_role, "append"), (pruner_role, "append and prune")):
        if role:
            print(f"{printable(role)} may {rights}.")


@app.command()
def move(data: Data = None, config: ConfigFile = None, store: StoreUrl = None, as_json: Json = False) -> None:
    """Move the data folder's SQLite log into PostgreSQL, with the same hashes. Stop its server first."""
    settings = load_config(config, data, store=store)
    moved = move_to_shared_store(settings)
    if as_json:
        print_json(moved)
        return
    print(f"Moved {counted(moved.records, 'record')} of {moved.log} to {moved.store}.")
    for name in moved.kept_as_they_were:
        print(f"  Not copied, because the store has its own: {printable(name)}")
    print(f"Set `store` in the configuration. Keep {settings.data}: it holds this node's signing key.")
    print(f"Once `flight-recorder verify` passes, {MOVED_FILE} there can be deleted.")
