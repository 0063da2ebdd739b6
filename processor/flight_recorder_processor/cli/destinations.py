from typing import Annotated

import typer

from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.export.forwarding import operations
from flight_recorder_processor.export.forwarding.status import DestinationStatus, destination_statuses
from flight_recorder_processor.store.opening import open_store

app = typer.Typer(
    rich_markup_mode=None, help="Show how forwarding is doing, replay records, or finish a log."
)

_Name = Annotated[str, typer.Argument(metavar="NAME", help="The destination.")]
_Log = Annotated[
    str | None, typer.Option("--log", metavar="ORIGIN", help="Which log, in a store that holds several.")
]
_SHOWN_REFUSALS = 10


@app.callback(invoke_without_command=True)
def _show_by_default(
    context: typer.Context,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    json: Json = False,
) -> None:
    if context.invoked_subcommand is None:
        show(data, config, store, json)
    elif data or config or store or json:
        context.fail(f"Give the options after `{context.invoked_subcommand}`.")


@app.command("list")
def show(data: Data = None, config: ConfigFile = None, store: StoreUrl = None, json: Json = False) -> None:
    """Show each cursor's lag, what holds it, and what was set aside. This is the default."""
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        statuses = destination_statuses(settings, opened)
    if json:
        print_json({"destinations": statuses})
    elif not statuses:
        print("There are no destinations. Add one with `serve --forward URL`, or a [[destination]] table.")
    else:
        for status in statuses:
            _print_status(status, with_log=opened.shared)


@app.command()
def replay(
    name: _Name,
    start: Annotated[int, typer.Option("--from", metavar="SEQ", min=0, help="The first record to send.")],
    log: _Log = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    json: Json = False,
) -> None:
    """Send records again, from a seq on."""
    settings = load_config(config, data, store=store)
    with open_store(settings, writable=True) as opened:
        count = operations.replay(settings, opened, operations.choose_log(opened, log), name, start)
    if json:
        print_json({"name": name, "cursor": start, "lag_records": count})
    else:
        print(f"The recorder will send {counted(count, 'record')}, from seq {start}, to {name}.")


@app.command()
def dismiss(
    name: _Name, log: _Log = None, data: Data = None, config: ConfigFile = None, store: StoreUrl = None
) -> None:
    """Clear the list of what a destination refused. `prune` may then drop those records."""
    settings = load_config(config, data, store=store)
    with open_store(settings, writable=True) as opened:
        operations.dismiss(settings, opened, operations.choose_log(opened, log), name)
    print(f"{name} has nothing set aside now.")


@app.command()
def finish(
    log: Annotated[str | None, typer.Argument(metavar="[ORIGIN]", help="The log whose node is gone.")] = None,
    forward: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A --forward URL that the node had.")
    ] = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
) -> None:
    """Deliver what is left of a log that no recorder is writing."""
    settings = operations.with_forwards(load_config(config, data, store=store), forward or [])
    with open_store(settings, writable=True) as opened:
        chosen = operations.choose_log(opened, log)
        operations.finish(settings, opened, chosen)
        for status in destination_statuses(settings, opened):
            if status.log == chosen.origin:
                _print_status(status, with_log=opened.shared)


def _print_status(status: DestinationStatus, *, with_log: bool) -> None:
    lag = f"{counted(status.lag_records, 'record')} behind, the oldest {status.lag_seconds:,.0f} s old"
    title = f"{status.name} ({status.log})" if with_log else status.name
    summary = [f"at seq {status.cursor}"]
    if status.state == "up_to_date":
        summary.append("up to date")
    if status.lag_records:
        summary.append(lag)
    if status.set_aside:
        summary.append(f"{counted(status.set_aside_count, 'record')} set aside and not delivered")
    lines = [f"{title}: {', '.join(summary)}"]
    if status.error:
        lines.append(f"  on hold since {status.failing_since}: {status.error}")
    for entry in status.set_aside[:_SHOWN_REFUSALS]:
        several = f"{entry.refused:,} of seq {entry.first_seq} to {entry.last_seq}"
        which = f"seq {entry.first_seq}" if entry.first_seq == entry.last_seq else several
        lines.append(f"  set aside {which}: {entry.reason}")
    if len(status.set_aside) > _SHOWN_REFUSALS:
        lines.append("  --json lists the rest")
    if status.set_aside:
        lines.append(f"  {status.advice(with_log=with_log)}")
    print("\n".join(map(printable, lines)))
