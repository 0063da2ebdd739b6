"""What the tests of FLIGHT_RECORDER_WATCH=process share."""

import os

from tests.support.environment import require_program


def unprivileged(*command):
    """Root gives up every capability, and keeps only the files that it owns, as any user has."""
    dropping = ["--securebits=+noroot,+noroot_locked", "--bounding-set=-all", "--inh-caps=-all"]
    return [*([require_program("setpriv"), *dropping] if os.geteuid() == 0 else []), *command]
