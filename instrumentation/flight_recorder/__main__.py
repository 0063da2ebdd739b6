"""`python -m flight_recorder flush` replays the spool of a host whose agents are not running."""

import argparse
import sys
import time

from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.transport.delivery import replay_spool
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.spool import list_spool

EXIT_BAD_CONFIGURATION = 2
EXIT_UNREACHABLE = 4


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m flight_recorder", description=__doc__)
    parser.add_argument("command", choices=["flush"])
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for all of it")
    timeout = parser.parse_args().timeout
    settings = load_settings()
    if settings.problems:
        print("; ".join(settings.problems), file=sys.stderr)
        return EXIT_BAD_CONFIGURATION
    try:
        sent = replay_spool(settings, time.monotonic() + timeout)
    except DeliveryError as error:
        left = len(list_spool(settings.spool))
        print(
            f"No receipt from {settings.url} ({error}). Files left in {settings.spool}: {left}.",
            file=sys.stderr,
        )
        return EXIT_UNREACHABLE
    print(f"Files sent from {settings.spool} to {settings.url}: {sent}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
