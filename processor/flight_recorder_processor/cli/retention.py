"""`flight-recorder forget`, `prune` and `reindex`."""

from typing import Annotated, Any

import typer

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.base.times import parse_day
from flight_recorder_processor.cli.evidence_options import confirm
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Yes
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import Config, load_config
from flight_recorder_processor.control import reindexing
from flight_recorder_processor.control.asking import running_server
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.store.opening import postgres_url


def forget(
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Those of one run.")] = None,
    owner: Annotated[str | None, typer.Option(metavar="USER", help="Those of one owner's records.")] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="USER", help="Those about one person, and their pseudonym's name.")
    ] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Those of earlier UTC days.")] = None,
    yes: Yes = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Erase erasable values: queries, titles, summaries, payloads and names. The records stay."""
    selectors = {"run": run, "owner": owner, "subject": subject, "before": before and parse_day(before)}
    given = [(selector, value.strip()) for selector, value in selectors.items() if value is not None]
    if len(given) != 1 or not given[0][1] or not given[0][1].isprintable():
        raise BadInput("Give exactly one of --run, --owner, --subject and --before, with a value.")
    settings = load_config(config, data, store=store)
    arguments = {"selector": given[0][0], "value": given[0][1]}
    outcome = None if yes else _operate(settings, "forget", **arguments, dry_run=True)
    if outcome and outcome["erased"]:
        confirm(f"Erase the erasable values of {counted(outcome['erased'], 'record')}?")
    if not outcome or outcome["erased"]:
        outcome = _operate(settings, "forget", **arguments)
    if as_json:
        print_json(outcome)
        return
    erased = outcome["erased"]
    print(
        f"Erased the erasable values of {counted(erased, 'record')}."
        if erased
        else "There was nothing left to erase."
    )
    _print_unreached(outcome)


def prune(
    before: Annotated[str, typer.Option(metavar="DATE", help="Drop the UTC days before this one.")],
    prune_store: Annotated[
        str | None, typer.Option(metavar="URL", help="On PostgreSQL, the store as the pruner's role.")
    ] = None,
    yes: Yes = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Drop whole days of records. Their hashes stay, so the rest still verifies."""
    settings = load_config(config, data, store=store)
    # Read here, because a running server may rightly not have that secret.
    address = prune_store or settings.retention.prune_store
    arguments = {"before": parse_day(before), "prune_store": postgres_url(address) if address else None}
    if not yes and (plan := _operate(settings, "prune", **arguments, dry_run=True))["days"]:
        confirm(f"Drop {counted(plan['records'], 'record')} of {_days(plan['days'])}?")
    outcome = _operate(settings, "prune", **arguments, shrink=not running_server(settings.data))
    if as_json:
        print_json(outcome)
        return
    if outcome["days"]:
        print(f"Pruned {_days(outcome['days'])}: {counted(outcome['records'], 'record')}.")
    elif not outcome["held_days"]:
        print(f"There is no ended day before {arguments['before']} left to prune.")
    if outcome["held_days"]:
        waiting = " or ".join(outcome["held_by"])
        print(printable(f"Kept {_days(outcome['held_days'])}, which {waiting} has yet to receive."))
    for name in outcome.get("set_aside_by", ()):
        print(
            printable(
                f"{name} refused some of those records. `flight-recorder destinations` says what to do."
            )
        )
    if outcome["days"]:
        _print_unreached(outcome)


def reindex(
    data: Data = None, config: ConfigFile = None, store: StoreUrl = None, as_json: Json = False
) -> None:
    """Rebuild the indexes from the records."""
    records = reindexing.reindex(load_config(config, data, store=store))
    if as_json:
        print_json({"records": records})
    else:
        print(f"Indexed {counted(records, 'record')}.")


def _operate(settings: Config, operation: str, **arguments: object) -> dict[str, Any]:
    # The lock is not held while a question waits for its answer.
    with writer_for(settings) as operate:
        outcome: dict[str, Any] = operate(operation, **arguments)
        return outcome


def _days(days: list[str]) -> str:
    return days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"


def _print_unreached(outcome: dict[str, Any]) -> None:
    print("This could not reach:")
    for place in outcome["not_reached"]:
        print(printable(f"  - {place}"))
