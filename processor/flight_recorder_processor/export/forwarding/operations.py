"""What an operator does to cursors. None of it adds a record."""

from contextlib import closing

import msgspec

from flight_recorder_processor.base.errors import BadInput, NotFound, RecorderError, Unavailable
from flight_recorder_processor.base.files import locked_folder
from flight_recorder_processor.config.destinations import check_names, forward_destination
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.export.forwarding.cursors import Cursor, positions
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.checkpoints import current_checkpoint, stored_checkpoint


def with_forwards(config: Config, urls: list[str]) -> Config:
    """Adds a destination for each `--forward` URL. Raises BadInput."""
    forwards = map(forward_destination, dict.fromkeys(url.rstrip("/") for url in urls))
    destinations = (*config.destinations, *forwards)
    try:
        check_names(destinations)
    except ValueError as error:
        raise BadInput(f"--forward: {error} in a [[destination]] table.") from None
    return msgspec.structs.replace(config, destinations=destinations)


def choose_log(store: Store, origin: str | None) -> Log:
    logs = store.records.logs()
    chosen = [log for log in logs if origin in (None, log.origin)]
    if len(chosen) != 1:
        raise BadInput(f"Name one of this store's logs: {', '.join(log.origin for log in logs)}.")
    return chosen[0]


def replay(config: Config, store: Store, log: Log, name: str, start: int) -> int:
    """Returns how many records are then waiting. A running recorder notices by itself."""
    position = _position(config, store, log, name)
    if start > position:
        raise BadInput(f"{name} is only at seq {position}, so replaying from {start} would skip records.")
    Cursor(store, log, name).move(start)
    return store.records.size(log) - start


def dismiss(config: Config, store: Store, log: Log, name: str) -> None:
    _position(config, store, log, name)
    Cursor(store, log, name).forget_set_aside()


def finish(config: Config, store: Store, log: Log) -> None:
    """Takes the log over, and delivers the rest of it. Raises LogInUse if its node is alive."""
    if store.shared:
        store.claim(log)
        _deliver_all(config, store, log)
    else:
        with locked_folder(config.data, create=False):
            _deliver_all(config, store, log)


def _deliver_all(config: Config, store: Store, log: Log) -> None:
    # Imported here, so that the other commands do not wait for gRPC.
    from flight_recorder_processor.export.forwarding.forwarder import Forwarder
    from flight_recorder_processor.export.forwarding.jobs import open_delivery

    def sign() -> None:
        """Signs the log if its key survives, so that day files include what a crash left unsigned."""
        claim = current_checkpoint(store, log, config.data)
        if claim.size > stored_checkpoint(store, log).size:
            store.records.add_checkpoint(log, claim.size, str(claim.note))

    configured = {destination.label for destination in config.destinations}
    problems = [
        f"{name}: the node had this destination. Give it here too, with --config or --forward."
        for name, position in positions(config, store, log).items()
        if name not in configured and position < store.records.size(log)
    ]
    for destination in config.destinations:
        try:
            with closing(open_delivery(store, log, destination, sign)) as delivery:
                Forwarder(store, log, destination, delivery).deliver_all()
        except RecorderError as error:
            problems.append(f"{destination.label}: {error}")
    if problems:
        raise Unavailable("\n".join(["Not all was delivered; run this again to go on.", *problems]))


def _position(config: Config, store: Store, log: Log, name: str) -> int:
    known = positions(config, store, log)
    if name not in known:
        raise NotFound(f"There is no destination {name!r}. There are: {', '.join(known) or 'none'}.")
    return known[name]
